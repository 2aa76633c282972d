from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import binomtest

from service.domain.oversight.backtest import DecidedLoan, Forecast, backtest
from tests.support.books import outcome

TODAY = "2026-06-30"


def loan(decided_on, defaulted, as_of, risk=0.1, version=1, grade=None):
    return DecidedLoan(version, decided_on, outcome(defaulted, as_of), Forecast(None, risk, grade))


def cohort(month, loans, defaults, **details):
    """Returns a month's loans, whose defaults all come in their first month."""
    days = [f"{month}-20"] * defaults + [TODAY] * (loans - defaults)
    return [loan(f"{month}-01", n < defaults, day, **details) for n, day in enumerate(days)]


def steady(month, loans=1200):
    """One in 120 defaults in each of its first twelve months, as a risk of 10% says."""
    start = np.datetime64(month)
    days = [f"{start + n}-15" if n < 12 else "never" for n in range(120)] * (loans // 120)
    return [loan(f"{month}-01", day <= TODAY, min(day, TODAY)) for day in days]


def run(*cohorts, months=None, horizon=None, timing=()):
    risk = SimpleNamespace(horizon_months=horizon, default_timing=timing)
    return backtest([loan for loans in cohorts for loan in loans], lambda version: risk, months, 0)


def alarms(found):
    return {alarm.group: alarm.code for alarm in found.alarms}


def test_with_no_loans_there_are_no_rates():
    found = run()
    assert (found.loans, found.observed_rate, found.auc, found.by_month) == (0, None, None, ())


def test_the_interval_is_wilsons():
    found = run(cohort("2024-01", 50, 3))
    expected = binomtest(3, 50).proportion_ci(method="wilson")
    assert (found.observed_low, found.observed_high) == pytest.approx(expected, abs=1e-4)


def test_a_gap_beyond_chance_names_its_month_version_and_grade():
    found = run(
        cohort("2024-01", 5000, 510, grade="A"),
        cohort("2024-02", 200, 45, version=2, grade="B"),
        cohort("2024-03", 300, 5, grade="A"),
        cohort("2024-04", 5, 2, grade="A"),
    )
    more = dict.fromkeys(("version 2", "grade B", "2024-02"), "more_defaults")
    assert alarms(found) == more | {"2024-03": "fewer_defaults"}
    assert [month.alarm for month in found.by_month] == [False, True, True, False]


@pytest.mark.slow
def test_a_model_that_is_right_seldom_raises_an_alarm_in_ten_years_of_months():
    rng, months = np.random.default_rng(0), np.arange("2014-01", "2024-01", dtype="datetime64[M]")
    kinds = {x: cohort(x, 2, 1, risk=0.5) for x in months}

    def decade():
        return ([kinds[x][side] for side in rng.integers(2, size=20)] for x in months)

    assert sum(bool(run(*decade(), horizon=12).alarms) for _ in range(60)) <= 6


@pytest.mark.parametrize("horizon", [None, 12])
def test_unseasoned_loans_can_make_a_month_look_bad_but_never_safe(horizon):
    unseasoned = cohort("2026-04", 400, 2), cohort("2026-05", 100, 40)
    found = run(cohort("2024-01", 400, 40), *unseasoned, horizon=horizon)
    assert alarms(found) == {"2026-05": "more_defaults"}
    assert [(x.too_young, x.young_loans) for x in found.by_month] == [
        (False, 0),
        (True, 400),
        (True, 100),
    ]


@pytest.mark.parametrize(
    "timing", [(), tuple(np.linspace(0, 1, 13))], ids=["the loans'", "its own"]
)
def test_an_unseasoned_loan_is_expected_to_show_only_its_share_of_the_defaults(timing):
    found = run(steady("2024-01"), steady("2026-01"), steady("2026-04"), horizon=12, timing=timing)
    for name in ("predicted_rate", "observed_rate"):
        assert [getattr(x, name) for x in found.by_month] == pytest.approx(
            [0.1, 0.05, 0.025], rel=0.03
        )
    assert (found.loans, found.young_loans, found.alarms) == (3600, 2400, ())


def test_an_unseasoned_month_is_held_to_what_was_expected_by_now():
    found = run(cohort("2026-05", 1000, 60), horizon=12, timing=tuple(np.linspace(0, 1, 13)))
    assert alarms(found)["2026-05"] == "more_defaults"
    assert run(cohort("2026-05", 1000, 1), horizon=12, timing=(0,) * 6 + (1,) * 7).alarms == ()


def test_six_months_of_a_version_with_no_window_are_compared_with_six_months_of_its_risk():
    found = run(steady("2024-01"), steady("2024-02"), months=6)
    assert (found.predicted_rate, found.observed_rate) == pytest.approx((0.05, 0.05))
    assert (found.alarms, found.late_defaults, found.by_version[0].horizon_months) == ((), 120, 6)
    # With no loan old enough to show when defaults come, too few cannot be told.
    unseasoned = run(steady("2025-11"), months=6)
    assert (unseasoned.alarms, unseasoned.predicted_rate) == ((), None)


def test_a_lifetime_risk_is_not_too_high_while_the_oldest_loans_still_default():
    halfway = [x._replace(forecast=Forecast(None, 0.2)) for x in steady("2025-06")]
    assert [run(halfway, months=x).alarms for x in (None, 6)] == [(), ()]


def test_after_the_window_a_default_is_a_good_loan():
    late = [loan("2024-01-01", True, "2025-01-02")]
    assert [run(late, months=x).defaults for x in (None, 12, 13)] == [1, 0, 1]
    assert run(late, months=24, horizon=12).late_defaults == 1


def test_a_vintage_curve_goes_as_far_as_its_loans_have_run():
    old, unseasoned = run(steady("2024-01"), steady("2024-03"), steady("2026-01")).vintages
    assert [(x.quarter, x.loans, x.defaults) for x in (old, unseasoned)] == [
        ("2024-Q1", 2400, 240),
        ("2026-Q1", 1200, 60),
    ]
    for vintage, months in ((old, 29), (unseasoned, 5)):
        assert [x.months_on_book for x in vintage.curve] == list(range(months + 1))
        expected = [min(n, 12) / 120 for n in range(months + 1)]
        assert [x.default_rate for x in vintage.curve] == pytest.approx(expected)


def test_loans_that_had_no_forecast_do_not_blur_those_that_had():
    found = run(cohort("2024-01", 100, 50, risk=None), cohort("2024-02", 100, 10, version=2))
    assert (found.loans, found.observed_rate, found.without_probability) == (100, 0.1, 100)
    assert [(x.observed_rate, x.predicted_rate) for x in found.by_version] == [
        (0.5, None),
        (0.1, pytest.approx(0.1)),
    ]


def test_outcomes_of_the_declined_are_counted_and_change_no_figure():
    declined = [loan._replace(is_granted=False) for loan in cohort("2024-01", 100, 3, risk=0.4)]
    granted = cohort("2024-01", 100, 45)
    assert run(granted, declined) == replace(run(granted), not_granted=100, not_granted_defaults=3)
