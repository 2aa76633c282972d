"""A synthetic book for the default schema, with simulated decisions and defaults."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np

from service.domain import clock
from service.domain.book.records import SYNTHETIC_PREFIX
from service.domain.structs import Json

SAMPLE_APPLICANT = {
    "annual_income": 62000,
    "years_in_residence": 6,
    "years_in_job": 4,
    "current_debt": 9000,
}


def synthetic_records(count: int = 3000, seed: int = 0) -> list[Json]:
    rng = np.random.default_rng(seed)
    income = rng.lognormal(np.log(48_000), 0.45, count).round(-2)
    residence = rng.exponential(5, count).round(1)
    job = rng.exponential(6, count).round(1)
    debt = rng.gamma(2, 7_000, count).round(-1)
    age = (21 + job + rng.gamma(3, 5, count)).round()
    settled = 0.9 * (residence > 5) - 1.3 * (residence < 1)
    merit = 2.6 * np.log(income / 42_000) + settled + 0.2 * np.minimum(job, 8) - debt / 13_000
    approved = merit + 0.6 + rng.logistic(0, 0.6, count) > 0
    line = 900 + 0.11 * income + 550 * settled + 60 * job - 0.05 * debt + rng.normal(0, 700, count)
    first_day = datetime(2024, 1, 1, tzinfo=UTC)
    return [
        {
            "external_id": f"{SYNTHETIC_PREFIX}{i + 1:05}",
            "decided_at": clock.timestamp(first_day + timedelta(days=i * 700 // count)),
            "annual_income": float(income[i]),
            "years_in_residence": float(residence[i]),
            "years_in_job": float(job[i]),
            "current_debt": float(debt[i]),
            "age": float(age[i]),
            "approved": bool(approved[i]),
            "credit_line": float(max(line[i].round(-2), 500)) if approved[i] else None,
        }
        for i in range(count)
    ]


def months_to_default(records: Sequence[Json], seed: int = 0) -> list[float]:
    """Returns infinity for a loan that never defaults. The simulated decisions underrate debt."""
    rng, count = np.random.default_rng([seed, 1]), len(records)
    income, residence, job, debt = (
        np.array([x[name] for x in records]) for name in SAMPLE_APPLICANT
    )
    risk = -3.2 + 5.5 * debt / income + 0.8 * (residence < 1) - 0.1 * np.minimum(job, 8)
    defaults = risk + rng.logistic(0, 1, count) > 0
    return list(np.where(defaults, rng.uniform(2, 11.5, count), np.inf).tolist())
