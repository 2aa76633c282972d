"""Array types, and the column arithmetic that every fit starts from."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]
# A matrix in memory, in single or double precision.
StoredMatrix = NDArray[np.floating[Any]]
_Precision = TypeVar("_Precision", bound=np.floating[Any])

# A column with a smaller range counts as constant, which keeps every weight finite.
_LEAST_SPREAD = 1e-100
_LEAST_ROWS_FOR_TWO_THREADS = 100_000
# The terms of this many rows fit in the processor's cache.
BLOCK_ROWS = 512


def floats(numbers: Sequence[float | None]) -> Floats:
    """Converts the numbers to an array, with NaN for None."""
    try:
        # This is four times as fast as NumPy's own conversion, but it fails on None.
        return np.frombuffer(bytearray(struct.Struct(f"{len(numbers)}d").pack(*numbers)))
    except struct.error:
        return np.array(numbers, float)


def row_blocks(rows: int, size: int = 2048) -> Iterator[slice]:
    """Yields slices that are short enough for a block's arrays to fit in the processor's cache."""
    return (slice(start, start + size) for start in range(0, rows, size))


def filled(
    out: NDArray[_Precision], block: Callable[[slice], StoredMatrix], size: int = BLOCK_ROWS
) -> NDArray[_Precision]:
    """Fills an array by blocks of rows. Two threads share the work on a long array."""
    blocks = list(row_blocks(len(out), size))

    def fill(part: list[slice]) -> None:
        for rows in part:
            out[rows] = block(rows)

    if len(out) < _LEAST_ROWS_FOR_TWO_THREADS:
        fill(blocks)
    else:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(fill, (blocks[: len(blocks) // 2], blocks[len(blocks) // 2 :])))
    return out


@dataclass(frozen=True)
class Computed:
    """A matrix whose rows are worked out each time they are read, so that it takes no memory."""

    shape: tuple[int, int]
    block: Callable[[slice], Floats]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Floats:
        return self.block(rows)

    def stored(self, precision: type[_Precision]) -> NDArray[_Precision]:
        return filled(np.empty(self.shape, precision), self.block)


Matrix = Floats | Computed


def blocks_of(matrix: Matrix) -> Iterator[Floats]:
    return (matrix[rows] for rows in row_blocks(len(matrix), BLOCK_ROWS))


def _spread(high: Floats, low: Floats) -> Floats:
    """Returns the range, or 0 where the range is only rounding error."""
    rounding = 1e-14 * np.maximum(np.abs(high), np.abs(low))
    return np.where(high - low > np.maximum(rounding, _LEAST_SPREAD), high - low, 0.0)


def varies(column: Floats) -> bool:
    return bool(_spread(column.max(), column.min()))


class Moments(NamedTuple):
    centre: Floats
    # The standard deviation, or infinity for a constant column.
    scale: Floats
    correlations: Floats
    # Zᵀy, where Z is the standardised columns and y is the target.
    target_products: Floats

    @property
    def distinct(self) -> Mask:
        """Marks the columns that are neither constant nor duplicates of an earlier column."""
        is_first = first_duplicates(self.correlations) == np.arange(len(self.scale))
        return np.asarray(np.isfinite(self.scale) & is_first)


def moments(columns: Matrix, target: Floats | None = None) -> Moments:
    rows, width = columns.shape
    total, high, low = np.zeros(width), np.full(width, -np.inf), np.full(width, np.inf)
    for block in blocks_of(columns):
        total += block.sum(axis=0)
        high, low = np.maximum(high, block.max(axis=0)), np.minimum(low, block.min(axis=0))
    centre, spread = total / rows, _spread(high, low)
    # Dividing by the range first keeps the squares of a tenth power from overflowing.
    divisor = np.where(spread > 0, spread, np.inf)
    wanted = np.zeros(rows) if target is None else target - target.mean()
    gram, moment = np.zeros((width, width)), np.zeros(width)
    for block, targets in zip(blocks_of(columns), blocks_of(wanted), strict=True):
        part = block - centre
        part /= divisor
        gram += part.T @ part
        moment += targets @ part
    deviations = np.where(spread > 0, np.sqrt(np.diag(gram) / rows), np.inf)
    correlations = gram / rows / deviations / deviations[:, None]
    return Moments(centre, divisor * deviations, correlations, moment / deviations)


def weighted_gram(columns: StoredMatrix, row_weights: Floats) -> Floats:
    gram = np.zeros((columns.shape[1],) * 2)
    root = np.sqrt(row_weights)[:, None]
    for block in row_blocks(len(columns)):
        part = columns[block] * root[block]
        gram += part.T @ part
    return gram


def first_duplicates(correlations: Floats) -> Ints:
    """Maps each column to the first column that equals it up to units and sign, often itself."""
    if not len(correlations):
        return np.zeros(0, np.intp)
    duplicates = np.abs(correlations) > 1 - 1e-11
    np.fill_diagonal(duplicates, True)
    return np.asarray(duplicates.argmax(axis=0))


def by_column(values: Floats, rows: Mask, columns: Sequence[int] | slice = slice(None)) -> Floats:
    """Copies part of a matrix in column-major order, so that a whole column is fast to read."""
    places = np.flatnonzero(rows)
    part = np.empty((len(places), values[:0, columns].shape[1]), order="F")
    return filled(part, lambda block: values[places[block]][:, columns])


def sigmoid(log_odds: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * log_odds))


def log_odds(probability: float) -> float:
    return math.log(max(probability, 1e-300) / max(1 - probability, 1e-300))


def probabilities_of(log_odds: Floats) -> Floats:
    """Like `sigmoid`, but exact for tiny probabilities. Decisions use this one."""
    return np.asarray(1 / (1 + np.exp(np.minimum(-log_odds, 700))))
