"""Changes one field of an applicant while the other fields stay fixed, and scores the result."""

from collections.abc import Sequence

import numpy as np

from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.scorecard import WeightedTerm
from service.domain.schema.bins import Profile
from service.domain.schema.fields import Schema
from service.domain.schema.matrix import derive
from service.learning.arrays import Floats

_POINTS_ON_A_CURVE = 24


def affected_fields(name: str, schema: Schema) -> list[str]:
    """Returns the field's name, and the names of the fields that are derived from it."""
    if name in schema.derived:
        return [name]
    return [name, *(x for x in schema.derived if name in schema.sources(x)[1:])]


def neighbours(points: Floats) -> Floats:
    """Returns each point with a neighbour on either side, to try both sides of a step."""
    gaps = np.maximum(np.abs(points) * 1e-12, 1e-300)
    return np.concatenate([points - gaps, points, points + gaps], axis=-1)


class OneFieldChange:
    """For speed, works on a `subset` of the matrix: only the columns that the change involves."""

    def __init__(self, name: str, schema: Schema, terms: Sequence[WeightedTerm]) -> None:
        """`terms` may come from several models."""
        self.field, self.affected = schema.columns[name], affected_fields(name, schema)
        self.schema = schema.only(self.affected)
        self.column = self.schema.position[name]
        self._columns = [schema.position[kept] for kept in self.schema.columns]
        self.predictor = self.part_of(terms)

    def part_of(self, terms: Sequence[WeightedTerm]) -> LinearPredictor:
        """Returns the part of a linear predictor that changes with the field."""
        terms = [term for term in terms if term.field in self.affected]
        zero = WeightedTerm(name="intercept", field=None, kind="intercept", weight=0)
        return LinearPredictor([zero, *terms], self.schema)

    def subset_of(self, values: Floats) -> Floats:
        return values[:, self._columns]

    def with_values(self, subset: Floats, points: Floats) -> Floats:
        """Sets the field to each of an applicant's `points`, and returns a row for each point."""
        copies = np.repeat(subset, points.shape[1], axis=0)
        copies[:, self.column] = points.ravel()
        return copies if self.field.formula else derive(self.schema, copies)

    def sums_at(self, subset: Floats, points: Floats) -> Floats:
        return self.predictor(self.with_values(subset, points)).reshape(points.shape)

    def breakpoints(self, name: str, seen: Profile) -> Floats:
        """Returns the values, in the training range, between which a field's curve is straight."""
        if seen.min is None or seen.max is None:
            return np.empty(0)
        terms = [term for term in self.predictor.terms if term.field == name]
        steps = np.array([term.threshold for term in terms if term.kind == "step"], float)
        points = [
            seen.min,
            seen.max,
            *neighbours(steps),
            *(x for t in terms for x in (t.low, t.high)),
        ]
        # Logarithms, powers and derived fields bend everywhere.
        if len(self.affected) > 1 or any(term.kind in ("log", "power") for term in terms):
            points += [*seen.cuts, *np.linspace(seen.min, seen.max, _POINTS_ON_A_CURVE)]
        inside = np.clip(points, seen.min, seen.max)
        if self.schema.columns[name].type == "integer":
            inside = np.concatenate([np.floor(inside), np.ceil(inside)])
        return np.unique(inside)
