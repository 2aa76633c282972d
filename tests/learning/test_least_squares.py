import re

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from service.learning.least_squares import least_squares
from tests.support import books

# Correct digits that a centred, scaled SVD reaches on each of NIST's sets.
SVD_DIGITS = {"Norris": 13.3, "Pontius": 13.2, "Longley": 12.8, "Filip": 8.0, "Wampler1": 8.0}
SVD_DIGITS |= {"Wampler2": 12.9, "Wampler3": 8.5, "Wampler4": 8.5, "Wampler5": 6.6}


def nist(name):
    lines = books.shared("reference", "nist", f"{name}.dat").read_text().splitlines()
    certified = [float(line.split()[1]) for line in lines[30:60] if re.match(r"\s*B\d+\s", line)]
    data = np.loadtxt(lines[60:])
    return data[:, 1:], data[:, 0], np.array(certified)


@pytest.mark.parametrize("name", SVD_DIGITS)
def test_matches_nist_certified_coefficients(name):
    x, y, certified = nist(name)
    features = x if x.shape[1] > 1 else x ** np.arange(1, len(certified))
    worst = np.abs(least_squares(features, y) / certified - 1).max()
    assert worst < 10 ** -(SVD_DIGITS[name] - 1)


@pytest.mark.parametrize(("rows", "width"), [(30, 5), (9000, 12)])
@pytest.mark.parametrize("positive", [False, True])
def test_agrees_with_scikit_learn(rows, width, positive):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, width))
    y = x @ rng.normal(size=width) + rng.normal(3, 1, rows)
    oracle = LinearRegression(positive=positive).fit(x, y)
    weights = least_squares(x, y, signs=np.full(width, float(positive)))
    assert weights == pytest.approx([oracle.intercept_, *oracle.coef_], abs=1e-8)


def test_rank_deficient_and_badly_scaled_columns_change_no_prediction():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    y = x @ [1, -2, 3] + rng.normal(size=200)
    awkward = np.column_stack([x * [1e12, 1, 1e-9], x[:, 0], x[:, 0] + x[:, 1], np.full(200, 7)])
    weights = least_squares(awkward, y)
    expected = LinearRegression().fit(x, y).predict(x)
    assert awkward @ weights[1:] + weights[0] == pytest.approx(expected, abs=1e-9)
    assert weights[-1] == 0
