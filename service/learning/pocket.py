"""The perceptron, and the pocket over it. Labels are ±1 and the first feature is 1."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from service.learning.arrays import Floats, Ints, sigmoid, weighted_gram
from service.learning.least_squares import free_of_bounds, within_signs

# Weights and the scores that they give, starting with the seed's.
Updates = Iterator[tuple[Floats, Floats]]


@dataclass(frozen=True)
class Run:
    """The weights and their in-sample error after each update. Row 0 is the seed."""

    weights: Floats
    errors: Floats

    @property
    def pocketed(self) -> Ints:
        """Which row the pocket holds after each update. A tie goes to the newer."""
        is_best = self.errors == np.minimum.accumulate(self.errors)
        return np.maximum.accumulate(np.where(is_best, np.arange(len(self.errors)), 0))


def run(updates: Updates, labels: Floats, iterations: int) -> Run:
    """Follow the updates until no point is misclassified or the iterations are spent."""
    approved = labels > 0
    visited, errors = [], []
    for weights, scores in islice(updates, iterations + 1):
        visited.append(weights)
        errors.append(np.count_nonzero((scores > 0) != approved) / len(labels))
        if errors[-1] == 0:
            break
    return Run(np.array(visited), np.array(errors))


def textbook_updates(
    features: Floats, labels: Floats, weights: Floats, signs: Floats, rng: np.random.Generator
) -> Updates:
    """w ← w + y·z, for one misclassified point at a time, drawn at random."""
    while True:
        scores = features @ weights
        yield weights, scores
        point = rng.choice(np.flatnonzero(labels * scores <= 0))
        weights = within_signs(weights + labels[point] * features[point], signs)


def tuned_updates(
    features: Floats, labels: Floats, weights: Floats, signs: Floats, penalty: Floats
) -> Updates:
    """w ← w + H⁻¹(Σ m·y·z - penalty·w): the perceptron's update, from all points at once.

    The share m is 1 for a point far on the wrong side and fades to 0 beyond the margin. H
    whitens the coordinates, using the points near the boundary. The steps descend the logistic
    loss, so halving one until that loss falls keeps it from throwing the seed away.
    """

    def loss(weights: Floats, scores: Floats) -> float:
        return float(np.logaddexp(0, -labels * scores).sum() + weights @ penalty @ weights / 2)

    scores = features @ weights
    current = loss(weights, scores)
    while True:
        yield weights, scores
        share = sigmoid(-labels * scores)
        whitening = weighted_gram(features, share * (1 - share) + 1e-9) + penalty
        moment = whitening @ weights + (share * labels) @ features - penalty @ weights
        free = free_of_bounds(whitening, moment, signs)
        goal = np.zeros(len(weights))
        goal[free] = np.linalg.solve(whitening[np.ix_(free, free)], moment[free])
        step = within_signs(goal, signs) - weights
        for length in 0.5 ** np.arange(30):
            trial = within_signs(weights + length * step, signs)
            trial_scores = features @ trial
            if (reached := loss(trial, trial_scores)) < current:
                break
        if current - reached < 1e-6 * current:
            return
        weights, scores, current = trial, trial_scores, reached
