"""Small synthetic tables, for proposals."""

import csv
import io

import numpy as np

ROWS = 120
_RANDOM = np.random.default_rng(7)
INCOMES = _RANDOM.integers(150, 900, ROWS) * 100
APPROVED = INCOMES + _RANDOM.normal(0, 20_000, ROWS) > 45_000
DEFAULTED = APPROVED & (_RANDOM.random(ROWS) < 0.3)
AMOUNTS = _RANDOM.integers(10, 400, ROWS) * 50


def drawn(*values):
    return [
        values[at] for at in np.random.default_rng(len(values)).integers(len(values), size=ROWS)
    ]


def either(where, yes, no):
    return np.where(where, np.asarray(yes, object), np.asarray(no, object))


def as_csv(columns):
    text = io.StringIO()
    csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue()
