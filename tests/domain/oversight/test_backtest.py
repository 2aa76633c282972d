import numpy as np
import pytest
from scipy.stats import binomtest

from service.domain.oversight.backtest import DecidedLoan, Forecast, backtest

TODAY = "2026-06-30"


def cohort(month, loans, defaults, risk=0.1, version=1, grade=None):
    """Its defaults come in its first month."""
    return [
        DecidedLoan(
            version,
            f"{month}-01",
            n < defaults,
            f"{month}-20" if n < defaults else TODAY,
            Forecast(None, risk, grade),
        )
        for n in range(loans)
    ]


def run(*cohorts, months=None):
    return backtest((loan for loans in cohorts for loan in loans), lambda version: months, 0)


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


def test_a_model_that_is_right_seldom_raises_an_alarm():
    rng, months = np.random.default_rng(0), [f"2024-{n:02}" for n in range(1, 13)]
    years = [run(*(cohort(x, 100, rng.binomial(100, 0.1)) for x in months)) for _ in range(100)]
    assert sum(bool(year.alarms) for year in years) < 10


@pytest.mark.parametrize("months", [None, 12])
def test_young_loans_can_make_a_month_look_bad_but_never_safe(months):
    young = cohort("2026-04", 400, 2), cohort("2026-05", 100, 40)
    found = run(cohort("2024-01", 400, 40), *young, months=months)
    assert alarms(found) == {"2026-05": "more_defaults"}
    assert [(x.too_young, x.young_loans) for x in found.by_month] == [
        (False, 0),
        (True, 400),
        (True, 100),
    ]
    if months:
        assert (found.loans, found.observed_rate) == (400, 0.1)
        assert not found.too_young
        assert found.by_month[1].observed_rate is None


def test_under_a_horizon_a_later_default_is_a_good_loan():
    late = [DecidedLoan(1, "2024-01-01", True, "2025-01-02", Forecast(None, 0.1))]
    assert [run(late, months=x).defaults for x in (None, 12, 13)] == [1, 0, 1]
    assert run(late, months=12).late_defaults == 1


def test_loans_that_had_no_forecast_do_not_blur_those_that_had():
    found = run(cohort("2024-01", 100, 50, risk=None), cohort("2024-02", 100, 10, version=2))
    assert (found.loans, found.observed_rate, found.without_probability) == (100, 0.1, 100)
    assert [(x.observed_rate, x.predicted_rate) for x in found.by_version] == [
        (0.5, None),
        (0.1, pytest.approx(0.1)),
    ]


def test_a_filler_outcome_for_the_declined_cannot_hide_an_alarm():
    declined = [loan._replace(is_granted=False) for loan in cohort("2024-01", 100, 0, risk=0.4)]
    found = run(cohort("2024-01", 100, 45), declined)
    assert (found.loans, found.not_granted, found.alarms[0].code) == (200, 100, "more_defaults")
