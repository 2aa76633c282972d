"""Whether an applicant is like those that a version was trained on."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from service.domain.checks import shown
from service.domain.deciding import sentences
from service.domain.deciding.decision import Reason
from service.domain.notices import Notice, warning
from service.domain.schema.bins import Profile
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats
from service.learning.terms import plain

# A value is far outside the training range once it is this share of the range beyond it.
_FAR = 0.5


class Oddities(NamedTuple):
    warnings: list[Notice]
    # Why the applicant counts as unfamiliar. A value that is only out of range gives no reason.
    reasons: list[Reason]


class Familiarity:
    def __init__(self, profile: Mapping[str, Profile], schema: Schema) -> None:
        self._fields = list(schema.columns.values())
        self._low = np.full(len(self._fields), -np.inf)
        self._high = np.full(len(self._fields), np.inf)
        self._never_missing = np.zeros(len(self._fields), bool)
        self._unseen = []
        for name in schema.scored:
            field, index, seen = schema.columns[name], schema.position[name], profile[name]
            self._never_missing[index] = seen.counts[-1] == 0
            if field.is_numeric and seen.min is not None and seen.max is not None:
                margin = _FAR * (seen.max - seen.min)
                self._low[index], self._high[index] = seen.min - margin, seen.max + margin
            elif field.type == "category" and 0 in seen.counts[:-1]:
                self._unseen.append((index, np.array([*seen.counts[:-1], 1]) == 0))

    def oddities(self, values: Floats) -> dict[int, Oddities]:
        """By row, for those that have any."""
        odd = (
            (values < self._low) | (values > self._high) | (np.isnan(values) & self._never_missing)
        )
        for index, unseen in self._unseen:
            odd[:, index] |= unseen[np.fmin(values[:, index], len(unseen) - 1).astype(int)]
        found: dict[int, Oddities] = {}
        for row, index in np.argwhere(odd).tolist() if np.count_nonzero(odd) else ():
            warnings, reasons = found.setdefault(row, Oddities([], []))
            field, value = self._fields[index], float(values[row, index])
            if math.isnan(value):
                code = "unseen_missing"
                text = f"{sentences.of_gap(field)}, unlike in the applications that the score knows"
            elif field.type == "category":
                code = "unseen_category"
                answer = shown(field.value_of(value))
                text = f"{field.label} is {answer}, unlike in the applications that the score knows"
            else:
                # The range's ends are two people's own values, which erasure could not reach here.
                side = "above" if value > self._high[index] else "below"
                detail = f"{plain(value)} is far {side} the training range."
                warnings.append(warning("out_of_range", detail, field.name))
                continue
            warnings.append(warning(code, f"{text}. It is scored as average.", field.name))
            reasons.append(Reason("unfamiliar", "policy", field.name, text))
        return found
