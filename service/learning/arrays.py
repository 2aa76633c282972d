"""Array types, and the column arithmetic that every fit starts from."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]

# Below this spread a column counts as constant, which keeps every weight finite.
_LEAST_SPREAD = 1e-100


def row_blocks(rows: int, size: int = 2048) -> Iterator[slice]:
    """Slices short enough for a block's temporaries to stay in the processor's cache."""
    return (slice(start, start + size) for start in range(0, rows, size))


def _spread(columns: Floats) -> Floats:
    """Each column's range, or 0 where that is only rounding."""
    high, low = columns.max(axis=0), columns.min(axis=0)
    rounding = 1e-14 * np.maximum(np.abs(high), np.abs(low))
    return np.where(high - low > np.maximum(rounding, _LEAST_SPREAD), high - low, 0.0)


def varies(columns: Floats) -> Mask:
    return _spread(columns) > 0


def centre_and_scale(columns: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation. A constant column's scale is infinite."""
    centre = columns.mean(axis=0)
    # Dividing by the range first keeps the squares of a tenth power from overflowing.
    spread = _spread(columns)
    divisor = np.where(spread > 0, spread, np.inf)
    squares = np.zeros(columns.shape[1])
    for block in row_blocks(len(columns)):
        part = (columns[block] - centre) / divisor
        squares += np.einsum("ij,ij->j", part, part)
    return centre, np.where(spread > 0, spread * np.sqrt(squares / len(columns)), np.inf)


def weighted_gram(columns: Floats, row_weights: Floats) -> Floats:
    gram = np.zeros((columns.shape[1],) * 2)
    root = np.sqrt(row_weights)[:, None]
    for block in row_blocks(len(columns)):
        part = columns[block] * root[block]
        gram += part.T @ part
    return gram


def first_twins(standardised: Floats) -> Ints:
    """For each column, the first one that equals it up to units and sign: usually itself."""
    if not standardised.shape[1]:
        return np.zeros(0, np.intp)
    twins = np.abs(standardised.T @ standardised) > len(standardised) * (1 - 1e-11)
    np.fill_diagonal(twins, True)
    return np.asarray(twins.argmax(axis=0))


def sigmoid(signal: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * signal))
