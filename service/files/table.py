"""The table that every file format is read into: headers, and chunks of rows held by column."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np

from service.domain import limits
from service.domain.advice import Remark
from service.domain.errors import TooLarge
from service.domain.text import listed
from service.files.arrow import pc
from service.files.cells import is_blank
from service.files.columns import Cells, cells_of, matches, texts_of, values_of
from service.files.headers import IDENTITY_COLUMN
from service.files.non_data_rows import holds_totals, holds_units, non_data_row, total_label
from service.learning.arrays import Ints, Mask

# A row's number, its cells, and its size in characters. A cell is text, or as the format typed it.
Row = tuple[int, list[Any], int]

_CHUNK_ROWS = 16_000
_CHUNK_CELLS = 400_000
CHUNK_CHARACTERS = 4_000_000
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
class Chunk:
    """Some rows of a table. There is a column for each header, and more if a row is longer."""

    numbers: Ints
    columns: list[Cells]
    # How many cells each row has. A short row's other cells are empty.
    sizes: Ints

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, indexes: Ints) -> "Chunk":
        columns = [cells.take(indexes) for cells in self.columns]
        return Chunk(self.numbers[indexes], columns, self.sizes[indexes])

    def where(self, keep: Mask) -> "Chunk":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def rows(self) -> Iterator[list[Any]]:
        by_row = zip(*map(values_of, self.columns), strict=True)
        return (list(row[:size]) for row, size in zip(by_row, self.sizes, strict=False))

    def row(self, index: int) -> list[Any]:
        return next(self.take(np.array([index])).rows())


def chunk_rows(width: int) -> int:
    return min(_CHUNK_ROWS, _CHUNK_CELLS // max(width, 1))


def chunks_of(rows: Iterable[Row], width: int) -> Iterator[Chunk]:
    """Turns rows into columns, for a parser that gives rows."""
    batch: list[Row] = []
    most, size = chunk_rows(width), 0
    for row in rows:
        batch.append(row)
        if len(batch) == most or (size := size + row[2]) > CHUNK_CHARACTERS:
            yield _chunk(batch, width)
            batch, size = [], 0
    if batch:
        yield _chunk(batch, width)


def _chunk(rows: list[Row], width: int) -> Chunk:
    numbers, cells, _ = zip(*rows, strict=True)
    for row in cells:
        while len(row) > width and is_blank(row[-1]):
            row.pop()
    columns = list(zip_longest(*cells, fillvalue=""))
    columns += [("",) * len(cells)] * (width - len(columns))
    return Chunk(np.array(numbers), [*map(cells_of, columns)], np.array([*map(len, cells)]))


def read_ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Arrow releases the GIL, so a thread can read the next chunk while this one is checked."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = thread.submit(next, chunks, None)
            yield chunk


@dataclass(frozen=True)
class FileTable:
    format: str
    headers: list[str]
    # Every row under the header, from the first row again each time it is called.
    all_chunks: Callable[[], Iterator[Chunk]]
    # This is used to show progress. In a text file it counts lines.
    last_row: int
    # Notes for the user on how the file was opened.
    notes: list[Remark] = field(default_factory=list)
    # False where spaces separate the cells, so that a short row's cells may have shifted.
    has_empty_cells: bool = True
    # False for a workbook that counts days from 1904, where a bare number can mean two dates.
    has_day_numbers: bool = True
    # The Arrow type of each column, if the format has types.
    types: list[Any] = field(default_factory=list)
    # The indexes of the columns that hold lists or records. Their cells are not read.
    nested: list[int] = field(default_factory=list)
    # True if a text such as NA or '=1 stands for itself, as in Creditline's own Parquet files.
    is_verbatim: bool = False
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
        """Skips blank rows, repeated headers, and a report's non-data rows."""
        is_report = self.format in ("csv", "xlsx") and IDENTITY_COLUMN not in self.headers
        width, held = sum(map(bool, self.headers)), None
        for chunk in self.all_chunks():
            if chunk := self._records(chunk, is_report, width, is_first=held is None):
                if held:
                    yield held
                held = chunk
        end = len(held or ())
        while is_report and held and end and holds_totals(held.row(end - 1), width, is_last=True):
            end -= 1
            self._skipped[int(held.numbers[end])] = "totals"
        if held and end:
            yield held.where(np.arange(len(held)) < end)

    def _records(self, chunk: Chunk, is_report: bool, width: int, is_first: bool) -> Chunk:
        start = next((at for at, header in enumerate(self.headers) if header), 0)
        doubtful, is_filled = self._doubtful(chunk, width), np.full(len(chunk), bool(chunk.columns))
        keep = is_filled.copy()
        for index, cells in zip(doubtful, chunk.take(doubtful).rows(), strict=False):
            is_filled[index] = not all(map(is_blank, cells))
            keep[index] = is_filled[index] and cells != self.headers
            if keep[index] and is_report and (what := non_data_row(cells, width, start)):
                keep[index], self._skipped[int(chunk.numbers[index])] = False, what
        if is_report and is_first:
            opening = np.flatnonzero(is_filled)[:2]
            if len(opening) == 2 and holds_units(*map(chunk.row, opening)):
                keep[opening[0]], self._skipped[int(chunk.numbers[opening[0]])] = False, "units"
        return chunk.where(keep)

    def _doubtful(self, chunk: Chunk, width: int) -> Ints:
        """Returns the rows that may not be records.

        A row is a record if two cells have a letter or a digit before any looks like Total or like
        its header. So the first two columns usually settle every row.
        """
        unsettled, filled = np.arange(len(chunk)), np.zeros(len(chunk), int)
        is_doubtful = np.zeros(len(chunk), bool)
        for header, cells in zip(self.headers, chunk.columns, strict=False):
            texts = texts_of(cells if len(unsettled) == len(chunk) else cells.take(unsettled))
            is_header = np.array(pc.equal(texts, header).fill_null(False)) & bool(header)
            is_doubtful[unsettled] |= is_header | matches(texts, total_label())
            filled[unsettled] += matches(texts, "[0-9A-Za-z]")
            if not len(unsettled := unsettled[filled[unsettled] < min(2, max(width, 1))]):
                break
        is_doubtful[unsettled] = True
        return np.flatnonzero(is_doubtful)
