"""Splits a CSV file, or a text file with another separator, into columns.

Arrow splits a block of lines at a time. Arrow cannot take rows of different sizes, or spaces before
a cell, so Python's `csv` splits such a block into the same columns.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np

from service.domain import limits
from service.domain.errors import Invalid
from service.files.arrow import arrow_csv, pa, pc
from service.files.headers import ROWS_SEARCHED, header_row
from service.files.non_data_rows import no_header, require_header
from service.files.table import (
    LONGEST_LINE,
    Chunk,
    FileTable,
    Row,
    check_row_length,
    chunk_rows,
    chunks_of,
    read_ahead,
    too_large,
)
from service.files.text import TextFile, lines_of

csv.field_size_limit(limits.CELL_CHARACTERS)

_USUAL_CELL_CHARACTERS = 8
# DOS programs end a file with this character.
_END_OF_FILE = "\x1a"


def _rows(
    lines: Iterator[str], separator: str, number: int = 0, characters: float = np.inf
) -> Iterator[Row]:
    """`number` rows came before. This stops with the row that reaches the `characters`."""
    size, is_at_end = 0, False

    def checked() -> Iterator[str]:
        nonlocal size, is_at_end
        for line in lines:
            size += len(line)
            if size > limits.ROW_CHARACTERS:
                check_row_length(number + 1, size, line)
            yield "" if line == _END_OF_FILE else line
        is_at_end = True

    try:
        for cells in csv.reader(checked(), delimiter=separator, skipinitialspace=True):
            number += 1
            if is_at_end:
                raise Invalid("unclosed_quote", f"Row {number} opens a quote that is never closed.")
            if len(cells) > limits.FILE_COLUMNS:
                raise too_large(f"Row {number}", limits.FILE_COLUMNS, "columns")
            yield number, cells, size
            size, characters = 0, characters - size
            if characters <= 0:
                return
    except csv.Error:
        what = f"A cell in row {number + 1}, perhaps after a quote that is never closed,"
        raise too_large(what, limits.CELL_CHARACTERS, "characters") from None


def _split(block: str, separator: str, width: int, number: int) -> Chunk | None:
    """Returns None unless every row has `width` cells, and is well within the limits."""
    # Each blank line becomes `width` cells.
    is_sparse = (block.count("\n") + block.count("\r")) * width > 2 * len(block)
    if separator == " " or not separator.isascii() or _END_OF_FILE in block or is_sparse:
        return None
    # Arrow drops one byte order mark. An open quote would swallow the empty row that is added.
    ending = "" if block.endswith("\n") else "\n"
    data = f"\ufeff{block}{ending}{separator * (width - 1)}\n".encode()
    names = list(map(str, range(width)))
    try:
        [rows] = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, block_size=len(data), use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, "string"), check_utf8=False),
        ).to_batches()
    except ValueError:
        return None
    longest = [pc.max(pc.binary_length(cells)).as_py() for cells in rows.columns]
    # A quote in a cell is written twice.
    is_long = (
        max(longest) > limits.CELL_CHARACTERS
        or 2 * sum(longest) + 3 * width > limits.ROW_CHARACTERS
    )
    is_spaced = " " in block and any(pc.any(pc.starts_with(x, " ")).as_py() for x in rows.columns)
    if is_long or is_spaced or rows.columns[-1][-1].as_py():
        return None
    numbers = np.arange(number + 1, number + len(rows))
    return Chunk(numbers, rows[:-1].columns, np.full(len(numbers), width))


def _chunks(file: TextFile, separator: str, number: int, width: int) -> Iterator[Chunk]:
    """Yields the rows after row `number`."""
    size = chunk_rows(width) * width * _USUAL_CELL_CHARACTERS
    with file.opened() as text:
        deque(islice(_rows(lines_of(text), separator), number), 0)
        while block := text.read(size) + text.readline(LONGEST_LINE):
            if whole := _split(block, separator, width, number):
                chunks = iter([whole])
            else:
                lines = chain(io.StringIO(block, newline=""), lines_of(text))
                chunks = chunks_of(_rows(lines, separator, number, len(block)), width)
            for chunk in chunks:
                yield chunk
                number += len(chunk)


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

    header = next(islice(_rows(file.lines(), separator), start, None), None)
    if not score[1] or not header:
        raise no_header()
    headers, last_row = [cell.strip() for cell in header[1]], file.count_lines()
    require_header(headers, _sample_rows(lines, separator)[start + 1 :], expected)

    def chunks() -> Iterator[Chunk]:
        return read_ahead(_chunks(file, separator, start + 1, len(headers)))

    return FileTable("csv", headers, chunks, last_row, has_empty_cells=separator != " ")
