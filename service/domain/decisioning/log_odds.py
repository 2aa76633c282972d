"""Converts between probabilities and log-odds, without overflow at either end."""

import math

import numpy as np

from service.learning.arrays import Floats


def log_odds(probability: float) -> float:
    return math.log(max(probability, 1e-300) / max(1 - probability, 1e-300))


def probabilities_of(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(np.minimum(-log_odds, 700))))
