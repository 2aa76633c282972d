"""Update rules for a classifier, and the pocket algorithm, which keeps the best weights seen.

Labels are ±1, and the first feature is always 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from service.learning.arrays import (
    Floats,
    Ints,
    StoredMatrix,
    filled,
    row_blocks,
    sigmoid,
    weighted_gram,
)
from service.learning.least_squares import solve_within_signs, within_signs
from service.learning.metrics import ranking
from service.learning.survival import Censoring, observed

# Each item is the weights and the scores that they give. The first is the seed.
Updates = Iterator[tuple[Floats, Floats]]

# The margin perceptron's rate halves over its first 20 updates. More than 60 gain nothing.
_MARGIN_RATE, _MARGIN_HALVING, _MARGIN_UPDATES = 4.0, 20, 60
_AUC_ALLOWANCE = 0.01
_MOST_ROWS_TO_RANK = 100_000


@dataclass(frozen=True)
class Run:
    """The weights and their in-sample error after each update. Row 0 is the seed."""

    weights: Floats
    errors: Floats
    # The row that the pocket holds after each update.
    pocketed: Ints


def run(updates: Updates, labels: Floats, iterations: int, keep_ranking: bool = False) -> Run:
    """Follows the updates until no point is misclassified or the iterations run out.

    The pocket takes the weights with the least error, and the newer weights in a tie. If declines
    are rare, weights that approve everyone have a low error, but their scores are noise.
    `keep_ranking` guards against that: it rejects weights that rank worse than the seed.
    """
    approved = labels > 0
    sample = slice(None, None, -(-len(labels) // _MOST_ROWS_TO_RANK))
    visited: list[Floats] = []
    errors: list[float] = []
    pocketed, best, least_auc = [], 0, 0.0
    for index, (weights, scores) in enumerate(islice(updates, iterations + 1)):
        visited.append(weights)
        errors.append(np.count_nonzero((scores > 0) != approved) / len(labels))
        if errors[index] <= errors[best]:
            auc = (keep_ranking and ranking(scores[sample], approved[sample])[0]) or 0.0
            least_auc = least_auc if index else auc - _AUC_ALLOWANCE
            best = index if auc >= least_auc else best
        pocketed.append(best)
        if errors[index] == 0:
            break
    return Run(np.array(visited), np.array(errors), np.array(pocketed))


def _times(features: StoredMatrix, vector: Floats) -> Floats:
    """Multiplies in the matrix's own precision, so that NumPy does not copy the whole matrix."""
    vector = vector.astype(features.dtype)
    return filled(np.empty(len(features)), lambda rows: features[rows] @ vector, 32_768)


def textbook_updates(
    features: StoredMatrix, labels: Floats, weights: Floats, signs: Floats, rng: np.random.Generator
) -> Updates:
    """w ← w + y·z, for one misclassified point at a time, drawn at random."""
    while True:
        scores = _times(features, weights)
        yield weights, scores
        point = rng.choice(np.flatnonzero(labels * scores <= 0))
        weights = within_signs(weights + labels[point] * features[point], signs)


def margin_updates(
    features: StoredMatrix,
    labels: Floats,
    weights: Floats,
    signs: Floats,
    penalty: Floats,
    gram: Floats,
) -> Updates:
    """w ← w + rate · (ZᵀZ + 4P)⁻¹ (Σ y·z − 2Pw), summed over the points with y·(w·z) < 1.

    This is a perceptron: a point on the wrong side of the margin pulls by y·z, and no other
    point counts. The matrix is that of the regression seed. It puts each step on the seed's own
    scale, and keeps correlated features from being counted twice. P is the curves' penalty,
    and `gram` is ZᵀZ.
    """
    metric = gram + 4 * penalty
    inverse = np.linalg.inv(metric)
    pulling, pull = np.zeros(len(labels)), np.zeros(len(weights))
    for update in range(1, _MARGIN_UPDATES + 2):
        scores = _times(features, weights)
        yield weights, scores
        before, pulling = pulling, labels * (labels * scores < 1)
        # The sum changes only by the points that crossed the margin, and those soon become few.
        crossed = np.flatnonzero(pulling != before)
        for block in row_blocks(len(crossed)):
            rows = crossed[block]
            pull += (pulling[rows] - before[rows]) @ features[rows]
        step = inverse @ (pull - 2 * penalty @ weights)
        moved = weights + _MARGIN_RATE / (1 + update / _MARGIN_HALVING) * step
        if (moved * signs < 0).any():
            # Setting the offending weights to zero would leave correlated ones where they were.
            moved = solve_within_signs(metric, metric @ moved, signs, weights)
        weights = moved


def logistic_updates(
    features: StoredMatrix,
    labels: Floats,
    weights: Floats,
    signs: Floats,
    penalty: Floats,
    censoring: Censoring | None = None,
) -> Updates:
    """Newton's method on the penalised logistic loss. This is logistic regression.

    Every point pulls, by the probability that the weights give to its wrong label. A step is
    halved until the loss falls, and the updates end when it no longer does.
    """

    def loss(weights: Floats, scores: Floats) -> float:
        seen, _ = observed(scores, censoring)
        return float(np.logaddexp(0, -labels * seen).sum() + weights @ penalty @ weights / 2)

    scores = _times(features, weights)
    current = loss(weights, scores)
    while True:
        yield weights, scores
        seen, slope = observed(scores, censoring)
        share = sigmoid(-labels * seen)
        curvature = weighted_gram(features, share * (1 - share) * slope**2 + 1e-9) + penalty
        pull = _times(features.T, share * labels * slope)
        moment = curvature @ weights + pull - penalty @ weights
        step = solve_within_signs(curvature, moment, signs) - weights
        for length in 0.5 ** np.arange(30):
            trial = within_signs(weights + length * step, signs)
            trial_scores = _times(features, trial)
            if (reached := loss(trial, trial_scores)) < current:
                break
        if current - reached < 1e-6 * current:
            return
        weights, scores, current = trial, trial_scores, reached
