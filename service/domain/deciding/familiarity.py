"""Whether an applicant is like those that a version was trained on."""

import math

import numpy as np

from service.domain.checks import Json, shown
from service.domain.deciding.reasons import reason
from service.domain.notices import warning
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats
from service.learning.terms import plain

# A value is far outside the training range once it is this share of the range beyond it.
_FAR = 0.5


class Familiarity:
    def __init__(self, version: Json, schema: Schema) -> None:
        self.standing_warnings = [w for w in version["warnings"] if w["code"] == "demo_model"]
        self._fields = list(schema.columns.values())
        self._profile = version["profile"]
        self._low = np.full(len(self._fields), -np.inf)
        self._high = np.full(len(self._fields), np.inf)
        self._never_missing = np.zeros(len(self._fields), bool)
        self._unseen = []
        for name in schema.scored:
            field, index, seen = schema.columns[name], schema.position[name], self._profile[name]
            self._never_missing[index] = seen["counts"][-1] == 0
            if field.is_numeric and seen["min"] is not None:
                margin = _FAR * (seen["max"] - seen["min"])
                self._low[index], self._high[index] = seen["min"] - margin, seen["max"] + margin
            elif field.type == "category" and 0 in seen["counts"][:-1]:
                self._unseen.append((index, np.array([*seen["counts"][:-1], 1]) == 0))

    def oddities(self, values: Floats) -> dict[int, tuple[list[Json], list[Json]]]:
        """For each odd row: its warnings, and the reasons for which it is unfamiliar."""
        odd = (
            (values < self._low) | (values > self._high) | (np.isnan(values) & self._never_missing)
        )
        for index, unseen in self._unseen:
            odd[:, index] |= unseen[np.fmin(values[:, index], len(unseen) - 1).astype(int)]
        found: dict[int, tuple[list[Json], list[Json]]] = {}
        for row, index in np.argwhere(odd).tolist() if np.count_nonzero(odd) else ():
            warnings, reasons = found.setdefault(row, ([], []))
            field, value = self._fields[index], float(values[row, index])
            if math.isnan(value):
                code, text = (
                    "unseen_missing",
                    f"{field.label} is missing, as it never was in training",
                )
            elif field.type == "category":
                level = shown(field.values[int(value)])
                code, text = (
                    "unseen_category",
                    f"{field.label} is {level}, which training never saw",
                )
            else:
                low, high = (plain(self._profile[field.name][end]) for end in ("min", "max"))
                detail = f"{plain(value)} is far outside the training range, {low} to {high}."
                warnings.append(warning("out_of_range", detail, field.name))
                continue
            warnings.append(warning(code, f"{text}. It is scored as average.", field.name))
            reasons.append(reason("unfamiliar", "policy", field.name, text))
        return found
