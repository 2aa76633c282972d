from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from service.learning import pocket
from service.learning.least_squares import least_squares
from service.learning.models import fit_approval
from service.learning.terms import Input, Term
from tests.support import books

RUNS = 1000


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


def errors(weights, x, y):
    return int(((with_ones(x) @ weights > 0) != (y > 0)).sum())


def textbook(x, y, seed_weights, rng, iterations=1000):
    updates = pocket.textbook_updates(
        with_ones(x), y, seed_weights, np.zeros(len(seed_weights)), rng
    )
    return pocket.run(updates, y, iterations)


def digits(part):
    data = np.loadtxt(books.shared("reference", "digits", f"features.{part}"))
    data = data[np.isin(data[:, 0], (1, 5))]
    return data[:, 1:], np.where(data[:, 0] == 1, 1.0, -1.0)


def test_regression_on_the_digits_makes_8_errors_in_and_7_out():
    train, test = digits("train"), digits("test")
    weights = least_squares(*train)
    assert (len(train[1]), len(test[1])) == (1561, 424)
    assert (errors(weights, *train), errors(weights, *test)) == (8, 7)


@pytest.mark.parametrize("from_zero", [False, True])
def test_textbook_pocket_on_the_digits_makes_5_errors_in(from_zero):
    train, test = digits("train"), digits("test")
    start = np.zeros(3) if from_zero else least_squares(*train)
    for seed in range(6):
        run = textbook(*train, start, np.random.default_rng(seed))
        best = run.weights[run.pocketed[-1]]
        assert errors(best, *train) == 5
        assert 8 <= errors(best, *test) <= 10


def random_line(rng):
    a, b = rng.uniform(-1, 1, (2, 2))

    def sample(rows):
        x = rng.uniform(-1, 1, (rows, 2))
        return x, np.sign((x - a) @ [a[1] - b[1], b[0] - a[0]])

    return sample


@pytest.mark.slow
def test_regression_on_a_random_line():
    rng, found = np.random.default_rng(0), []
    for _ in range(RUNS):
        sample = random_line(rng)
        weights = least_squares(*(train := sample(100)))
        found.append((errors(weights, *train) / 100, errors(weights, *sample(1000)) / 1000))
    assert np.mean(found, axis=0) == pytest.approx([0.038, 0.046], abs=0.005)


@pytest.mark.slow
def test_perceptron_from_the_regression_needs_a_median_of_0_updates():
    rng, updates = np.random.default_rng(0), []
    for _ in range(RUNS):
        train = random_line(rng)(10)
        updates.append(len(textbook(*train, least_squares(*train), rng).errors) - 1)
    assert np.median(updates) == 0 < max(updates)


@pytest.mark.slow
def test_a_noisy_circle_needs_the_quadratic_features():
    rng, linear, curved, weights = np.random.default_rng(0), [], [], []

    def sample():
        x = rng.uniform(-1, 1, (1000, 2))
        y = np.sign((x**2).sum(axis=1) - 0.6) * np.where(rng.random(1000) < 0.1, -1, 1)
        return np.column_stack([x, x.prod(axis=1), x**2]), y

    for _ in range(RUNS):
        z, y = sample()
        linear.append(errors(least_squares(z[:, :2], y), z[:, :2], y) / 1000)
        weights.append(least_squares(z, y))
        curved.append(errors(weights[-1], *sample()) / 1000)
    assert np.mean(linear) == pytest.approx(0.50, abs=0.01)
    assert np.mean(weights, axis=0) == pytest.approx([-1, 0, 0, 0, 1.56, 1.56], abs=0.015)
    assert np.mean(curved) == pytest.approx(0.127, abs=0.003)


@pytest.mark.slow
def test_perceptron_from_zero_stays_within_the_margin_bound():
    rng = np.random.default_rng(0)
    for _ in range(RUNS):
        target, x = rng.normal(size=3) * [0.3, 1, 1], rng.uniform(-1, 1, (40, 2))
        margins = with_ones(x) @ target / np.linalg.norm(target)
        x, margins = x[np.abs(margins) > 0.05], margins[np.abs(margins) > 0.05]
        bound = (with_ones(x) ** 2).sum(axis=1).max() / np.abs(margins).min() ** 2
        run = textbook(x, np.sign(margins), np.zeros(3), rng, 10_000)
        assert run.errors[-1] == 0
        assert len(run.errors) - 1 <= bound


def test_each_textbook_update_adds_one_misclassified_point():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(50, 2)), rng.choice([-1.0, 1.0], 50)
    run = textbook(x, y, np.zeros(3), rng, 30)
    assert len(run.weights) == 31
    for before, after in pairwise(run.weights):
        wrong = (y[:, None] * with_ones(x))[y * (with_ones(x) @ before) <= 0]
        assert np.isclose(after - before, wrong).all(axis=1).any()


