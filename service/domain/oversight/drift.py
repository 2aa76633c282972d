"""Whether today's applicants still resemble the training records."""

import math

import numpy as np

from service.domain.checks import Json
from service.domain.deciding.decider import Decider
from service.domain.schema.bins import histogram
from service.learning.arrays import Floats
from service.learning.metrics import population_stability

ALARM_PSI = 0.25
# Half a count in each bin swamps a histogram of only a few requests.
LEAST_REQUESTS = 30


def stability(trained: list[int], live: list[int]) -> Json:
    if not sum(live):
        return {"psi": None, "alarm": False}
    expected, observed = np.array(trained, float), np.array(live, float)
    psi = population_stability(expected, observed)
    # With no drift, PSI is about χ²·(1/n + 1/m). This is near its 99.9th percentile.
    freedom = max(int(np.count_nonzero(expected + observed)) - 1, 1)
    chance = (freedom + 3.1 * math.sqrt(2 * freedom) + 6) * (1 / sum(live) + 1 / sum(trained))
    return {"psi": psi, "alarm": bool(sum(live) >= LEAST_REQUESTS and psi > max(ALARM_PSI, chance))}


def drift_report(decider: Decider, values: Floats) -> Json:
    def against(profile: Json, column: Floats) -> Json:
        return stability(profile["counts"], histogram(column, profile["cuts"]))

    version, position = decider.version, decider.schema.position
    signals = {"approval": decider.approval, "line": decider.line}
    moved = {n: s and against(version[n]["profile"], s(values)) for n, s in signals.items()}
    return {
        "requests": len(values),
        "inputs": {n: against(p, values[:, position[n]]) for n, p in version["profile"].items()},
        "score": moved["approval"],
        "line_estimate": moved["line"],
    }
