from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from service.domain.decisioning.decision import Decision
from service.domain.training.agreement import agreement
from service.store.decision_json import ABSENT
from tests.support import books


def decisions(scores, estimates, risks):
    return [
        Decision(
            "refer",
            None,
            "USD",
            score,
            None,
            estimate,
            (),
            (),
            **ABSENT | {"default_probability": risk},
        )
        for score, estimate, risk in np.column_stack([scores, estimates, risks]).tolist()
    ]


def test_intervals_are_the_normal_ones_and_the_difference_is_paired():
    rng = np.random.default_rng(0)
    merit, lines = rng.normal(size=200), rng.uniform(1000, 9000, 200)
    scores = merit + rng.normal(0, [[0.5], [2]], (2, 200))
    estimates = lines + rng.normal(0, [[900], [300]], (2, 200))
    approved, lines = (merit > 0).astype(float), np.where(merit > 0, lines, np.nan)
    risks, bad = rng.uniform(size=(2, 200)), merit < -1
    _, loans = books.arrays(books.DEFAULT_SCHEMA, [{"defaulted": False}] * 200)
    loans = replace(loans, approved=approved, lines=lines, defaulted=bad)
    sides = tuple(map(decisions, scores, estimates, risks))
    found, squares = agreement(sides, loans, sides, loans), (risks - bad) ** 2
    wrong, misses = ((scores > 0) != approved) * 1.0, np.abs(estimates - lines)[:, merit > 0]
    for estimate, losses in (
        (found.approval.a.error, wrong[0]),
        (found.approval.b.error, wrong[1]),
        (found.approval.difference, wrong[1] - wrong[0]),
        (found.line.a.mae, misses[0]),
        (found.line.b.mae, misses[1]),
        (found.line.difference, misses[1] - misses[0]),
        (found.risk.a.brier, squares[0]),
        (found.risk.difference, squares[1] - squares[0]),
    ):
        expected = losses.mean(), *stats.norm.interval(0.95, losses.mean(), stats.sem(losses))
        assert (estimate.value, estimate.low, estimate.high) == pytest.approx(expected, rel=1e-4)
