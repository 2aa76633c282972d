"""The feature map z = Φ(x). Training and prediction both go through `Features`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from service.learning.arrays import Computed, Floats

TermKind = Literal["linear", "log", "power", "ramp", "step", "category", "boolean", "missing"]


def plain(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


@dataclass(frozen=True)
class Term:
    """One feature of one field, with the parameters that are needed to compute it."""

    field: str
    kind: TermKind
    op: str = ""
    threshold: float = 0.0
    power: int = 1
    value: str = ""
    low: float = -np.inf
    high: float = np.inf
    when_missing: float = 0.0

    @property
    def name(self) -> str:
        return {
            "log": f"log(1 + {self.field})",
            "power": f"{self.field}^{self.power}",
            "ramp": f"{self.field} from {plain(self.low)} to {plain(self.high)}",
            "step": f"{self.field} {self.op} {plain(self.threshold)}",
            "category": f"{self.field} = {self.value}",
            "missing": f"{self.field} is missing",
        }.get(self.kind, self.field)


@dataclass(frozen=True)
class Input:
    """A column that the models may read. A category is its index in `levels`; missing is NaN."""

    name: str
    kind: Literal["number", "boolean", "category"] = "number"
    levels: tuple[str, ...] = ()
    declared: tuple[Term, ...] = ()
    auto: bool = False
    direction: int = 0
    # A ratio grows without bound as its divisor falls, and is missing at zero. To keep a
    # direction on the divisor, that missing value must rank above every real one.
    missing_is_highest: bool = False
    # True for a ratio or a product, whose last bits are rounding error.
    is_computed: bool = False


class Features:
    """Terms compiled into arrays, so that any number of them take the same few operations."""

    def __init__(self, terms: Sequence[Term], inputs: Sequence[Input]) -> None:
        position = {source.name: index for index, source in enumerate(inputs)}
        self._columns = np.array([position[term.field] for term in terms], dtype=np.intp)
        bounds = [_bounds(term, inputs[position[term.field]]) for term in terms]
        self._low = np.array([low for low, _ in bounds])
        self._high = np.array([high for _, high in bounds])
        self._origin = np.array([term.low if term.kind == "ramp" else 0.0 for term in terms])
        self._tests = np.flatnonzero([t.kind in ("step", "category", "missing") for t in terms])
        self._when_missing = np.array([term.when_missing for term in terms])
        self._curved = [(i, term) for i, term in enumerate(terms) if term.kind in ("log", "power")]

    def block(self, values: Floats) -> Floats:
        raw = values.take(self._columns, axis=1)
        features: Floats = np.maximum(raw, self._low)
        np.minimum(features, self._high, out=features)
        if len(tests := self._tests):
            # Steps and categories are intervals too: a value is inside if clipping left it as is.
            features[:, tests] = features[:, tests] == raw[:, tests]
        features -= self._origin
        for index, term in self._curved:
            column = np.ascontiguousarray(features[:, index])
            features[:, index] = np.log1p(column) if term.kind == "log" else column**term.power
        if np.count_nonzero(np.isnan(values)):
            np.copyto(features, self._when_missing, where=np.isnan(raw))
        return features

    def __call__(self, values: Floats) -> Computed:
        return Computed((len(values), len(self._columns)), lambda rows: self.block(values[rows]))


def step_edge(term: Term, source: Input) -> float:
    """Returns the threshold, moved so that a value within rounding error counts as equal to it."""
    error = 8e-16 * abs(term.threshold) * source.is_computed
    return term.threshold + error if term.op in (">", "<=") else term.threshold - error


def _bounds(term: Term, source: Input) -> tuple[float, float]:
    if term.kind == "step":
        edge = step_edge(term, source)
        return {
            "<": (-np.inf, np.nextafter(edge, -np.inf)),
            "<=": (-np.inf, edge),
            ">": (np.nextafter(edge, np.inf), np.inf),
            ">=": (edge, np.inf),
        }[term.op]
    if term.kind == "category":
        code = source.levels.index(term.value)
        return code, code
    if term.kind == "missing":
        return np.inf, np.inf
    return term.low, term.high
