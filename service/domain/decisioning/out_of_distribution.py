"""The out-of-distribution check: is an applicant unlike the data that a version learned from?

Applicants are compared with the training records and, if there is a risk model, with its loans.
Every finding is a warning. Some findings also make the applicant `unfamiliar`, which by default
means a referral.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from service.domain.decisioning import reason_text
from service.domain.decisioning.decision import Reason
from service.domain.decisioning.scorecard import Scorecard
from service.domain.schema.bins import Profile
from service.domain.schema.fields import Field, Schema
from service.domain.text import quoted
from service.domain.warnings import WarningMessage, warning
from service.learning.arrays import Floats
from service.learning.terms import plain

# A value is far outside the training range once it is this share of the range beyond it.
_FAR = 0.5
_BORROWERS = "the loans whose outcomes are known"


class OutOfDistributionFindings(NamedTuple):
    warnings: list[WarningMessage]
    # Why the applicant is unfamiliar. This is empty if the findings are only warnings.
    reasons: list[Reason]


class _UnusualValue(NamedTuple):
    field: Field
    value: float
    is_above: bool

    @property
    def is_out_of_range(self) -> bool:
        return self.field.is_numeric and not math.isnan(self.value)

    @property
    def side(self) -> str:
        # The text never quotes the range: its ends are real people's values, and could not be
        # erased.
        return "above" if self.is_above else "below"

    def unlike(self, group: str) -> str:
        if self.is_out_of_range:
            return f"{reason_text.subject(self.field)} {self.side} the range of {group}"
        if math.isnan(self.value):
            return f"{reason_text.of_missing(self.field)}, unlike in {group}"
        return f"{self.field.label} is {quoted(self.field.value_of(self.value))}, unlike in {group}"


class _TrainingValues:
    """The ranges and categories that a set of training rows had in the scored fields."""

    def __init__(
        self,
        profile: Mapping[str, Profile],
        ranges: Mapping[str, tuple[float, float]],
        schema: Schema,
        kinds: tuple[str, ...],
    ) -> None:
        """`kinds` lists the field types in which a value that training never saw is unusual."""
        self._fields = list(schema.columns.values())
        unbounded = -np.inf, np.inf
        bounds = np.array([ranges.get(x, unbounded) for x in schema.columns])
        self.low, self.high = bounds.T.copy()
        self.never_missing = np.zeros(len(self._fields), bool)
        self.unseen = []
        for name in (name for name in schema.scored if name in profile):
            index, counts = schema.position[name], profile[name].counts
            self.never_missing[index] = counts[-1] == 0
            if schema.columns[name].type in kinds and 0 in counts[:-1]:
                self.unseen.append((index, np.array([*counts[:-1], 1]) == 0))

    def findings(self, values: Floats) -> Iterator[tuple[int, _UnusualValue]]:
        unusual = (values < self.low) | (values > self.high)
        unusual |= np.isnan(values) & self.never_missing
        for index, unseen in self.unseen:
            unusual[:, index] |= unseen[np.fmin(values[:, index], len(unseen) - 1).astype(int)]
        for row, index in np.argwhere(unusual).tolist() if np.count_nonzero(unusual) else ():
            value = float(values[row, index])
            yield row, _UnusualValue(self._fields[index], value, value > self.high[index])


class OutOfDistributionCheck:
    def __init__(self, scorecard: Scorecard, schema: Schema, risk_decides_alone: bool) -> None:
        ranges = {}
        for name in (name for name in schema.scored if name in scorecard.profile):
            seen = scorecard.profile[name]
            if schema.columns[name].is_numeric and seen.min is not None and seen.max is not None:
                margin = _FAR * (seen.max - seen.min)
                ranges[name] = seen.min - margin, seen.max + margin
        self.applicants = _TrainingValues(scorecard.profile, ranges, schema, ("category",))
        self.loans, self.least_score = None, None
        if borrowers := scorecard.risk.borrowers if scorecard.risk else None:
            kinds = "category", "boolean"
            self.loans = _TrainingValues(borrowers.profile, borrowers.ranges, schema, kinds)
            self.least_score = borrowers.least_approval_score
        self._risk_decides_alone = risk_decides_alone

    def findings(
        self, values: Floats, scores: Floats | None
    ) -> dict[int, OutOfDistributionFindings]:
        """Returns the findings of each row that has any. `scores` are the approval scores."""
        found: dict[int, OutOfDistributionFindings] = {}
        for row, unusual in self.applicants.findings(values):
            warnings, reasons = found.setdefault(row, OutOfDistributionFindings([], []))
            name = unusual.field.name
            if unusual.is_out_of_range:
                detail = f"{plain(unusual.value)} is far {unusual.side} the training range."
                warnings.append(warning("out_of_range", detail, name))
                continue
            code = "unseen_missing" if math.isnan(unusual.value) else "unseen_category"
            text = unusual.unlike("the applications that the score knows")
            warnings.append(warning(code, f"{text}. It is scored as average.", name))
            reasons.append(Reason("unfamiliar", "policy", name, text))
        for row, field, text in self._unlike_borrowers(values, scores):
            warnings, reasons = found.setdefault(row, OutOfDistributionFindings([], []))
            detail = f"{text}, so the risk of default is uncertain."
            warnings.append(warning("unlike_borrowers", detail, field))
            if self._risk_decides_alone and all(reason.field != field for reason in reasons):
                reasons.append(Reason("unfamiliar", "policy", field, text))
        return found

    def _unlike_borrowers(
        self, values: Floats, scores: Floats | None
    ) -> Iterator[tuple[int, str | None, str]]:
        """Yields each finding's row, field and text. The loans say nothing about other people."""
        for row, unusual in self.loans.findings(values) if self.loans else ():
            yield row, unusual.field.name, unusual.unlike(_BORROWERS)
        if scores is not None and self.least_score is not None:
            for row in (scores < self.least_score).nonzero()[0].tolist():
                yield row, None, f"The approval score is below that of nearly all {_BORROWERS}"
