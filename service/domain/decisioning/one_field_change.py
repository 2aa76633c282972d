"""One field of an applicant, moved while the others stay as they are."""

from collections.abc import Iterable, Sequence

import numpy as np

from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.scorecard import WeightedTerm
from service.domain.schema.bins import Profile
from service.domain.schema.fields import Schema
from service.domain.schema.matrix import derive
from service.learning.arrays import Floats

_POINTS_ON_A_CURVE = 24


def moving_with(name: str, schema: Schema) -> list[str]:
    """The field, and those that are derived from it."""
    return [name, *(other for other, field in schema.derived.items() if name in field.operands)]


def around(points: Floats) -> Floats:
    """Each point and a neighbour on either side, so that both sides of a step are seen."""
    gaps = np.maximum(np.abs(points) * 1e-12, 1e-300)
    return np.concatenate([points - gaps, points, points + gaps], axis=-1)


class OneFieldChange:
    """Works on just the columns and terms that the field touches, however wide the schema is."""

    def __init__(
        self, name: str, schema: Schema, terms: Sequence[WeightedTerm], also: Iterable[str] = ()
    ) -> None:
        """`terms` are those of one model or more. `also` names more columns to carry along."""
        self.field, self.moved = schema.columns[name], moving_with(name, schema)
        self.schema = schema.only([*self.moved, *also])
        self.column = self.schema.position[name]
        self._columns = [schema.position[kept] for kept in self.schema.columns]
        self.predictor = self.part_of(terms)

    def part_of(self, terms: Sequence[WeightedTerm]) -> LinearPredictor:
        """The part of a signal that moves with the field."""
        nothing = WeightedTerm(name="intercept", field=None, kind="intercept", weight=0)
        return LinearPredictor([nothing, *(x for x in terms if x.field in self.moved)], self.schema)

    def narrowed(self, values: Floats) -> Floats:
        return values[:, self._columns]

    def moved_to(self, narrow: Floats, points: Floats) -> Floats:
        """`points` has a row for each applicant. The result has a row for each point."""
        copies = np.repeat(narrow, points.shape[1], axis=0)
        copies[:, self.column] = points.ravel()
        return copies if self.field.operation else derive(self.schema, copies)

    def signals_at(self, narrow: Floats, points: Floats) -> Floats:
        return self.predictor(self.moved_to(narrow, points)).reshape(points.shape)

    def landmarks(self, name: str, seen: Profile) -> Floats:
        """Values in the training range, between which a moved field's curve runs straight."""
        if seen.min is None or seen.max is None:
            return np.empty(0)
        terms = [term for term in self.predictor.terms if term.field == name]
        steps = np.array([term.threshold for term in terms if term.kind == "step"], float)
        points = [seen.min, seen.max, *around(steps), *(x for t in terms for x in (t.low, t.high))]
        # Logarithms, powers and derived fields bend everywhere.
        if len(self.moved) > 1 or any(term.kind in ("log", "power") for term in terms):
            points += [*seen.cuts, *np.linspace(seen.min, seen.max, _POINTS_ON_A_CURVE)]
        inside = np.clip(points, seen.min, seen.max)
        if self.schema.columns[name].type == "integer":
            inside = np.concatenate([np.floor(inside), np.ceil(inside)])
        return np.unique(inside)
