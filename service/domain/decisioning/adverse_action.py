"""Finds adverse-action reasons: the fields that cost an applicant the most points.

Each field's part of the score is compared with its average among applicants who only just pass. For
a numeric field, the text also says whether the value is too low or too high. That depends on the
field's curve: its part of the score, as a function of its value.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate, pairwise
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

MAX_MODEL_REASONS = 4
# Parts of a score that are closer than this differ only by rounding.
_ROUNDING = 1e-9
# A wording is a number's direction (1, -1 or 0), a category's code, or this for a missing value.
_MISSING = -2

_Kind = Literal["score", "risk", "line"]


def field_reason(kind: _Kind, field: Field, text: str) -> Reason:
    return Reason(f"{kind}_{field.name}", kind, field.name, text)


class AdverseActionReasons:
    """Ranks fields by how far they fall short of applicants just above the cut-off."""

    def __init__(
        self,
        kind: _Kind,
        terms: Sequence[WeightedTerm],
        references: Sequence[Reference],
        cutoff: float,
        schema: Schema,
        profile: Mapping[str, Profile],
    ) -> None:
        """`terms` must give a score in which higher is better, so the risk model's are negated."""
        self._kind, self._predictor, self._profile = kind, LinearPredictor(terms, schema), profile
        self.fields = names = self._predictor.fields
        above = next((x for x in references if x.from_score > cutoff), references[-1])
        self._reference = np.array([above.fields[name] for name in names], float)
        self._columns = np.array([schema.position[name] for name in names], np.intp)
        self._changes = [OneFieldChange(name, schema, terms) for name in names]
        self._is_numeric = np.array([change.field.is_numeric for change in self._changes], bool)
        breakpoints = [x.breakpoints(x.field.name, profile[x.field.name]) for x in self._changes]
        # Each column holds one field's curve. Short curves are padded with NaN, which fails every
        # comparison.
        self._points = np.full((max([1, *map(len, breakpoints)]), len(names)), np.nan)
        self._curves = self._points.copy()
        for index, (change, points) in enumerate(zip(self._changes, breakpoints, strict=True)):
            self._points[: len(points), index] = points
            self._curves[: len(points), index] = _curve(change, points)
        # If a scored field is derived from this field, each applicant has a different curve.
        self._with_derived = [
            (index, change)
            for index, change in enumerate(self._changes)
            if len(change.predictor.fields) > 1
        ]
        self._reason = cache(self._new_reason)

    def __call__(self, values: Floats, products: Floats) -> list[tuple[Reason, ...]]:
        """`products` are those of the model's own terms, which are not negated."""
        parts = self._predictor.parts(-products if self._kind == "risk" else products)
        margins = parts - self._reference
        worst = margins.argsort(axis=1, kind="stable")[:, :MAX_MODEL_REASONS]
        is_short = margins[np.arange(len(values))[:, None], worst] < -_ROUNDING
        rows, places = is_short.nonzero()
        fields = worst[rows, places]
        codes = self._wordings(values, parts, rows, fields) * len(self.fields) + fields
        found = tuple(map(self._reason, codes.tolist()))
        ends = [0, *accumulate(np.add.reduce(is_short, axis=1, dtype=np.intp).tolist())]
        return [found[start:end] for start, end in pairwise(ends)]

    def about(self, name: str, applicant: Floats) -> Reason:
        """Returns the reason that names this field. `applicant` is a matrix of one row."""
        index, parts = self._predictor.fields.index(name), self._predictor.by_field(applicant)
        [wording] = self._wordings(applicant, parts, np.array([0]), np.array([index])).tolist()
        return self._reason(wording * len(self.fields) + index)

    def _wordings(self, values: Floats, parts: Floats, rows: Ints, fields: Ints) -> Ints:
        """Returns the wording for each pair of a row and a field."""
        given, current = values[rows, self._columns[fields]], parts[rows, fields]
        gains = self._curves.take(fields, axis=1) - current
        for index, change in self._with_derived:
            if (found := (fields == index).nonzero()[0]).size:
                subset = change.subset_of(values[rows[found]])
                points = np.tile(self._points[:, index], (len(subset), 1))
                moved = change.sums_at(subset, points) - change.predictor(subset)[:, None]
                gains[:, found] = np.where(np.isnan(points), np.nan, moved).T
        moves = self._points.take(fields, axis=1) - given
        directions = _directions(moves, gains, self._reference[fields] - current)
        wordings = np.where(self._is_numeric[fields], directions, given)
        return np.where(np.isnan(given), _MISSING, wordings).astype(np.intp)

    def _new_reason(self, code: int) -> Reason:
        """One number stands for a wording and a field, because that is the quickest to look up."""
        wording, index = divmod(code, len(self.fields))
        field = (change := self._changes[index]).field
        if wording == _MISSING:
            text = reason_text.of_missing(field)
        elif not field.is_numeric:
            text = reason_text.of_answer(field, field.value_of(wording))
        elif field.reason and wording and wording == self._intended_direction(change, field.reason):
            text = field.reason
        else:
            text = reason_text.of_number(field, wording)
            text += " for the amount requested" * bool(wording and self._kind == "line")
        return field_reason(self._kind, field, text)

    def _intended_direction(self, change: OneFieldChange, sentence: str) -> int:
        """Returns the direction that the lender's own reason text asks for, or 0 if unclear."""
        if direction := change.field.direction or reason_text.implied_direction(sentence):
            return direction
        profile = self._profile[change.field.name]
        curve = _curve(change, np.array([profile.min, *profile.cuts, profile.max], float))
        trend = int(np.sign(curve @ np.linspace(-1, 1, len(curve))))
        return 0 if reason_text.hinted_direction(sentence) == -trend else trend


def _curve(change: OneFieldChange, points: Floats) -> Floats:
    """Returns the field's part of the score at each point, with all other fields missing."""
    unknown = np.full((1, len(change.schema.columns)), np.nan)
    return change.sums_at(unknown, points[None]).ravel()


def _directions(moves: Floats, gains: Floats, shortfalls: Floats) -> Floats:
    """Returns 1 where a higher value would help, -1 where a lower one would, and otherwise 0.

    The first axis runs along a curve. A direction helps if it makes up the shortfall, or gains all
    that the field can, without first lowering the score. If both help, the shorter move wins.
    """
    needed = np.fmin(shortfalls, np.fmax.reduce(gains)) - _ROUNDING
    events = np.array([gains >= np.maximum(needed, _ROUNDING), gains < -_ROUNDING])
    # By direction and by event, the distance to the nearest point where that event happens.
    is_ahead = np.array([[moves > 0], [moves < 0]])
    nearest = np.minimum.reduce(np.where(is_ahead & events, np.abs(moves), np.inf), axis=2)
    up, down = np.where(nearest[:, 0] < nearest[:, 1], nearest[:, 0], np.inf)
    return np.where(down < up, -1.0, up < np.inf)
