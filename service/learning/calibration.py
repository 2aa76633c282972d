"""Platt scaling, which turns a score into the probability sigmoid(slope · score + offset)."""

import numpy as np

from service.learning.arrays import Floats, Mask, sigmoid

_LEAST_SLOPE = 1e-6


def calibrate(scores: Floats, approved: Mask) -> tuple[float, float]:
    """Returns the slope, which is always positive, and the offset."""
    yes, no = int(approved.sum()), int((~approved).sum())
    # Targets just short of 0 and 1 keep the slope finite on a separable book.
    target = np.where(approved, (yes + 1) / (yes + 2), 1 / (no + 2))
    spread = float(scores.std()) if scores.std() > 1e-9 else 1.0
    design = np.column_stack([(scores - scores.mean()) / spread, np.ones(len(scores))])

    def loss(line: Floats) -> float:
        log_odds = design @ line
        return float((np.logaddexp(0, log_odds) - target * log_odds).sum())

    flat = np.array([_LEAST_SLOPE, np.log((yes + 1) / (no + 1))])
    line, current = flat, loss(flat)
    for _ in range(50):
        fitted = sigmoid(design @ line)
        curvature = (design.T * (fitted * (1 - fitted))) @ design + 1e-9 * np.eye(2)
        step = np.linalg.solve(curvature, (target - fitted) @ design)
        while (reached := loss(line + step)) > current and np.abs(step).max() > 1e-9:
            step /= 2
        line, gain, current = line + step, current - reached, reached
        if gain < 1e-9 * current:
            break
    slope, offset = line if line[0] > _LEAST_SLOPE else flat
    return float(slope / spread), float(offset - slope * scores.mean() / spread)
