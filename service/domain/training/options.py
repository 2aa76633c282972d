"""The options of a retraining, with their defaults."""

from marshmallow import fields, validate

from service.domain import limits
from service.domain.checks import Flag, Number, Shape, Whole, choice, note

VARIANTS = ("margin", "tuned", "textbook", "pla")


class PocketShape(Shape):
    variant = choice(*VARIANTS, load_default="margin")
    start = choice("regression", "zero", load_default="regression")
    iterations = Whole(load_default=1000, validate=validate.Range(0, limits.ITERATIONS))


class RetrainShape(Shape):
    holdout = Number(load_default=0.2, validate=validate.Range(0, 1, max_inclusive=False))
    split = choice("hash", "latest", load_default="hash")
    seed = Whole(load_default=0, validate=validate.Range(min=0))
    promote = Flag(load_default=False)
    note = note(load_default="")
    pocket = fields.Nested(PocketShape, load_default=lambda: PocketShape().load({}))
