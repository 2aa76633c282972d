"""How well signals agree with the officers' labels. An undefined figure is None."""

import math

import numpy as np

from service.learning.arrays import Floats, Mask


def mean(values: Floats | Mask) -> float | None:
    return float(values.mean()) if len(values) else None


def ranking(scores: Floats, approved: Mask) -> tuple[float | None, float | None]:
    """The area under the ROC curve, and the Kolmogorov-Smirnov distance."""
    if approved.all() or not approved.any():
        return None, None
    _, rank = np.unique(scores, return_inverse=True)
    yes = np.bincount(rank, approved) / approved.sum()
    no = np.bincount(rank, ~approved) / (~approved).sum()
    return float(yes @ (np.cumsum(no) - no / 2)), float(np.abs(np.cumsum(no - yes)).max())


def regression_errors(estimates: Floats, lines: Floats) -> tuple[float, float, float | None]:
    """RMSE, MAE and R², on one row or more."""
    squared = float(np.mean((estimates - lines) ** 2))
    r2 = 1 - squared / float(lines.var()) if np.ptp(lines) > 0 and lines.var() > 0 else None
    return math.sqrt(squared), float(np.abs(estimates - lines).mean()), r2


def by_decile(predicted: Floats, observed: Floats) -> list[tuple[int, float, float]]:
    """For each tenth of the predictions: its rows, their mean and the observed mean."""
    parts = np.array_split(np.argsort(predicted, kind="stable"), 10)
    return [
        (len(rows), float(predicted[rows].mean()), float(observed[rows].mean()))
        for rows in parts
        if len(rows)
    ]


def hoeffding(rows: int, compared: int, confidence: float = 0.95) -> float:
    """How far the true error may lie from that on `rows`, for the best of `compared` models."""
    return math.sqrt(math.log(2 * compared / (1 - confidence)) / (2 * rows))


def population_stability(expected: Floats, observed: Floats) -> float:
    """PSI of two histograms. Half a count in each bin lets a bin that emptied raise the alarm."""
    used = (expected + observed) > 0
    before, after = expected[used] + 0.5, observed[used] + 0.5
    before, after = before / before.sum(), after / after.sum()
    return float((after - before) @ np.log(after / before))
