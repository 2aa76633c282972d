"""Groups a file's bad cells by column and cause, so that thousands make a short message."""

from array import array
from bisect import insort
from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import groupby, repeat
from operator import attrgetter

from service.domain.advice import Advice, Remark, advice_in, facts_in
from service.domain.book.imports import BadCells, CellExample
from service.domain.errors import Invalid
from service.domain.text import quoted

_EXAMPLES = 3
_MOST_GROUPS = 20


class CellErrors:
    def __init__(self) -> None:
        self.bad_rows = 0
        self.advice: list[Advice] = []
        # The keys of both are a column and a cause.
        self._rows: dict[tuple[str, str], array[int]] = {}
        self._examples: dict[tuple[str, str], list[CellExample]] = {}

    def add(self, row: int, column: str, value: object, cause: str) -> None:
        self._rows.setdefault((column, cause), array("I")).append(row)
        # The first rows are the examples, in whatever order the rows are checked.
        examples = self._examples.setdefault((column, cause), [])
        if len(examples) < _EXAMPLES or row < examples[-1].row:
            shown = value[:60] if isinstance(value, str) else quoted(value)
            insort(examples, CellExample(row, shown), key=attrgetter("row"))
            del examples[_EXAMPLES:]

    def reject(self, row: int, column: str, value: object, cause: str) -> None:
        """Rejects a row whose cells were readable, for this one cause."""
        self.add(row, column, value, cause)
        self.bad_rows += 1

    def advise(self, advice: Sequence[Advice]) -> None:
        self.advice += [x for x in advice if x not in self.advice]

    def by_column(self) -> dict[str, list[BadCells]]:
        columns: dict[str, list[BadCells]] = {}
        for (column, cause), rows in list(self._rows.items())[:_MOST_GROUPS]:
            group = BadCells(cause, len(rows), tuple(self._examples[column, cause]))
            columns.setdefault(column, []).append(group)
        return columns

    @property
    def has_unnamed_rows(self) -> bool:
        """Whether `by_column` leaves out some of the bad rows."""
        return len(self._rows) > _MOST_GROUPS or any(
            len(x) > _EXAMPLES for x in self._rows.values()
        )

    def by_row(self) -> Iterator[tuple[int, str]]:
        """Yields every bad row in the file's order, with all its causes."""
        groups = (zip(sorted(rows), repeat(": ".join(key))) for key, rows in self._rows.items())
        for row, found in groupby(merge(*groups), lambda pair: pair[0]):
            yield row, " ".join(cause for _, cause in found)

    def refusal(self, outcome: str, remarks: Sequence[Remark]) -> Invalid:
        lines = describe(self.by_column())
        if len(self._rows) > _MOST_GROUPS:
            lines.append(f"There are {len(self._rows) - _MOST_GROUPS} more kinds of error.")
        count = "1 row is" if self.bad_rows == 1 else f"{self.bad_rows:,} rows are"
        detail = "\n".join([f"{count} invalid. {outcome}", *lines, *facts_in(remarks)])
        return Invalid("invalid_rows", detail, self.by_column(), advice_in(remarks))


def describe(by_column: dict[str, list[BadCells]]) -> list[str]:
    lines = []
    for column, groups in by_column.items():
        for group in groups:
            where = ", ".join(f"row {x.row} has {quoted(x.value)}" for x in group.examples)
            more = group.count - len(group.examples)
            lines.append(f"{column}: {group.cause} ({where}{f', and {more:,} more' * (more > 0)})")
    return lines
