"""Measures drift: how far recent applicants differ from the training records."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from service.domain.decisioning.decider import Decider
from service.domain.decisioning.scorecard import MODELS
from service.domain.oversight.critical_values import bonferroni
from service.domain.schema.bins import Profile, histogram
from service.domain.schema.fields import Field
from service.learning.arrays import Floats
from service.learning.metrics import population_stability

ALARM_PSI = 0.25
# With fewer requests, the half count that PSI adds to each bin outweighs the real ones.
LEAST_REQUESTS = 30
_LEAST_UNSEEN, _UNSEEN_SHARE = 10, 0.01
# The false-alarm rate of all checks together. It is low: on few rows, PSI's tail exceeds χ²'s.
_LEVEL = 0.01


class Stability(Struct, frozen=True):
    """The population stability index of recent requests against the training records."""

    psi: float | None
    alarm: bool
    # The requests with a value that training never saw, where they are too many for chance.
    unseen: int = 0


class Drift(Struct, frozen=True):
    requests: int
    inputs: dict[str, Stability]
    score: Stability | None
    line_estimate: Stability | None
    default_probability: Stability | None


def stability(
    trained: Sequence[int], live: Sequence[int], checks: int, unseen: int = 0
) -> Stability:
    """`checks` is the number of fields and model outputs that are tested, including this one."""
    if not sum(live):
        return Stability(None, alarm=False)
    expected, observed = np.array(trained, float), np.array(live, float)
    psi = population_stability(expected, observed)
    # With no drift, PSI is about χ²·(1/n + 1/m). The quantile is by Wilson and Hilferty.
    freedom = max(int(np.count_nonzero(expected + observed)) - 1, 1)
    spread = 2 / (9 * freedom)
    quantile = freedom * (1 - spread + bonferroni(checks, _LEVEL) * math.sqrt(spread)) ** 3
    chance = quantile * (1 / sum(live) + 1 / sum(trained))
    has_moved = psi > max(ALARM_PSI, chance) or unseen > 0
    return Stability(psi, sum(live) >= LEAST_REQUESTS and has_moved, unseen)


class _FieldCounts:
    """Counts a field's values in each bin, and how many of them training never saw."""

    def __init__(self, field: Field, seen: Profile) -> None:
        self._seen, self._is_numeric = seen, field.is_numeric
        # A missing value is not drift if the field is only monitored, or is a field for rules that
        # no training record had.
        is_unasked = field.use == "monitor" or (field.use == "rules" and seen.min is None)
        self._bins = slice(-1 if is_unasked else None)
        self._all, self._new = np.zeros((2, len(seen.counts)), int)

    def add(self, column: Floats) -> None:
        seen = self._seen
        self._all += histogram(column, seen.cuts)
        if self._is_numeric and seen.min is not None and seen.max is not None:
            is_new = (column < seen.min) | (column > seen.max)
            if seen.values:
                is_new = ~np.isin(column, seen.values) & ~np.isnan(column)
            self._new += histogram(column[is_new], seen.cuts)

    def stability(self, checks: int) -> Stability:
        trained, live = np.array(self._seen.counts)[self._bins], self._all[self._bins]
        if not trained.any():
            return Stability(None, alarm=False)
        new = self._new[self._bins]
        unseen = int(np.where(trained == 0, live, new).sum())
        # With n training records, about 2 in n new values fall outside the range by chance. Each
        # bin that held a single record adds about 1 in n.
        by_chance = (15 + 2 * np.count_nonzero(trained == 1)) / trained.sum()
        if unseen < _LEAST_UNSEEN or unseen <= max(_UNSEEN_SHARE, by_chance) * live.sum():
            return stability(trained.tolist(), live.tolist(), checks)
        # Unseen values would hide among their neighbours, so they get a bin of their own.
        apart = [*(live - new).tolist(), int(new.sum())]
        return stability([*trained.tolist(), 0], apart, checks, unseen)


class DriftMeter:
    """Takes requests a page at a time, so that any number of them fit."""

    def __init__(self, decider: Decider) -> None:
        card, self.schema, self._requests = decider.scorecard, decider.schema, 0
        self._fields = {
            name: _FieldCounts(self.schema.columns[name], seen)
            for name, seen in card.profile.items()
        }
        self._predictors = {
            model: (decider.predictors[model], x.profile, np.zeros(len(x.profile.counts), int))
            for model, x in card.models.items()
        }

    def add(self, values: Floats) -> None:
        self._requests += len(values)
        for name, field in self._fields.items():
            field.add(values[:, self.schema.position[name]])
        for predictor, seen, counts in self._predictors.values():
            counts += histogram(predictor(values), seen.cuts)

    def report(self) -> Drift:
        checks = len(self._fields) + len(self._predictors)
        inputs = {name: field.stability(checks) for name, field in self._fields.items()}
        outputs = {
            model.drift_key: stability(seen.counts, counts.tolist(), checks)
            for model, (_, seen, counts) in self._predictors.items()
        }
        return Drift(
            self._requests, inputs, **{x.drift_key: outputs.get(x.drift_key) for x in MODELS}
        )
