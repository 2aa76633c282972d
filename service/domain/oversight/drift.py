"""Whether today's applicants still resemble the training records."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from service.domain.deciding.decider import Decider
from service.domain.schema.bins import Profile, histogram
from service.learning.arrays import Floats
from service.learning.metrics import population_stability

ALARM_PSI = 0.25
# With fewer requests, the half count that PSI adds to each bin outweighs the real ones.
LEAST_REQUESTS = 30


class Stability(Struct, frozen=True):
    """The population stability index of recent requests against the training records."""

    psi: float | None
    alarm: bool


class Drift(Struct, frozen=True):
    requests: int
    inputs: dict[str, Stability]
    score: Stability | None
    line_estimate: Stability | None


def stability(trained: Sequence[int], live: Sequence[int]) -> Stability:
    if not sum(live):
        return Stability(None, alarm=False)
    expected, observed = np.array(trained, float), np.array(live, float)
    psi = population_stability(expected, observed)
    # With no drift, PSI is about χ²·(1/n + 1/m). This is near its 99.9th percentile.
    freedom = max(int(np.count_nonzero(expected + observed)) - 1, 1)
    chance = (freedom + 3.1 * math.sqrt(2 * freedom) + 6) * (1 / sum(live) + 1 / sum(trained))
    return Stability(psi, alarm=sum(live) >= LEAST_REQUESTS and psi > max(ALARM_PSI, chance))


def drift_report(decider: Decider, values: Floats) -> Drift:
    def against(profile: Profile, column: Floats) -> Stability:
        return stability(profile.counts, histogram(column, profile.cuts))

    card, position = decider.scorecard, decider.schema.position
    inputs = {name: against(seen, values[:, position[name]]) for name, seen in card.profile.items()}
    score = line = None
    if card.approval and decider.approval:
        score = against(card.approval.profile, decider.approval.signal(values))
    if card.line and decider.line:
        line = against(card.line.profile, decider.line(values))
    return Drift(len(values), inputs, score, line)
