"""How a model's figures are declared, and how a version stores them for both sets of rows."""

from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

from msgspec import Struct, defstruct
from msgspec.structs import fields

from service.domain.structs import declared

Figures = TypeVar("Figures", bound=Struct)


class Figure(NamedTuple):
    """How reports show a figure. A figure that lacks this annotation is only in the JSON."""

    label: str
    unit: Literal["count", "percent", "decimal", "money"]
    # What a model that knows nothing would score, where that is the same for every book.
    by_chance: float | None = None


Auc = Annotated[float | None, Figure("AUC", "decimal", by_chance=0.5)]


class ClassifierFigures(Struct, frozen=True, kw_only=True):
    """The figures that the approval model and the risk model share."""

    auc: Auc
    gini: Annotated[float | None, Figure("Gini", "decimal", by_chance=0)]
    ks: Annotated[float | None, Figure("KS", "decimal", by_chance=0)]
    brier: Annotated[float, Figure("Brier score", "decimal")]
    baseline_brier: float


def figures_of(struct: type[Struct]) -> dict[str, Figure]:
    return {key.name: x for key in fields(struct) if (x := declared(key.type, Figure))}


class ModelMetrics(Struct, Generic[Figures], frozen=True):
    """A model's figures twice: `auc_in` on the training rows, and `auc_out` on the holdout."""

    figures: ClassVar[Any]

    @classmethod
    def of(cls, training: Figures, holdout: Figures | None, **more: object) -> Self:
        for name in training.__struct_fields__:
            more[f"{name}_in"] = getattr(training, name)
            more[f"{name}_out"] = holdout and getattr(holdout, name)
        return cls(**more)

    def _figures(self, suffix: str) -> Figures:
        names = self.figures.__struct_fields__
        found: Figures = self.figures(**{name: getattr(self, name + suffix) for name in names})
        return found

    @property
    def training(self) -> Figures:
        return self._figures("_in")

    @property
    def holdout(self) -> Figures | None:
        return self._figures("_out") if getattr(self, "rows_out", None) else None


def in_and_out(figures: type[Struct]) -> Any:
    """Returns a base for a `ModelMetrics`, with the keys `_in` and `_out` for each figure."""
    keys: list[tuple[str, Any]] = []
    for key in fields(figures):
        keys += [(f"{key.name}_in", key.type), (f"{key.name}_out", key.type | None)]
    return defstruct("InAndOut", keys, namespace={"figures": figures}, frozen=True)
