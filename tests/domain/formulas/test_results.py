"""What each operator and function gives, both in fractions and in arrays."""

import math
from fractions import Fraction

import pytest

from service.domain.formulas.algebra import lower_bound, trend
from tests.domain.formulas.support import SCOPE, evaluation, in_array

T, F, NULL = True, False, None
PAIRS = [(T, T), (T, F), (T, NULL), (F, F), (F, NULL), (NULL, NULL), (NULL, F), (NULL, T)]
AROUND = [(0.1, 0.19), (0.1, 0.2), (0.1, 0.21), (0.1, NULL)]


def results(inputs, *expected):
    return dict(zip(inputs, expected, strict=True))


# For each formula, its results by the values of its names, in the order in which it reads them.
RESULTS = {
    "x + y": {(0.1, 0.2): 0.3, (1, NULL): NULL},
    "x - y - z": {(1000000.3, 1000000.1, 0.1): 0.1},
    "x + y * z": {(1, 1.1, 1.1): 2.21, (1, 0, NULL): NULL},
    "-x * (y + +2) - -.5": {(3, 1): -8.5},
    "x * 1e3 + 2. + 5E-1": {1: 1002.5},
    "x / y": {(7, 2): 3.5, (-7, 2): -3.5, (7, 0): NULL, (7, -2): NULL, (NULL, 2): NULL},
    "x / 4 / 2": {8: 1},
    "x / -2": {7: -3.5},
    "x / (1 - 3)": {7: -3.5},
    "7 / 2 * x": {1: 3.5},
    "1 / (x + y - z)": {(0.1, 0.2, 0.3): NULL, (0.1, 0.7, 0.3): 2},
    "ABS(x)": {-1.5: 1.5, 0: 0, NULL: NULL},
    "LEAST(x, y, 5)": {(1, 2): 1, (7, 6): 5, (1, NULL): NULL},
    "LEAST(x - y, 1e15)": {(0.5, 0.25): 0.25},
    "greatest(x,y,5)": {(1, 2): 5, (7, 6): 7, (NULL, 9): NULL},
    "ROUND(x)": {0.5: 1, 1.5: 2, 2.5: 3, -0.5: -1, -2.5: -3, 0.49999999999999994: 0, NULL: NULL},
    "ROUND(x, 2)": {1.005: 1.01, 2.675: 2.68, -1.005: -1.01, 1.0049999: 1},
    "ROUND(x, -2)": {150: 200, 250: 300, -250: -300, 49.99: 0},
    "ROUND(x/12,2)": {0.06: 0.01},
    "FLOOR(x * 100)": {0.29: 29, -0.291: -30, NULL: NULL},
    "CEIL(x * 100)": {0.07: 7, 0.071: 8, -0.019: -1, NULL: NULL},
    "POWER(x, y)": {
        (1.1, 2): 1.21,
        (2, -2): 0.25,
        (-2, 3): -8,
        (6.25, 0.5): 2.5,
        (0, 0): 1,
        (1, 12000): 1,
        **dict.fromkeys([(0, -1), (-4, 0.5), (1, 12001), (1, NULL), (NULL, 0)], NULL),
    },
    "COALESCE(x, y, 3)": {(0, 2): 0, (NULL, 2): 2, (NULL, NULL): 3},
    "COALESCE(x / y, NULL)": {(1, 0): NULL},
    "PAYMENT(x, y, z)": {
        (2100, 0.1, 2): 1210,
        (1200, 0, 12): 100,
        (0, 0.1, 2): 0,
        (1200, 1e-60, 12): 100,
        **dict.fromkeys([(1, -0.1, 2), (1, 0.1, 0), (1, 0, -1), (1, 0, 12001), (1, NULL, 2)], NULL),
    },
    "PRINCIPAL(x, y, z)": {(1210, 0.1, 2): 2100, (100, 0, 12): 1200, (100, 0, NULL): NULL},
    "PAYMENT(x, 0, 12)": {1200: 100},
    "PAYMENT(1, 1, x) > 0": {1e-200: T},
    "PRINCIPAL(PAYMENT(x, y / 12, z), y / 12, z) = x": {
        (5000.01, 0.099, months): T for months in range(6, 85)
    },
    "x + y < 0.3": results(AROUND, T, F, F, NULL),
    "x + y <= 0.3": results(AROUND, T, T, F, NULL),
    "x + y > 0.3": results(AROUND, F, F, T, NULL),
    "x + y >= 0.3": results(AROUND, F, T, T, NULL),
    "x + y = 0.3": results(AROUND, F, T, F, NULL),
    "x + y <> 0.3": results(AROUND, T, F, T, NULL),
    "x + y != 0.3": results(AROUND, T, F, T, NULL),
    "x + y IN (0.3, 0.31)": results(AROUND, F, T, T, NULL),
    "x + y BETWEEN 0.29 AND 0.3": results(AROUND, T, T, F, NULL),
    "x + y NOT BETWEEN 0.3 AND 1": results(AROUND, T, F, F, NULL),
    "x < 0.30000000000000000001": {0.3: T},
    "x / 3 * 3 = x": {0.1: T},
    "x / y = 0.0005": {(5e-324, 1e-320): T},
    "FLOOR(x * x) > y": {(1e152, 1e303): T},
    "x BETWEEN y AND 5": {(9, NULL): F, (1, NULL): NULL},
    "x IN (12,24,120)": {24: T, 25: F, NULL: NULL},
    "x NOT IN (1, y)": {(1, NULL): F, (2, NULL): NULL, (2, 3): T},
    "x IS NULL": {0: F, NULL: T},
    "x / y IS NOT NULL": {(1, 1): T, (1, 0): F},
    "a AND b": results(PAIRS, T, F, NULL, F, F, NULL, F, NULL),
    "a OR b": results(PAIRS, T, T, T, F, NULL, NULL, NULL, T),
    "a = b": results(PAIRS, T, F, NULL, T, NULL, NULL, NULL, NULL),
    "NOT a": {T: F, F: T, NULL: NULL},
    "a OR NULL": {T: T, F: NULL},
    "a IN (TRUE)": {T: T, F: F},
    "a OR b AND FALSE": {(T, T): T},
    "NOT a AND b": {(F, F): F},
    "NOT x = 1": {2: T},
    "NOT a IS NULL": {NULL: F},
    "a = (b IS NULL)": {(T, NULL): T},
    "(a = b) IS NULL": {(NULL, T): T},
    "CASE WHEN x > 2 THEN 1 WHEN x > 1 THEN 2 ELSE 3 END": {3: 1, 2: 2, 1: 3, NULL: 3},
    "CASE WHEN FALSE THEN 1 WHEN TRUE THEN x ELSE 3 END": {5: 5, 6: 6},
    "CASE WHEN a THEN x END": {(T, 1): 1, (F, 1): NULL, (NULL, 1): NULL},
    "CASE home WHEN 'own' THEN 1 WHEN 'rent' THEN 2 ELSE 3 END": {"own": 1, "rent": 2, NULL: 3},
    "CASE WHEN a THEN 'none' ELSE home END": {(T, "own"): "none", (F, "own"): "own"},
    "home = 'it''s free'": {"it's free": T, "own": F, NULL: NULL},
    "home NOT IN ('own', 'rent')": {"it's free": T, "rent": F, NULL: NULL},
    "home = past_home": {("own", "own"): T, ("own", "rent"): F, ("it's free", "other"): F},
    "COALESCE(home, past_home)": {(NULL, "other"): "other", (NULL, NULL): NULL},
    "COALESCE(home, '--') = '--'": {NULL: T, "own": F},
    '"end" - "select"': {(3, 1): 2},
    "limit + DATE": {(3, 1): 4},
}


