import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from scipy.optimize import minimize
from scipy.special import expit

from service.learning.models import fit_risk
from service.learning.survival import Censoring, kaplan_meier
from service.learning.terms import Input, Term

NEVER = np.zeros(5000, bool)


def lifetimes():
    """A fifth of the loans default within two years. Each loan is observed for up to three."""
    rng = np.random.default_rng(0)
    ends = np.where(rng.random(5000) < 0.2, rng.uniform(0, 24, 5000), np.inf)
    return ends, rng.uniform(0, 36, 5000)


@pytest.mark.parametrize("digits", [0, 3], ids=["with ties", "with few ties"])
@pytest.mark.parametrize("good_weight", [1, 10])
def test_the_curve_agrees_with_lifelines(digits, good_weight):
    ends, watched = lifetimes()
    ages, defaulted = np.minimum(ends, watched).round(digits), ends <= watched
    reference = KaplanMeierFitter().fit(
        ages, defaulted, weights=np.where(defaulted, 1, good_weight)
    )
    asked = np.linspace(0, 40, 161)
    found = kaplan_meier(ages, defaulted, NEVER, good_weight).at(asked)
    assert found == pytest.approx(
        reference.cumulative_density_at_times(asked).to_numpy(), abs=1e-12
    )


def test_left_censored_defaults_give_the_true_curve():
    ends, watched = lifetimes()
    curve = kaplan_meier(watched, ends <= watched, ends <= watched)
    months = np.arange(36.0)
    assert np.abs(curve.at(months) - np.minimum(months, 24) / 120).mean() < 0.015


@pytest.mark.parametrize("good_weight", [1, 5])
def test_the_fit_has_the_greatest_likelihood(good_weight):
    rng = np.random.default_rng(0)
    x, exposure = rng.normal(size=5000), rng.uniform(0.05, 1.3, 5000).clip(max=1)

    def seen(weights):
        chance = exposure * expit(weights[0] + weights[1] * x)
        return good_weight * chance / (1 - chance + good_weight * chance)

    bad = rng.random(5000) < seen([-1.5, 1])
    with np.errstate(divide="ignore"):
        best = minimize(lambda w: -np.log(np.where(bad, seen(w), 1 - seen(w))).sum(), [0, 0]).x
    inputs = [Input("x", declared=(Term("x", "linear"),))]
    fit = fit_risk(x[:, None], bad, inputs, Censoring(exposure, good_weight))
    assert fit.weights[-1] == pytest.approx(best, abs=0.01)
