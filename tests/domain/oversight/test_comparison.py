import numpy as np
import pytest
from scipy import stats

from service.domain.deciding.decision import Decision
from service.domain.oversight.comparison import agreement


def decisions(scores, estimates):
    return [
        Decision("refer", None, "USD", score, None, estimate, (), ())
        for score, estimate in zip(scores.tolist(), estimates.tolist(), strict=True)
    ]


def test_intervals_are_the_normal_ones_and_the_difference_is_paired():
    rng = np.random.default_rng(0)
    merit, lines = rng.normal(size=200), rng.uniform(1000, 9000, 200)
    scores = merit + rng.normal(0, [[0.5], [2]], (2, 200))
    estimates = lines + rng.normal(0, [[900], [300]], (2, 200))
    approved, lines = (merit > 0).astype(float), np.where(merit > 0, lines, np.nan)
    found = agreement(*map(decisions, scores, estimates), approved, lines)
    wrong, misses = ((scores > 0) != approved) * 1.0, np.abs(estimates - lines)[:, merit > 0]
    for estimate, losses in (
        (found.approval.a.error, wrong[0]),
        (found.approval.b.error, wrong[1]),
        (found.approval.difference, wrong[1] - wrong[0]),
        (found.line.a.mae, misses[0]),
        (found.line.b.mae, misses[1]),
        (found.line.difference, misses[1] - misses[0]),
    ):
        expected = losses.mean(), *stats.norm.interval(0.95, losses.mean(), stats.sem(losses))
        assert (estimate.value, estimate.low, estimate.high) == pytest.approx(expected, rel=1e-4)
