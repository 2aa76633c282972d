"""The table that every file format is read into: headers, and rows with their row numbers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from service.domain import limits
from service.domain.advice import Remark
from service.domain.errors import TooLarge
from service.domain.text import listed
from service.files.cells import is_blank
from service.files.headers import IDENTITY_COLUMN
from service.files.non_data_rows import holds_totals, holds_units, non_data_row, plain_first_cell

# A row's number, its cells, and its size in characters. A cell is text, or as the format typed it.
Row = tuple[int, list[Any], int]
Chunk = tuple[list[int], list[list[Any]]]

# A chunk must stay in the processor's cache while it is turned into columns and back.
_CHUNK_ROWS = 1_000
_CHUNK_CELLS = 12_000
_CHUNK_CHARACTERS = 4_000_000
_MOST_NAMED = 5

LONGEST_LINE = limits.ROW_CHARACTERS + len("\r\n")


def too_large(what: str, limit: int, unit: str) -> TooLarge:
    return TooLarge("too_large", f"{what} is over the limit of {limit:,} {unit}.")


def check_size(size: int, limit: int, what: str = "The file") -> None:
    if size > limit:
        raise too_large(what, limit // limits.MEGABYTE, "MB")


def check_row_length(number: int, length: int, last_line: str) -> None:
    """The line break that ends a row does not count."""
    if length - last_line[-2:].count("\n") - last_line[-2:].count("\r") > limits.ROW_CHARACTERS:
        raise too_large(f"Row {number}", limits.ROW_CHARACTERS, "characters")


def check_cells(number: int, cells: Iterable[Any]) -> int:
    lengths = [len(cell) for cell in cells if type(cell) is str]
    if (size := sum(lengths)) > limits.CELL_CHARACTERS and max(lengths) > limits.CELL_CHARACTERS:
        raise too_large(f"A cell in row {number}", limits.CELL_CHARACTERS, "characters")
    return size


@dataclass(frozen=True)
class FileTable:
    format: str
    headers: list[str]
    # Starts again from the first row under the header each time it is called.
    rows: Callable[[], Iterator[Row]]
    # This is used to show progress. In a text file it counts lines.
    last_row: int
    # Notes for the user on how the file was opened.
    notes: list[Remark] = field(default_factory=list)
    # False where spaces separate the cells, so that a short row's cells may have shifted.
    has_empty_cells: bool = True
    # False for a workbook that counts days from 1904, where a bare number can mean two dates.
    has_day_numbers: bool = True
    # Describes each non-data row that `chunks` left out, by row number.
    _skipped: dict[int, str] = field(default_factory=dict)

    @property
    def skipped(self) -> list[str]:
        rows = sorted(self._skipped.items())
        notes = [f"Left out row {n:,}, which holds {what}." for n, what in rows[:_MOST_NAMED]]
        if more := [f"{n:,}" for n, _ in rows[_MOST_NAMED:]]:
            notes.append(f"Left out more non-data rows: {listed(more)}.")
        return notes

    def chunks(self) -> Iterator[Chunk]:
        """Yields the records in batches of bounded size."""
        numbers: list[int] = []
        rows: list[list[Any]] = []
        most, size = min(_CHUNK_ROWS, _CHUNK_CELLS // max(len(self.headers), 1)), 0
        is_report = self.format in ("csv", "xlsx") and IDENTITY_COLUMN not in self.headers
        width = sum(map(bool, self.headers))
        for number, cells, characters in self._records(is_report, width):
            if len(rows) == most or size > _CHUNK_CHARACTERS:
                yield numbers, rows
                numbers, rows, size = [], [], 0
            numbers.append(number)
            rows.append(cells)
            size += characters
        while is_report and rows and holds_totals(rows[-1], width, is_last=True):
            rows.pop()
            self._skipped[numbers.pop()] = "totals"
        if rows:
            yield numbers, rows

    def _records(self, is_report: bool, width: int) -> Iterator[Row]:
        """Skips blank rows, repeated headers, and a report's non-data rows."""
        rows = self.rows()
        opening = list(islice((row for row in rows if not all(map(is_blank, row[1]))), 2))
        if is_report and len(opening) == 2 and holds_units(opening[0][1], opening[1][1]):
            self._skipped[opening.pop(0)[0]] = "units"
        start = next((at for at, header in enumerate(self.headers) if header), 0)
        is_plain = plain_first_cell().fullmatch
        for row in chain(opening, rows):
            number, cells, _ = row
            if cells == self.headers:
                continue
            # The first cell alone shows that nearly every row is a record.
            if cells and type(cells[0]) is str and is_plain(cells[0]):
                yield row
            elif all(map(is_blank, cells)):
                continue
            elif is_report and (what := non_data_row(cells, width, start)):
                self._skipped[number] = what
            else:
                yield row
