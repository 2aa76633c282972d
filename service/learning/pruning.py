"""Simplifies fitted curves: joins ramps of similar slope, and drops nearly flat ramps."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from service.learning.arrays import Floats
from service.learning.terms import Term


def prune(
    terms: Sequence[Term], weights: Floats, covariance: Floats, tolerance: float
) -> tuple[list[Term], Floats]:
    """Repeatedly makes the cheapest change, while it costs less χ² than `tolerance`.

    Each change is a linear constraint, so the other weights adjust to it by a rank-one update.
    Returns the remaining terms, and the matrix that maps their weights to the old terms' weights.
    """
    terms, weights, covariance = list(terms), weights.copy(), covariance.copy()
    alive = np.ones(len(terms), bool)
    is_ramp = np.array([term.kind == "ramp" for term in terms])
    joins_next = np.zeros(len(terms), bool)
    joins_next[:-1] = [
        left.kind == right.kind == "ramp" and left.field == right.field
        for left, right in pairwise(terms)
    ]
    following = np.where(joins_next, np.arange(len(terms)) + 1, -1)
    owner = np.arange(len(terms))
    while (ramps := np.flatnonzero(alive & is_ramp)).size:
        left = ramps[following[ramps] >= 0]
        right = following[left]
        own = np.diag(covariance)
        spread = np.concatenate([own[ramps], own[left] + own[right] - 2 * covariance[left, right]])
        gap = np.concatenate([weights[ramps], weights[left] - weights[right]])
        costs = gap**2 / np.maximum(spread, 1e-300)
        choice = int(costs.argmin())
        if costs[choice] > tolerance:
            break
        if choice < len(ramps):
            gone = ramps[choice]
            response = covariance[gone].copy()
            following[following == gone] = -1
        else:
            kept, gone = left[choice - len(ramps)], right[choice - len(ramps)]
            response = covariance[kept] - covariance[gone]
            terms[kept] = replace(terms[kept], high=terms[gone].high)
            following[kept] = following[gone]
            owner[owner == gone] = kept
        alive[gone] = False
        if spread[choice] > 0:
            weights -= response * (gap[choice] / spread[choice])
            covariance -= np.outer(response, response / spread[choice])
    survivors = np.flatnonzero(alive)
    return [terms[index] for index in survivors], (owner[:, None] == survivors).astype(float)
