"""Applicants that were sent by column, as tensors and files are."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.domain.structs import Json


def as_list(values: NDArray[Any]) -> list[Any]:
    """Among floats, a whole number becomes an int, and NaN becomes None."""
    if values.dtype != object:
        numbers, values = values, values.astype(object)
        is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2**63)
        values[is_whole], values[np.isnan(numbers)] = numbers[is_whole].astype(np.int64), None
    return list(values.tolist())


class Columns(Sequence[Json]):
    """Acts as a list of applicants, but builds their dicts only when they are needed."""

    def __init__(self, by_name: Mapping[str, Sequence[Any] | NDArray[Any]]) -> None:
        """There must be at least one column, and all columns must have the same length."""
        self.by_name = by_name

    def __len__(self) -> int:
        return len(next(iter(self.by_name.values())))

    def column(self, name: str) -> Sequence[Any]:
        values = self.by_name.get(name)
        return as_list(values) if isinstance(values, np.ndarray) else values or [None] * len(self)

    @cached_property
    def _rows(self) -> list[Json]:
        rows = zip(*map(self.column, self.by_name), strict=True)
        return [dict(zip(self.by_name, row, strict=True)) for row in rows]

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def __iter__(self) -> Iterator[Json]:
        return iter(self._rows)