@pytest.mark.parametrize("text", RESULTS)
def test_a_formula_gives_its_results(text):
    formula = SCOPE.checked(text)
    inputs = (x if type(x) is tuple else (x,) for x in RESULTS[text])
    rows = [dict(zip(formula.names, x, strict=True)) for x in inputs]
    given = evaluation(rows)
    for row, expected in enumerate(RESULTS[text].values()):
        expected = Fraction(str(expected)) if type(expected) in (int, float) else expected
        exact = given.exactly(formula, row)
        assert (exact, type(exact)) == (expected, type(expected)), rows[row]
        found = given(formula, trimmed=True)[row]
        alone = evaluation([rows[row]])(formula, trimmed=True)[0]
        wanted = pytest.approx(in_array(expected, formula), 0, 0, nan_ok=True)
        assert (found, alone) == (wanted, wanted), rows[row]


def test_a_named_constant_is_a_constant_divisor():
    scope = SCOPE.with_definitions({"half": "x / minus", "minus": "1 - 3"})
    assert evaluation([{"x": 7}])(scope.checked("half")) == [-3.5]


@pytest.mark.parametrize(
    ("text", "field", "expected"),
    [
        ("x - 2 * y", "y", -1),
        ("x / y", "y", -1),
        ("PAYMENT(x, y / 12, z)", "z", -1),
        ("x", "y", 0),
        ("spare * 12", "spare", 1),
        ("CASE WHEN x > 1 THEN 0 ELSE x END", "x", math.nan),
        ("COALESCE(x / y, 0)", "y", math.nan),
        ("COALESCE(PAYMENT(x, 0.01, z), 0)", "z", math.nan),
        ("COALESCE(PAYMENT(x, y - 1, 12), 99)", "y", math.nan),
    ],
)
def test_a_formula_has_its_trend(text, field, expected):
    formula = SCOPE.with_definitions({"spare": "x - y"}).checked(text)
    assert trend(formula, field, dict.fromkeys("xyz", 0)) == pytest.approx(expected, nan_ok=True)


def test_a_lower_bound_has_no_rounding_error():
    assert lower_bound(SCOPE.checked("x + y + z"), {"x": 0.1, "y": 0.2, "z": -0.3}) == 0
    assert lower_bound(SCOPE.checked("GREATEST(x, 5 / 9)"), {"x": 0}) < Fraction(5, 9)
