"""Reads Excel workbooks. Each cell gives the value that it would give in a CSV of its sheet."""

import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time, timedelta
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import openpyxl
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from service.domain import limits
from service.domain.advice import Advice, Remark
from service.domain.errors import Invalid
from service.domain.text import listed, quoted
from service.files.cells import UNCALCULATED, is_blank, text_of
from service.files.excel_formats import as_shown
from service.files.headers import ROWS_SEARCHED, header_row
from service.files.non_data_rows import require_header
from service.files.sheet_xml import sheet_details
from service.files.table import Chunk, FileTable, check_cells, check_size, chunks_of, too_large

# openpyxl warns of what a save would lose, and of dates out of range, which become error cells.
warnings.filterwarnings("ignore", module="openpyxl")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    zip_errors = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
    xml_errors = (ParseError, LookupError, ValueError, TypeError, AttributeError, OverflowError)
    with path.open("rb") as file:
        try:
            _check_size(zipfile.ZipFile(file))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                yield book
        except (*zip_errors, *xml_errors):
            detail = "This is not a complete xlsx workbook. Save it again."
            raise Invalid("unreadable_file", detail) from None


def _check_size(archive: zipfile.ZipFile) -> None:
    """Counting tags is far quicker than parsing them."""
    unpacked = sum(part.file_size for part in archive.infolist())
    check_size(unpacked, limits.WORKBOOK_UNPACKED_BYTES, "The workbook, once unpacked,")
    for entry in archive.infolist():
        with archive.open(entry) as part:
            cells, tail = 0, b""
            for block in iter(partial(part.read, limits.MEGABYTE), b""):
                # A tag may lie across two blocks.
                cells, tail = cells + (tail + block).count(b"</c>"), block[-3:]
        if cells > limits.WORKBOOK_CELLS:
            raise too_large("A sheet", limits.WORKBOOK_CELLS, "cells")


def _rows(sheet: Any, rounded: dict[int, int]) -> Iterator[list[Any]]:
    """For each column whose format hides digits, `rounded` gets the last row where it does so."""
    # The size that a sheet states can be wrong, and would cut its rows off.
    sheet.reset_dimensions()
    width = visited = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        row = [cell.value for cell in cells]
        while row and row[-1] is None:
            row.pop()
        for at, value in enumerate(row):
            if type(value) in (int, float):
                row[at], is_rounded = as_shown(value, cells[at].number_format)
                if is_rounded:
                    rounded[at] = number
            elif isinstance(value, date | time | timedelta):
                row[at] = str(value).removesuffix(" 00:00:00" * isinstance(value, datetime))
            elif value is None:
                row[at] = ""
        # Cells that are formatted and empty take time too.
        width, visited = max(width, len(row)), visited + len(cells) + 1
        if width > limits.FILE_COLUMNS:
            raise too_large("A sheet", limits.FILE_COLUMNS, "columns")
        if max(bool(row) * number * width, visited / 2) > limits.WORKBOOK_CELLS:
            raise too_large(f"A sheet of {number:,} rows", limits.WORKBOOK_CELLS, "cells")
        yield row


def _pick_sheet(samples: dict[str, list[list[Any]]], expected: Collection[str]) -> tuple[str, int]:
    """Returns the name of the sheet that holds the records, and the index of its header row."""
    found = {name: header_row(rows, expected) for name, rows in samples.items()}
    best = max((score for _, score in found.values()), default=(0, 0))
    if not best[1]:
        raise Invalid("no_header", "No sheet has a header row that names its columns.")
    # A second sheet with most of the same columns holds records too, and must not be lost.
    by = 0 if best[0] else 1
    names = [name for name, (_, score) in found.items() if score[by] > 0.7 * best[by]]
    if len(names) > 1:
        raise Invalid(
            "ambiguous_sheet",
            f"The sheets {listed(map(quoted, names))} could each hold the records.",
            advice=[Advice("To choose one", "sheet", "NAME")],
        )
    return names[0], found[names[0]][0]


def _whole_sheet(path: Path, name: str, start: int, notes: list[Remark]) -> list[list[Any]]:
    rounded: dict[int, int] = {}
    with _opened(path) as book, zipfile.ZipFile(path) as archive:
        rows, details = list(_rows(book[name], rounded)), sheet_details(archive, name)
        width = max(map(len, rows))
        for row in filter(None, rows):
            row += [""] * (width - len(row))
        for number, column in (place for place in details.uncalculated if place[1] <= width):
            rows[number - 1] = rows[number - 1] or [""] * width
            rows[number - 1][column - 1] = UNCALCULATED
    for column, top, _, bottom in details.merged:
        if start + 1 < top <= len(rows) and column <= len(rows[top - 1]):
            _fill_down(rows, column - 1, range(top, min(bottom, len(rows))))
    hidden = (n for n in details.hidden_rows if start + 1 < n <= len(rows) and rows[n - 1])
    if found := listed((f"{number:,}" for number in hidden), 5):
        notes.append(f"These rows are hidden, and were read like the others: {found}.")
    if found := listed(
        quoted(rows[start][at]) for at, n in sorted(rounded.items()) if n > start + 1
    ):
        notes.append(f"A format rounds the numbers under {found}. They were read as shown.")
    return rows


def _fill_down(rows: list[list[Any]], at: int, below: range) -> None:
    """A cell that is merged over several rows is shown for each of them."""
    value = rows[below.start - 1][at]
    for row in filter(None, map(rows.__getitem__, below)):
        if is_blank(value) or not is_blank(row[at]):
            return
        row[at] = value


def read_workbook(path: Path, expected: Collection[str], sheet: str | None) -> FileTable:
    """Reads only the first rows. The whole sheet is read when the table's rows are needed."""
    with _opened(path) as book:
        visible = [x.title for x in book.worksheets if x.sheet_state == "visible"]
        if sheet and sheet not in book.sheetnames:
            raise Invalid("unknown_sheet", f"The sheets are {listed(map(quoted, visible))}.")
        sizes = {name: book[name].max_row for name in ([sheet] if sheet else visible)}
        samples = {name: list(islice(_rows(book[name], {}), ROWS_SEARCHED)) for name in sizes}
        is_1904 = book.epoch == CALENDAR_MAC_1904
    name, start = _pick_sheet(samples, expected)
    headers, notes = list(map(text_of, samples[name][start])), list[Remark]()
    require_header(headers, samples[name][start + 1 :], expected)
    whole = cache(partial(_whole_sheet, path, name, start, notes))

    def chunks() -> Iterator[Chunk]:
        rows = enumerate(whole()[start + 1 :], start + 2)
        return chunks_of(((n, row, check_cells(n, row)) for n, row in rows), len(headers))

    return FileTable("xlsx", headers, chunks, sizes[name] or 0, notes, has_day_numbers=not is_1904)
