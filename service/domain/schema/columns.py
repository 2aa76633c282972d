"""Applicants that were sent by column, as tensors are."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from service.domain.structs import Json


class Columns(Sequence[Json]):
    """Acts as a list of applicants, but builds their dicts only when they are needed."""

    def __init__(self, by_name: Mapping[str, Sequence[Any]]) -> None:
        """There must be at least one column, and all columns must have the same length."""
        self.by_name = by_name

    def __len__(self) -> int:
        return len(next(iter(self.by_name.values())))

    def column(self, name: str) -> Sequence[Any]:
        return self.by_name.get(name) or [None] * len(self)

    @cached_property
    def _rows(self) -> list[Json]:
        rows = zip(*self.by_name.values(), strict=True)
        return [dict(zip(self.by_name, row, strict=True)) for row in rows]

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def __iter__(self) -> Iterator[Json]:
        return iter(self._rows)
