"""Chooses how far to shrink each group of weights, from the training rows alone.

Each group has a zero-mean normal prior. Its variance is the one that makes the training labels
likeliest (MacKay's evidence updates), pulled toward the variance common to its kind of group.
"""

from typing import Literal, NamedTuple

import numpy as np

from service.learning.arrays import Floats, Ints, sigmoid, weighted_gram
from service.learning.survival import Censoring, observed

# How strongly a group's variance is pulled toward its kind's, as a number of weights.
_POOLING = 2.0
_FREE_VARIANCE = 1e4


class Target(NamedTuple):
    """What a model learns: amounts, or labels of ±1 if `is_binary`."""

    values: Floats
    is_binary: bool
    censoring: Censoring | None = None


class Group(NamedTuple):
    """The weights at `columns` are `basis` times coefficients that share one variance."""

    kind: Literal["free", "level", "trend", "bend", "jump"]
    columns: Ints
    basis: Floats


class Posterior(NamedTuple):
    """The fitted weights of the columns, without the intercept, in the target's own units."""

    weights: Floats
    covariance: Floats
    penalty: Floats
    # Scaled so that (Σ r·u)² / Σ w·u² is the χ² gain of adding a feature u.
    residuals: Floats
    row_weights: Floats


def shrink(centred: Floats, target: Target, groups: list[Group]) -> Posterior:
    """Fits by least squares. For a classifier, rows near the boundary are weighted most."""
    values, is_binary, censoring = target
    sizes = [group.basis.shape[1] for group in groups]
    member = np.repeat(np.arange(len(groups)), sizes)
    expand = np.zeros((centred.shape[1], len(member)))
    for index, group in enumerate(groups):
        expand[np.ix_(group.columns, member == index)] = group.basis
    kinds = np.array([group.kind for group in groups])
    unit = 1.0 if is_binary else float(values.std()) or 1.0
    wanted = (values + 1) / 2 if is_binary else (values - values.mean()) / unit
    variances = np.where(kinds == "free", _FREE_VARIANCE, 0.1 if is_binary else 0.01)
    noise = 1.0 if is_binary else 0.5
    predictor = np.full(len(wanted), np.log(censoring.good_weight) if censoring else 0.0)

    def residuals_and_weights(predictor: Floats) -> tuple[Floats, Floats]:
        if not is_binary:
            return wanted - predictor, np.ones(len(predictor))
        seen, slope = observed(predictor, censoring)
        fitted = sigmoid(seen)
        least = 1e-4 * censoring.exposure if censoring else 1e-4
        return (wanted - fitted) * slope, np.maximum(fitted * (1 - fitted) * slope**2, least)

    for updates in (0, 2, 2, 2, 2) if is_binary else (12,):
        residuals, row_weights = residuals_and_weights(predictor)
        working = predictor + residuals / row_weights
        total = row_weights.sum()
        means, level = row_weights @ centred / total, row_weights @ working / total
        gram = weighted_gram(centred, row_weights) - total * np.outer(means, means)
        gram = expand.T @ gram @ expand
        moment = (row_weights * (working - level)) @ centred @ expand
        for remaining in range(updates, -1, -1):
            covariance = np.linalg.inv(gram / noise + np.diag(1 / variances[member]))
            weights = covariance @ moment / noise
            if not remaining:
                break
            used = np.bincount(member, np.clip(1 - np.diag(covariance) / variances[member], 0, 1))
            squares = np.bincount(member, weights**2).astype(float)
            variances = _new_variances(variances, kinds, used.astype(float), squares)
            if not is_binary:
                left = wanted @ wanted - 2 * weights @ moment + weights @ gram @ weights
                noise = max(left / max(len(wanted) - 1 - used.sum(), 1), 1e-7)
        weights = expand @ weights
        predictor = centred @ weights + level - means @ weights

    penalty = np.linalg.inv((expand * variances[member]) @ expand.T) * noise
    for group in groups:
        if group.kind == "free":
            penalty[group.columns, group.columns] = 0
    return Posterior(
        weights * unit,
        expand @ covariance @ expand.T * unit**2,
        penalty,
        residuals_and_weights(predictor)[0] / noise,
        row_weights / noise,
    )


def _new_variances(variances: Floats, kinds: np.ndarray, used: Floats, squares: Floats) -> Floats:
    updated = variances.copy()
    for kind in set(kinds) - {"free"}:
        alike = kinds == kind
        common = squares[alike].sum() / (used[alike].sum() + 1e-12)
        updated[alike] = (squares[alike] + _POOLING * common) / (used[alike] + _POOLING)
    return np.asarray(np.clip(updated, 1e-9, _FREE_VARIANCE))
