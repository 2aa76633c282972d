"""The fields that cost an applicant the most points, each in words that are true of them."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal

import numpy as np

from service.domain.decisioning import reason_text
from service.domain.decisioning.decision import Reason
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.one_field_change import OneFieldChange
from service.domain.decisioning.scorecard import Reference, WeightedTerm
from service.domain.schema.bins import Profile
from service.domain.schema.fields import Field, Schema
from service.learning.arrays import Floats, Ints

MOST_FROM_THE_MODELS = 4
# Parts of a score that are closer than this differ only by rounding.
_ROUNDING = 1e-9
# Beside a number's way (1, -1 or 0) and a category's code, the third kind of wording.
_MISSING = -2


def field_reason(kind: Literal["score", "risk"], field: Field, text: str) -> Reason:
    return Reason(f"{kind}_{field.name}", kind, field.name, text)


class AdverseActionReasons:
    """Ranks fields by how far they fall short of applicants just above the cut-off."""

    def __init__(
        self,
        kind: Literal["score", "risk"],
        terms: Sequence[WeightedTerm],
        references: Sequence[Reference],
        cutoff: float,
        schema: Schema,
        profile: Mapping[str, Profile],
    ) -> None:
        """The terms give a score in which higher is better."""
        self._kind, self._predictor, self._profile = kind, LinearPredictor(terms, schema), profile
        self.fields = names = self._predictor.fields
        above = next((x for x in references if x.from_score > cutoff), references[-1])
        self._reference = np.array([above.fields[name] for name in names], float)
        self._columns = np.array([schema.position[name] for name in names], np.intp)
        self._changes = [OneFieldChange(name, schema, terms) for name in names]
        self._is_numeric = np.array([change.field.is_numeric for change in self._changes], bool)
        marks = [x.landmarks(x.field.name, profile[x.field.name]) for x in self._changes]
        # A curve to a column. The shorter ones are padded with NaN, which no comparison meets.
        self._points = np.full((max([1, *map(len, marks)]), len(names)), np.nan)
        self._heights = self._points.copy()
        for index, (change, points) in enumerate(zip(self._changes, marks, strict=True)):
            self._points[: len(points), index] = points
            self._heights[: len(points), index] = _curve(change, points)
        # Where a derived field moves along, the curve is each applicant's own.
        self._entangled = [
            (index, change)
            for index, change in enumerate(self._changes)
            if len(change.predictor.fields) > 1
        ]
        self._reason = cache(self._new_reason)

    def __call__(self, values: Floats, products: Floats) -> list[tuple[Reason, ...]]:
        parts = self._predictor.parts(products)
        leads = parts - self._reference
        worst = leads.argsort(axis=1, kind="stable")[:, :MOST_FROM_THE_MODELS]
        counts = (leads < -_ROUNDING).sum(axis=1).clip(max=(width := worst.shape[1]))
        wordings = self._wordings(values, parts, worst)
        found = tuple(map(self._reason, worst.ravel().tolist(), wordings.ravel().tolist()))
        return [found[row * width : row * width + n] for row, n in enumerate(counts.tolist())]

    def about(self, name: str, applicant: Floats) -> Reason:
        """The reason that one of the score's fields would be, for a matrix of one row."""
        index, parts = self._predictor.fields.index(name), self._predictor.by_field(applicant)
        return self._reason(index, int(self._wordings(applicant, parts, np.array([[index]]))[0, 0]))

    def _wordings(self, values: Floats, parts: Floats, fields: Ints) -> Ints:
        rows = np.arange(len(values))[:, None]
        given, own = values[rows, self._columns[fields]], parts[rows, fields]
        gains = self._heights.take(fields, axis=1) - own
        for index, change in self._entangled:
            if (found := (fields == index).nonzero())[0].size:
                narrow = change.narrowed(values[found[0]])
                points = np.tile(self._points[:, index], (len(narrow), 1))
                moved = change.signals_at(narrow, points) - change.predictor(narrow)[:, None]
                gains[:, *found] = np.where(np.isnan(points), np.nan, moved).T
        moves = self._points.take(fields, axis=1) - given
        ways = _ways(moves, gains, self._reference[fields] - own)
        wordings = np.where(self._is_numeric[fields], ways, given)
        return np.where(np.isnan(given), _MISSING, wordings).astype(np.intp)

    def _new_reason(self, index: int, wording: int) -> Reason:
        field = (change := self._changes[index]).field
        if wording == _MISSING:
            text = reason_text.of_gap(field)
        elif not field.is_numeric:
            text = reason_text.of_answer(field, field.value_of(wording))
        elif field.reason and wording and wording == self._way_meant(change, field.reason):
            text = field.reason
        else:
            text = reason_text.of_number(field, wording)
        return field_reason(self._kind, field, text)

    def _way_meant(self, change: OneFieldChange, sentence: str) -> int:
        """Which way the lender's own sentence tells an applicant to move. 0 if that is in doubt."""
        if way := change.field.direction or reason_text.implied_way(sentence):
            return way
        seen = self._profile[change.field.name]
        heights = _curve(change, np.array([seen.min, *seen.cuts, seen.max], float))
        trend = int(np.sign(heights @ np.linspace(-1, 1, len(heights))))
        return 0 if reason_text.hinted_way(sentence) == -trend else trend


def _curve(change: OneFieldChange, points: Floats) -> Floats:
    """The field's part of the score at each point, where its other columns are unknown."""
    unknown = np.full((1, len(change.schema.columns)), np.nan)
    return change.signals_at(unknown, points[None]).ravel()


def _ways(moves: Floats, gains: Floats, shortfalls: Floats) -> Floats:
    """1 where more would help, -1 where less would, and 0 where neither is plainly so.

    The first axis runs along a curve. A way counts if it makes up the shortfall, or gains all that
    the field can, without ever lowering the score on the way there. The nearer way wins.
    """
    needed = np.fmin(shortfalls, np.fmax.reduce(gains)) - _ROUNDING
    enough, worse = gains >= np.maximum(needed, _ROUNDING), gains < -_ROUNDING
    distances = []
    for ahead in (moves, -moves):
        reach = np.where(ahead > 0, ahead, np.inf)
        reached, blocked = (np.where(x, reach, np.inf).min(axis=0) for x in (enough, worse))
        distances.append(np.where(reached < blocked, reached, np.inf))
    up, down = distances
    return np.where(down < up, -1.0, up < np.inf)
