"""Least squares by the pseudo-inverse, w = Z⁺y, with optional penalties and sign constraints."""

import numpy as np

from service.learning.arrays import Floats, Mask, Matrix, moments, row_blocks

# Directions this much weaker than the strongest are rounding noise, and get no weight.
_RANK_CUTOFF = 1e-12
# Solving again for the residual adds correct digits, which matters only in small, exact fits.
_MOST_CELLS_TO_REFINE = 100_000


def least_squares(
    features: Matrix, target: Floats, *, penalty: Floats | None = None, signs: Floats | None = None
) -> Floats:
    """Returns the minimum-norm weights, intercept first, that minimise |Zw - y|² + wᵀ·penalty·w.

    A weight whose sign is +1 or -1 stays on that side of zero.
    """
    width = features.shape[1]
    centre, scale, *_ = moments(features)
    penalty = np.zeros((width, width)) if penalty is None else penalty
    signs = np.zeros(width) if signs is None else signs
    penalty_rows = _square_root(penalty / scale / scale[:, None])

    def solve(wanted: Floats) -> Floats:
        level = wanted.mean()
        # QR by blocks leaves a square problem with the same solution, and never forms ZᵀZ.
        reduced = np.column_stack([penalty_rows, np.zeros(len(penalty_rows))])
        for rows in row_blocks(len(features), max(2048, 4 * width)):
            block = np.column_stack([(features[rows] - centre) / scale, wanted[rows] - level])
            reduced = np.asarray(np.linalg.qr(np.vstack([reduced, block]), mode="r"))
        matrix, moment = reduced[:, :-1], reduced[:, -1]
        free = np.isfinite(scale)
        if signs.any():
            free &= _free_of_bounds(matrix.T @ matrix, matrix.T @ moment, signs)
        weights = np.zeros(width)
        weights[free] = np.linalg.lstsq(matrix[:, free], moment, rcond=_RANK_CUTOFF)[0]
        weights = within_signs(weights, signs) / scale
        return np.concatenate([[level - centre @ weights], weights])

    weights = solve(target)
    if len(features) * width <= _MOST_CELLS_TO_REFINE and not penalty.any() and not signs.any():
        precise = features[:].astype(np.longdouble)
        for _ in range(2):
            residual = target - (precise @ weights[1:] + weights[0])
            weights = weights + solve(residual.astype(np.float64))
    return weights


def within_signs(weights: Floats, signs: Floats) -> Floats:
    return np.where(weights * signs < 0, 0.0, weights)


def solve_within_signs(
    gram: Floats, moment: Floats, signs: Floats, near: Floats | None = None
) -> Floats:
    """Returns the weights that minimise ½wᵀGw - mᵀw, subject to the given signs.

    `near` is an optional starting point with those signs, which shortens the search.
    """
    free, weights = _free_of_bounds(gram, moment, signs, near), np.zeros(len(signs))
    weights[free] = np.linalg.solve(gram[np.ix_(free, free)], moment[free])
    return within_signs(weights, signs)


def _free_of_bounds(
    gram: Floats, moment: Floats, signs: Floats, near: Floats | None = None
) -> Mask:
    """Marks the weights that the signs do not hold at zero, by an active-set search."""
    gram = gram + np.diag(1e-10 * np.diag(gram) + 1e-12)
    free = np.ones(len(signs), bool) if near is None else (near != 0) | (signs == 0)
    weights = np.zeros(len(signs)) if near is None else near
    for _ in range(10 * len(signs)):
        trial = np.zeros(len(signs))
        trial[free] = np.linalg.solve(gram[np.ix_(free, free)], moment[free])
        crossing = np.flatnonzero(trial * signs < 0)
        if len(crossing):
            reach = weights[crossing] / (weights[crossing] - trial[crossing])
            weights = within_signs(weights + reach.min() * (trial - weights), signs)
            free[crossing[reach <= reach.min()]] = False
            continue
        weights = trial
        pull = np.where(free, 0.0, signs * (moment - gram @ weights))
        if pull.max() <= 1e-9 * np.abs(moment).max():
            break
        free[pull.argmax()] = True
    return free


def _square_root(penalty: Floats) -> Floats:
    """Returns the rows that add the penalty to the squared error, if their target is zero."""
    if not penalty.any():
        return penalty[:0]
    strengths, directions = np.linalg.eigh(penalty)
    return np.asarray(np.sqrt(np.maximum(strengths, 0))[:, None] * directions.T)
