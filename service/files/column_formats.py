"""Settle each column's decimal mark or date order, from evidence and never by a guess."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from service.domain.advice import (
    Advice,
    Option,
)
from service.domain.errors import Invalid
from service.domain.text import quoted
from service.files.dates import date_readings
from service.files.numbers import written
from service.files.table import FileTable


class Convention(NamedTuple):
    readings: Callable[[str], dict[str, str]]
    option: Option
    # The choice that a cell's own unit suggests, if any.
    likely: Callable[[str], str | None] = lambda cell: None


def decimal_mark(currency: str | None) -> Convention:
    return Convention(
        lambda cell: written(cell, currency).readings,
        "decimal",
        lambda cell: written(cell, currency).likely,
    )


DATE_ORDER = Convention(date_readings, "date_order")
_ENOUGH_VOTES = 100


class Conventions:
    """Asks the cells in hand first, then their whole column, then the file's other columns."""

    def __init__(
        self, table: FileTable, convention: Convention, columns: Sequence[int], stated: str | None
    ) -> None:
        self._table, self._convention, self._columns = table, convention, columns
        self._settled: dict[int, str | None] = dict.fromkeys(columns, stated)

    def settle(self, column: int, cells: Sequence[Any]) -> str | None:
        """None while the choice makes no difference to any cell."""
        if self._settled[column] is None:
            votes, doubtful = self._poll(cells)
            if doubtful and not votes:
                votes = self._survey[column] or self._unanimous(column, doubtful)
            self._settled[column] = votes.most_common(1)[0][0] if votes else None
        return self._settled[column]

    def _poll(self, cells: Iterable[Any]) -> tuple[Counter[str], str | None]:
        votes: Counter[str] = Counter()
        doubtful = None
        for cell in dict.fromkeys(
            cell for cell in cells if type(cell) is str and not cell.isdigit()
        ):
            readings = self._convention.readings(cell)
            if len(readings) == 1:
                votes.update(readings.keys())
                if votes.total() >= _ENOUGH_VOTES:
                    break
            elif len(set(readings.values())) == 2:
                doubtful = doubtful or cell
        return votes, doubtful

    @cached_property
    def _survey(self) -> dict[int, Counter[str]]:
        votes: dict[int, Counter[str]] = {column: Counter() for column in self._columns}
        for _, rows in self._table.chunks():
            for column in (column for column, found in votes.items() if not found):
                votes[column] = self._poll(row[column] for row in rows if column < len(row))[0]
        return votes

    def _unanimous(self, column: int, doubtful: str) -> Counter[str]:
        votes = sum(self._survey.values(), Counter[str]())
        if len(votes) == 1:
            return votes
        if likely := self._convention.likely(doubtful):
            return Counter([likely])
        option, header = self._convention.option, self._table.headers[column]
        values = {
            choice: value.removesuffix("T00:00:00Z").removesuffix(".0")
            for choice, value in self._convention.readings(doubtful).items()
        }
        advice = [Advice(f"To read it as {x}", option, choice) for choice, x in values.items()]
        detail = (
            f"Column {quoted(header)} holds {quoted(doubtful)}, which can be read in two ways, and "
            "the rest of the file does not settle it."
        )
        raise Invalid("ambiguous_format", detail, {header: [detail]}, advice)
