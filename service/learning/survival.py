"""Survival analysis for unseasoned loans: when defaults come, and how many are seen so far."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.learning.arrays import Floats, Mask

_TURNBULL_STEPS = 200


class DefaultCurve(NamedTuple):
    """The share of loans that have defaulted by each age."""

    ages: Floats
    shares: Floats

    def at(self, ages: Floats | float) -> Floats:
        return np.asarray(self.shares[np.searchsorted(self.ages, ages, side="right") - 1])


def kaplan_meier(
    ages: Floats, defaulted: Mask, is_upper_bound: Mask, good_weight: float = 1.0
) -> DefaultCurve:
    """Estimates the curve from each loan's age at default, or its last age as a good loan.

    If an age is only an upper bound, the default is spread over the earlier ages in proportion to
    the curve itself, until the two agree. That is Turnbull's estimate.
    """
    grid = np.union1d(ages, np.arange(ages.max(initial=0) + 1))
    places = np.searchsorted(grid, ages)
    exact, bounded, good = (
        np.bincount(places[rows], minlength=len(grid))
        for rows in (defaulted & ~is_upper_bound, defaulted & is_upper_bound, ~defaulted)
    )
    shares = grid + 1e-9
    for _ in range(_TURNBULL_STEPS if bounded.any() else 1):
        spread = _reverse_cumsum(bounded / np.maximum(shares, 1e-300))
        defaults = exact + np.diff(shares, prepend=0) * spread
        at_risk = _reverse_cumsum(defaults + good_weight * good)
        shares = 1 - np.cumprod(1 - defaults / np.maximum(at_risk, 1e-300))
    return DefaultCurve(grid, shares)


def _reverse_cumsum(counts: Floats) -> Floats:
    return counts[::-1].cumsum()[::-1]


@dataclass(frozen=True)
class Censoring:
    """A loan with the probability of default p shows a default with the probability exposure × p.

    A book that kept only one good loan in `good_weight` shows defaults at that many times the odds.
    """

    exposure: Floats
    good_weight: float = 1.0

    def __getitem__(self, rows: slice | Mask) -> "Censoring":
        return Censoring(self.exposure[rows], self.good_weight)

    def observed(self, scores: Floats) -> tuple[Floats, Floats]:
        """Maps the log-odds of repaying to the log-odds of no default so far, and their slope."""
        with np.errstate(divide="ignore"):
            so_far = np.logaddexp(scores, np.log1p(-self.exposure))
        return so_far - np.log(self.exposure * self.good_weight), np.exp(scores - so_far)


def observed(scores: Floats, censoring: Censoring | None) -> tuple[Floats, Floats | float]:
    return censoring.observed(scores) if censoring else (scores, 1.0)
