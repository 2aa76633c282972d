"""Measures leaks: how well one field, or a few fields, predict the target."""

from collections.abc import Sequence

import numpy as np

from service.learning.arrays import Floats, Ints, Mask

_CERTAIN, _LEAST_CERTAIN_LOANS = 0.98, 20


def single_field_error(column: Floats, approved: Mask, is_category: bool) -> float:
    """Returns the balanced error rate of the best rule that reads only this field."""
    row_weights = np.where(approved, 0.5 / approved.sum(), 0.5 / (~approved).sum())
    signed = np.where(approved, row_weights, -row_weights)
    missing = np.isnan(column)
    _, level = np.unique(np.where(missing, np.inf, column), return_inverse=True)
    if is_category:
        # Each row is predicted from the other rows with its value, or unique values would look
        # perfect. Values seen only once count as one value, since merely having one can be the
        # leak.
        level = np.where(np.bincount(level)[level] > 1, level + 1, 0)
        others = np.bincount(level, signed)[level] - signed
        return float(row_weights[others * signed <= 1e-18].sum())
    below = np.cumsum(np.bincount(level[~missing], signed[~missing], minlength=1))
    gained = (np.abs(below) + np.abs(below[-1] - below)).max() + abs(signed[missing].sum())
    return float((1 - gained) / 2)


def single_field_r2(column: Floats, lines: Floats, is_category: bool) -> float:
    """Returns the share of the credit lines' variance that this field explains."""
    known = ~np.isnan(column)
    if np.ptp(lines) == 0 or known.sum() < 3 or np.ptp(column[known]) < 1e-100:
        return 0.0
    if is_category:
        _, level = np.unique(np.where(known, column, -1), return_inverse=True)
        other_rows = np.bincount(level)[level] - 1
        others = (np.bincount(level, lines)[level] - lines) / np.maximum(other_rows, 1)
        residuals = lines - np.where(other_rows > 0, others, lines.mean())
        return float(1 - np.mean(residuals**2) / (lines.var() + 1e-300))
    x, y = column[known] - column[known].mean(), lines[known] - lines[known].mean()
    return float((x @ y) ** 2 / (x @ x) / (lines.var() * len(lines) + 1e-300))


def joint_r2(columns: Sequence[Floats], lines: Floats) -> float:
    """Returns the share of the lines' variance that a weighted sum of the columns explains."""
    if np.ptp(lines) == 0:
        return 0.0
    design = np.column_stack([*columns, np.ones(len(lines))])
    residuals = lines - design @ np.linalg.lstsq(design, lines)[0]
    return float(1 - np.mean(residuals**2) / lines.var())


def share_given_away(column: Floats, defaulted: Mask, is_category: bool) -> float:
    """Returns the share of the defaults whose value in this field almost no good loan has.

    Such a value may be missing, a value of a category, or in either tail of a number.
    """
    missing = np.isnan(column)
    _, level = np.unique(column[~missing], return_inverse=True)
    loans, bad = np.bincount(level, minlength=1), np.bincount(level, defaulted[~missing], 1)

    def certain(loans: Floats | Ints, bad: Floats | Ints) -> Floats:
        return np.where((loans >= _LEAST_CERTAIN_LOANS) & (bad >= _CERTAIN * loans), bad, 0.0)

    if is_category:
        found = certain(loans, bad).sum()
    else:
        found = max(certain(loans[::step].cumsum(), bad[::step].cumsum()).max() for step in (1, -1))
    found += certain(missing.sum(keepdims=True), defaulted[missing].sum(keepdims=True))[0]
    return float(found / defaulted.sum())
