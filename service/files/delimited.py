"""Streams the rows of a CSV file, or of a text file with another separator."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from service.domain import limits
from service.domain.errors import Invalid
from service.files.headers import ROWS_SEARCHED, header_row
from service.files.non_data_rows import no_header, require_header
from service.files.table import FileTable, Row, check_row_length, too_large
from service.files.text import TextFile

csv.field_size_limit(limits.CELL_CHARACTERS)


def _rows(file: TextFile, separator: str) -> Iterator[Row]:
    number, size, is_at_end = 0, 0, False

    def lines() -> Iterator[str]:
        nonlocal size, is_at_end
        for line in file.lines():
            size += len(line)
            if size > limits.ROW_CHARACTERS:
                check_row_length(number + 1, size, line)
            # DOS programs end a file with this character.
            yield "" if line == "\x1a" else line
        is_at_end = True

    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
            number += 1
            if is_at_end:
                raise Invalid("unclosed_quote", f"Row {number} opens a quote that is never closed.")
            if len(cells) > limits.FILE_COLUMNS:
                raise too_large(f"Row {number}", limits.FILE_COLUMNS, "columns")
            yield number, cells, size
            size = 0
    except csv.Error:
        what = f"A cell in row {number + 1}, perhaps after a quote that is never closed,"
        raise too_large(what, limits.CELL_CHARACTERS, "characters") from None


def _sample_rows(lines: list[str], separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    # This only samples the file, so the rows before an error are enough.
    with suppress(csv.Error):
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            rows.append(cells[: limits.FILE_COLUMNS + 1])
    return rows


def _spaced_header(
    lines: list[str], expected: Collection[str], to_beat: tuple[int, int]
) -> tuple[int, tuple[int, int]] | None:
    """Tries spaces as the separator. Titles have spaces too, so most rows must fill the header."""
    rows = _sample_rows([line.strip() for line in lines], " ")
    start, score = header_row(rows, expected)
    if score <= to_beat or re.search(r"[,;\t|]", "".join(rows[start])):
        return None
    filled = [len(row) >= len(rows[start]) for row in rows[start + 1 :] if row]
    return (start, score) if 2 * sum(filled) > len(filled) else None


def read_delimited(file: TextFile, expected: Collection[str]) -> FileTable:
    lines = list(islice(file.lines(), ROWS_SEARCHED))
    stated = re.match(r'"?sep=([^\r\n"])', lines[0], re.IGNORECASE) if lines else None
    if stated:
        lines[0] = "\n"
    samples = {mark: _sample_rows(lines, mark) for mark in (stated[1] if stated else ",;\t|")}
    found = {mark: header_row(rows, expected) for mark, rows in samples.items()}
    separator = max(found, key=lambda mark: found[mark][1])
    start, score = found[separator]
    if not stated and (spaced := _spaced_header(lines, expected, score)):
        separator, (start, score) = " ", spaced

    def rows(skip: int = start + 1) -> Iterator[Row]:
        return islice(_rows(file, separator), skip, None)

    header = next(rows(start), None)
    if not score[1] or not header:
        raise no_header()
    headers, last_row = [cell.strip() for cell in header[1]], file.count_lines()
    require_header(headers, _sample_rows(lines, separator)[start + 1 :], expected)
    return FileTable("csv", headers, rows, last_row, has_empty_cells=separator != " ")
