"""The options of a training, with their defaults."""

from typing import Literal, get_args

import msgspec
from marshmallow import fields, validate
from msgspec import Struct
from msgspec.structs import replace

from service.domain import limits
from service.domain.book.outcomes import DAYS_PAST_DUE
from service.domain.structs import Amount
from service.domain.validation import Flag, Number, ValidationSchema, Whole, choice, load, note

Variant = Literal["margin", "tuned", "textbook", "pla"]
VARIANTS = get_args(Variant)


class PocketOptions(Struct, frozen=True):
    variant: Variant
    start: Literal["regression", "zero"]
    iterations: int


class RiskOptions(Struct, frozen=True):
    # The performance window. None asks for the lifetime risk, as far as the loans show it.
    months: int | None = None
    # A loan that is this late has defaulted.
    days_past_due: int = DAYS_PAST_DUE
    # The true default rate, for a book whose defaults were oversampled.
    base_rate: float | None = None


class TrainingOptions(Struct, frozen=True):
    holdout: Amount
    split: Literal["hash", "latest"]
    seed: int
    promote: bool
    note: str
    pocket: PocketOptions
    risk: RiskOptions = RiskOptions()
    # The keys of `risk` that were not given, and so are the live version's.
    inherited: tuple[str, ...] = ()

    def inheriting(self, live: RiskOptions) -> "TrainingOptions":
        risk = replace(self.risk, **{name: getattr(live, name) for name in self.inherited})
        return replace(self, risk=risk)


class PocketValidationSchema(ValidationSchema):
    variant = choice(*VARIANTS, load_default="margin")
    start = choice("regression", "zero", load_default="regression")
    iterations = Whole(load_default=1000, validate=validate.Range(0, limits.ITERATIONS))


class HorizonValidationSchema(ValidationSchema):
    months = Whole(allow_none=True, validate=validate.Range(1, 600))


class RiskOptionsValidationSchema(HorizonValidationSchema):
    days_past_due = Whole(validate=validate.Range(1, limits.DAYS_PAST_DUE))
    base_rate = Number(
        allow_none=True,
        validate=validate.Range(
            0.0001, 0.9999, error="Must be a fraction between 0 and 1: 0.04 for 4%."
        ),
    )


class RetrainValidationSchema(ValidationSchema):
    holdout = Number(load_default=0.2, validate=validate.Range(0, 1, max_inclusive=False))
    split = choice("hash", "latest", load_default="hash")
    seed = Whole(load_default=0, validate=validate.Range(min=0))
    promote = Flag(load_default=False)
    note = note(load_default="")
    pocket = fields.Nested(
        PocketValidationSchema, load_default=lambda: PocketValidationSchema().load({})
    )
    risk = fields.Nested(RiskOptionsValidationSchema, load_default=dict)


def training_options(given: object) -> TrainingOptions:
    options = load(RetrainValidationSchema(), given)
    inherited = [name for name in RiskOptions.__struct_fields__ if name not in options["risk"]]
    return msgspec.convert(options | {"inherited": inherited}, TrainingOptions)
