"""Splits a CSV file, or a text file with another separator, into columns."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from service.domain import limits
from service.domain.errors import Invalid
from service.files.arrow import arrow_csv, pa, pc
from service.files.headers import ROWS_SEARCHED, header_row
from service.files.non_data_rows import no_header, require_header
from service.files.table import Chunk, FileTable, batched, check_row_length, too_large
from service.files.text import TextFile

csv.field_size_limit(limits.CELL_CHARACTERS)

# A row's text, and its count of cells.
_Row = tuple[str, int]
# A quoted cell after its opening quote. The line may end before the closing quote.
_QUOTED = r'[^"]*+(?:""[^"]*+)*+'


def _cells(number: int, text: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([text], delimiter=separator), [])
    except csv.Error:
        what = f"A cell in row {number}, perhaps after a quote that is never closed,"
        raise too_large(what, limits.CELL_CHARACTERS, "characters") from None


def _rows(file: TextFile, separator: str) -> Iterator[tuple[_Row, int]]:
    """Yields each row with its length, and does what Arrow's parser cannot.

    That is to check the limits, to count the cells, and to drop the spaces before a cell.
    """
    in_cell, spaced = f"[^{re.escape(separator)}]", separator + " "
    # A quote opens a cell only at the cell's start.
    split_at_quoted = re.compile(f'"(?<!{in_cell}"){_QUOTED}("?)').split
    spaces = re.compile(f'(?<!{in_cell}) *+("{_QUOTED}"?)?')
    # The row's earlier lines, while a quote is open.
    held: list[str] = []
    number, size, length = 1, 1, 0
    for line in file.lines():
        length += len(line)
        if length > limits.ROW_CHARACTERS:
            _cells(number, "".join(held), separator)
            check_row_length(number, length, line)
        text = '"' + line if held else line
        if spaced in text or text[0] == " ":
            text = spaces.sub(r"\1", text)
        if '"' in text:
            parts = split_at_quoted(text)
            size += "".join(parts).count(separator)
            held.append(text[1:] if held else text)
            if len(parts) > 1 and not parts[-2]:
                continue
            text, held = "".join(held), []
        else:
            size += text.count(separator)
        if length > limits.CELL_CHARACTERS:
            _cells(number, text, separator)
        if size > limits.FILE_COLUMNS:
            raise too_large(f"Row {number}", limits.FILE_COLUMNS, "columns")
        # DOS programs end a file with this character.
        yield ("" if text == "\x1a" else text.rstrip("\r\n"), size), length
        number, size, length = number + 1, 1, 0
    if held:
        _cells(number, "".join(held), separator)
        raise Invalid("unclosed_quote", f"Row {number} opens a quote that is never closed.")


def _chunk(first: int, rows: list[_Row], separator: str, headers: int) -> Chunk:
    sizes = np.array([size for _, size in rows])
    names = [str(at) for at in range(max(headers, sizes.max()))]
    lines = "\n".join([text + separator * (len(names) - size) for text, size in rows])
    # Arrow takes only an ASCII separator. It drops a byte order mark, which must not be a cell's.
    mark = separator if separator.isascii() else "\x1f"
    data = f"\ufeff{lines.replace(separator, mark)}\n".encode()
    table = arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=names, block_size=len(data), use_threads=False),
        arrow_csv.ParseOptions(delimiter=mark, newlines_in_values=True, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    columns = table.combine_chunks().to_batches()[0].columns
    if mark != separator:
        columns = [pc.replace_substring(cells, mark, separator) for cells in columns]
    return Chunk(np.arange(first, first + len(rows)), columns, sizes)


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

    header = next(islice(_rows(file, separator), start, None), None)
    if not score[1] or not header:
        raise no_header()
    headers = [cell.strip() for cell in _cells(start + 1, header[0][0], separator)]
    last_row = file.count_lines()
    require_header(headers, _sample_rows(lines, separator)[start + 1 :], expected)

    def chunks() -> Iterator[Chunk]:
        first = start + 2
        for rows in batched(islice(_rows(file, separator), start + 1, None), len(headers)):
            yield _chunk(first, rows, separator, len(headers))
            first += len(rows)

    return FileTable("csv", headers, chunks, last_row, has_empty_cells=separator != " ")
