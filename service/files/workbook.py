"""Excel workbooks."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from service.domain import limits
from service.domain.checks import listed, shown
from service.domain.errors import Invalid
from service.files.cells import is_blank
from service.files.headers import ROWS_SEARCHED, header_row
from service.files.sheet_flaws import Flaws, column_number, flaws_of
from service.files.strays import require_header
from service.files.table import Row, Table, check_cells, check_size, too_large

_FILLED_CELL = re.compile(rb"""[<:]c\s[^<>]*?\br=["']([A-Za-z]{1,4})(\d{1,10})["'][^<>]*(?<!/)>""")

# A cell need not say where it is. It then follows the one before it.
_UNPLACED_CELL = re.compile(rb"<(?:\w+:)?c(?:\s(?![^<>]*\br=)[^<>]*)?>")
_ROW_START = re.compile(rb"""<(?:\w+:)?row\b(?:[^<>]*?\br=["'](\d{1,10}))?""")


class _UnplacedCells:
    """How far down and across they reach."""

    def __init__(self) -> None:
        self.rows = self.columns = self._row = self._in_row = 0

    def add(self, text: bytes) -> None:
        if not _UNPLACED_CELL.search(text):
            return
        first, *rest = _ROW_START.split(text)
        self._count(first)
        for number, content in zip(rest[::2], rest[1::2], strict=True):
            self._row, self._in_row = int(number or self._row + 1), 0
            self._count(content)

    def _count(self, content: bytes) -> None:
        if count := len(_UNPLACED_CELL.findall(content)):
            self._in_row += count
            self.rows, self.columns = max(self.rows, self._row), max(self.columns, self._in_row)


def _check_extent(part: IO[bytes]) -> None:
    """The parser allocates a sheet's whole rectangle, so one far cell could exhaust memory."""
    rows, columns, tail = 0, 0, b""
    unplaced = _UnplacedCells()
    for block in iter(partial(part.read, 1 << 20), b""):
        whole, _, begun = (tail + block).rpartition(b">")
        cells, tail = _FILLED_CELL.findall(whole := whole + b">"), begun[-1000:]
        unplaced.add(whole)
        columns = max(columns, unplaced.columns)
        rows = max([rows, unplaced.rows, *map(int, {row for _, row in cells})])
        for letters in {letters for letters, _ in cells}:
            columns = max(columns, column_number(letters.decode()))
        if columns > limits.FILE_COLUMNS:
            raise too_large("A sheet", limits.FILE_COLUMNS, "columns")
        if rows * columns > limits.WORKBOOK_CELLS:
            raise too_large(f"A sheet of {rows:,} rows", limits.WORKBOOK_CELLS, "cells")


def _sheets(path: Path, wanted: str | None) -> dict[str, list[list[Any]]]:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(part.file_size for part in archive.infolist())
        check_size(unpacked, limits.WORKBOOK_UNPACKED_BYTES, "The workbook, once unpacked,")
        archive.getinfo("xl/workbook.xml")
        # Reading each part to its end also proves that its stated size is true.
        for entry in archive.infolist():
            with archive.open(entry) as part:
                _check_extent(part)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if wanted and wanted not in book.sheet_names:
            raise Invalid("unknown_sheet", f"The sheets are {listed(map(shown, names))}.")
        return {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in ([wanted] if wanted else names)
        }


@contextmanager
def _damage_reported() -> Iterator[None]:
    of_archive = (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError)
    try:
        yield
    except (*of_archive, CalamineError, ParseError, ValueError, StopIteration):
        raise Invalid("unreadable_file", "This is no whole xlsx workbook. Save it again.") from None


def _mark_flaws(cells: list[list[Any]], flaws: Flaws, width: int) -> None:
    """The parser gives a flawed cell as empty, and leaves it out at the sheet's edge."""
    if (last := max(flaws.cells, default=0)) * width > limits.WORKBOOK_CELLS:
        raise too_large(f"A sheet of {last:,} rows", limits.WORKBOOK_CELLS, "cells")
    cells += [[""] * width for _ in range(last - len(cells))]
    for number, marks in flaws.cells.items():
        for column, text in marks.items():
            if 0 < column <= width and number > 0:
                cells[number - 1][column - 1] = text


def read_workbook(path: Path, expected: Collection[str], sheet: str | None) -> Table:
    with _damage_reported():
        sheets = _sheets(path, sheet)
    found = {name: header_row(rows[:ROWS_SEARCHED], expected) for name, rows in sheets.items()}
    best = max((score for _, score in found.values()), default=(0, 0))
    if not best[1]:
        raise Invalid("no_header", "No sheet has a header row that names its columns.")
    # A second sheet with most of the same columns holds records too, and must not be lost.
    by = 0 if best[0] else 1
    names = [name for name, (_, score) in found.items() if score[by] > 0.7 * best[by]]
    if len(names) > 1:
        raise Invalid(
            "ambiguous_sheet",
            f"The sheets {listed(map(shown, names))} could each hold the records. "
            "Choose one with --sheet (over HTTP, sheet=).",
        )
    cells, (start, _) = sheets[names[0]], found[names[0]]
    headers = [str(cell).strip() for cell in cells[start]]
    require_header(headers, cells[start + 1 : ROWS_SEARCHED], expected)
    with _damage_reported(), zipfile.ZipFile(path) as archive:
        flaws = flaws_of(archive, names[0])
    _mark_flaws(cells, flaws, len(headers))
    hidden = [
        f"{number:,}"
        for number in flaws.hidden_rows
        if start + 1 < number <= len(cells) and not all(map(is_blank, cells[number - 1]))
    ]
    note = f"These rows are hidden, and were read like the others: {listed(hidden, 5)}."

    def rows() -> Iterator[Row]:
        for number, row in enumerate(cells[start + 1 :], start + 2):
            yield number, row, check_cells(number, row)

    return Table("xlsx", headers, rows, len(cells), [note] * bool(hidden))
