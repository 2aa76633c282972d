"""Fits take shortcuts on large books. They must give the same models as the exact methods."""

import tracemalloc

import numpy as np
import pytest

from service.learning import models
from service.learning.survival import Censoring
from service.learning.terms import Input, Term

ROWS, EDGES = 130_000, np.linspace(-2, 2, 26)


def steps_of(name, **more):
    steps = (Term(name, "step", op=">", threshold=edge) for edge in EDGES)
    return Input(name, declared=(Term(name, "linear"), *steps), **more)


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, 3))
    merit = np.tanh(x) @ [2, -1, 0.5] + rng.logistic(size=ROWS)
    x[rng.random(ROWS) < 0.05, 2] = np.nan
    return x, merit, [steps_of("a"), steps_of("b", direction=-1), steps_of("c")]


@pytest.mark.parametrize(
    ("fit", "within"),
    [
        (lambda x, y, inputs: models.fit_line(x, 5000 + 100 * y, inputs), 1e-6),
        (lambda x, y, inputs: models.fit_approval(x, y > 0, inputs).path, 0.01),
        (lambda x, y, inputs: models.fit_risk(x, y < 0, inputs, Censoring(np.ones(len(y)))), 1e-3),
    ],
    ids=["line", "approval", "risk"],
)
@pytest.mark.slow
def test_the_shortcuts_barely_change_the_linear_predictors(book, monkeypatch, fit, within):
    x, _, inputs = book
    quick = fit(*book)
    assert ROWS * len(quick.terms) > models._LARGE_CELLS
    monkeypatch.setattr(models, "_LARGE_CELLS", np.inf)
    careful = fit(*book)
    found, expected = (
        model.linear_predictors(x, inputs)[:500][:, [0, -1]] for model in (quick, careful)
    )
    assert found == pytest.approx(expected, abs=within)


@pytest.mark.slow
def test_collinear_fields_still_get_the_pseudo_inverses_weights(book):
    x, merit, _ = book
    x = np.column_stack([x[:, :2], x[:, 0] + x[:, 1]])
    fit = models.fit_line(x, merit, list(map(steps_of, "abc")))
    z = np.column_stack([column for v in x.T for column in (v, *(v > e for e in EDGES))])
    expected = np.linalg.pinv((z - z.mean(axis=0)) / z.std(axis=0), 1e-10) @ merit / z.std(axis=0)
    assert fit.weights[0, 1:] == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
def test_the_line_is_fitted_without_holding_its_features(book):
    tracemalloc.start()
    fit = models.fit_line(*book)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * ROWS * len(fit.terms) / 4
