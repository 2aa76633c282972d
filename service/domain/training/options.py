"""The options of a training, with their defaults."""

from typing import Annotated, Literal, get_args

import msgspec
from marshmallow import validate
from msgspec import Struct
from msgspec.structs import replace

from service.domain import limits
from service.domain.book.outcomes import DAYS_PAST_DUE
from service.domain.structs import Amount
from service.domain.validation import Note, Number, Whole, load, validation_schema_for

Variant = Literal["margin", "tuned", "textbook", "pla"]
VARIANTS = get_args(Variant)


PERFORMANCE_WINDOW = Whole(allow_none=True, validate=validate.Range(1, 600))
_BASE_RATE = Number(
    allow_none=True,
    validate=validate.Range(
        0.0001, 0.9999, error="Must be a fraction between 0 and 1: 0.04 for 4%."
    ),
)


class PocketOptions(Struct, frozen=True):
    variant: Variant = "margin"
    start: Literal["regression", "zero"] = "regression"
    iterations: Annotated[int, Whole(validate=validate.Range(0, limits.ITERATIONS))] = 1000


class RiskOptions(Struct, frozen=True):
    # The performance window. None asks for the lifetime risk, as far as the loans show it.
    months: Annotated[int | None, PERFORMANCE_WINDOW] = None
    # A loan that is this late has defaulted.
    days_past_due: Annotated[int, Whole(validate=validate.Range(1, limits.DAYS_PAST_DUE))] = (
        DAYS_PAST_DUE
    )
    # The true default rate, for a book whose defaults were oversampled.
    base_rate: Annotated[float | None, _BASE_RATE] = None


class TrainingOptions(Struct, frozen=True):
    holdout: Annotated[Amount, Number(validate=validate.Range(0, 1, max_inclusive=False))] = 0.2
    split: Literal["hash", "latest"] = "hash"
    seed: Annotated[int, Whole(validate=validate.Range(min=0))] = 0
    promote: bool = False
    note: Note = ""
    pocket: PocketOptions = PocketOptions()
    risk: RiskOptions = RiskOptions()
    # The keys of `risk` that were not given, and so are the live version's.
    inherited: tuple[str, ...] = ()

    def inheriting(self, live: RiskOptions) -> "TrainingOptions":
        risk = replace(self.risk, **{name: getattr(live, name) for name in self.inherited})
        return replace(self, risk=risk)


RetrainValidationSchema = validation_schema_for(TrainingOptions, "inherited")


def training_options(given: object) -> TrainingOptions:
    options = load(RetrainValidationSchema(), given)
    given_risk = options.get("risk", {})
    inherited = [name for name in RiskOptions.__struct_fields__ if name not in given_risk]
    return msgspec.convert(options | {"inherited": inherited}, TrainingOptions)
