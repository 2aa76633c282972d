"""The options of a training, with their defaults."""

from typing import Literal, get_args

from marshmallow import fields, validate
from msgspec import Struct

from service.domain import limits
from service.domain.checks import Flag, Number, Shape, Whole, choice, load_as, note
from service.domain.structs import Amount

Variant = Literal["margin", "tuned", "textbook", "pla"]
VARIANTS = get_args(Variant)


class PocketOptions(Struct, frozen=True):
    variant: Variant
    start: Literal["regression", "zero"]
    iterations: int


class RiskOptions(Struct, frozen=True):
    # How soon after the decision a default must come to count. None counts every outcome.
    months: int | None = None


class TrainingOptions(Struct, frozen=True):
    holdout: Amount
    split: Literal["hash", "latest"]
    seed: int
    promote: bool
    note: str
    pocket: PocketOptions
    risk: RiskOptions = RiskOptions()


class PocketShape(Shape):
    variant = choice(*VARIANTS, load_default="margin")
    start = choice("regression", "zero", load_default="regression")
    iterations = Whole(load_default=1000, validate=validate.Range(0, limits.ITERATIONS))


class HorizonShape(Shape):
    months = Whole(allow_none=True, validate=validate.Range(1, 600))


class RetrainShape(Shape):
    holdout = Number(load_default=0.2, validate=validate.Range(0, 1, max_inclusive=False))
    split = choice("hash", "latest", load_default="hash")
    seed = Whole(load_default=0, validate=validate.Range(min=0))
    promote = Flag(load_default=False)
    note = note(load_default="")
    pocket = fields.Nested(PocketShape, load_default=lambda: PocketShape().load({}))
    risk = fields.Nested(HorizonShape)


def training_options(given: object) -> TrainingOptions:
    return load_as(TrainingOptions, RetrainShape(), given)