def test_a_tie_goes_to_the_newer_weights():
    scores = [np.arange(10) - wrong + 0.5 for wrong in (3, 4, 3, 2, 5)]
    run = pocket.run(((np.zeros(1), each) for each in scores), np.ones(10), 10)
    assert run.pocketed.tolist() == [0, 0, 2, 3, 3]


@given(
    st.integers(0, 1000),
    st.sampled_from(["margin", "tuned", "textbook"]),
    st.sampled_from(["regression", "zero"]),
)
def test_the_pocket_is_never_worse_than_its_seed(seed, variant, start):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(120, 3))
    approved = x @ rng.normal(size=3) + rng.normal(size=120) > 0
    inputs = [Input(name, declared=(Term(name, "linear"),)) for name in "abc"]
    fit = fit_approval(x, approved, inputs, variant=variant, start=start, iterations=300, seed=seed)
    wrong = ((fit.path.linear_predictors(x, inputs)[:] > 0) != approved[:, None]).mean(axis=0)
    assert wrong[-1] <= wrong[0]
    assert wrong == pytest.approx(fit.errors)
    assert len(fit.updates) <= 200


def noisy_book(seed, rows=700):
    """Returns correlated features, inseparable labels, a penalty and the regression seed."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4)) @ rng.normal(size=(4, 4))
    y = np.sign(x @ [1, -1, 0.5, 0] + rng.logistic(1, 1, rows))
    return with_ones(x), y, np.diag([0, *rng.uniform(0.1, 3, 4)]), least_squares(x, y)


def naive_margin_perceptron(z, y, w, signs, penalty):
    metric, path = z.T @ z + 4 * penalty, [w]
    root = np.linalg.cholesky(metric).T
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    for t in range(1, 61):
        pull = -2 * penalty @ w
        for point, label in zip(z, y, strict=True):
            if label * (w @ point) < 1:
                pull = pull + label * point
        w = w + 4 / (1 + t / 20) * np.linalg.solve(metric, pull)
        # The nearest weights of the right signs, as the metric measures distance.
        path.append(w := lsq_linear(root, root @ w, bounds, method="bvls", tol=1e-14).x)
    return np.array(path)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("signs", [[0, 0, 0, 0, 0], [0, 1, 1, 0, -1]])
def test_the_margin_pocket_agrees_with_a_naive_loop(seed, signs):
    (z, y, penalty, _), signs = noisy_book(seed), np.array(signs, float)
    start = least_squares(z[:, 1:], y, signs=signs[1:])
    run = pocket.run(pocket.margin_updates(z, y, start, signs, penalty, z.T @ z), y, 1000)
    path = naive_margin_perceptron(z, y, start, signs, penalty)
    assert run.weights == pytest.approx(path, abs=1e-7)
    mistakes = [errors(weights, z[:, 1:], y) for weights in path]
    assert run.pocketed[-1] == max(t for t, count in enumerate(mistakes) if count == min(mistakes))
    assert (run.weights * signs >= 0).all()


def test_the_default_is_the_margin_perceptron_whatever_the_seed():
    z, y, _, _ = noisy_book(0)
    inputs = [Input(name, declared=(Term(name, "linear"),)) for name in "abcd"]
    x = (z[:, 1:] - z[:, 1:].mean(axis=0)) / z[:, 1:].std(axis=0)
    least_penalty = 0.01 * np.eye(5)
    path = naive_margin_perceptron(with_ones(x), y, least_squares(x, y), np.zeros(5), least_penalty)
    for seed in (0, 1):
        fit = fit_approval(x, y > 0, inputs, seed=seed)
        assert fit.path.weights[:61] == pytest.approx(path, abs=1e-7)


def test_tuned_ends_at_scikit_learns_logistic_regression():
    z, y, _, _ = noisy_book(0)
    inputs = [Input(name, declared=(Term(name, "linear"),)) for name in "abcd"]
    fit = fit_approval(z[:, 1:], y > 0, inputs, variant="tuned")
    oracle = LogisticRegression(C=np.inf, tol=1e-10, max_iter=1000).fit(z[:, 1:], y)
    last = fit.path.weights[len(fit.updates) - 1]
    assert last == pytest.approx([*oracle.intercept_, *oracle.coef_[0]], abs=0.01)


def test_with_few_declines_the_margin_pocket_still_ranks_applicants():
    """The updates drift towards approving everyone, which has as little error as the seed."""
    inputs = [Input(name, auto=True) for name in "abcde"]
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(2000, 5))
        approved = x @ [0.7, 0.5, -0.4, 0.2, 0] + rng.logistic(3.5, 1, 2000) > 0
        scores = fit_approval(x, approved, inputs).path.linear_predictors(x, inputs)[:]
        assert (
            roc_auc_score(approved, scores[:, -1]) >= roc_auc_score(approved, scores[:, 0]) - 0.01
        )
