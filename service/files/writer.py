"""Writes a table as Parquet, or as CSV that is safe to open in a spreadsheet.

The reader reads either back unchanged.
"""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from service.domain import limits
from service.domain.errors import Conflict
from service.domain.schema.fields import Field
from service.domain.structs import Amount, inner_type
from service.domain.text import quoted
from service.files.arrow import pa, pc, pq
from service.files.cells import escaped
from service.files.columns import (
    Cells,
    cells_of,
    characters_of,
    is_text,
    matches,
    rewritten,
    texts_of,
)
from service.files.parquet import VERBATIM
from service.files.table import FileTable

TableFormat = Literal["csv", "parquet"]
MEDIA_TYPES: dict[TableFormat, str] = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
}
ColumnType = Literal["string", "float64", "int64", "bool", "date32", "timestamp"]
# Some rows, as a list or an array for each column.
TablePage = Sequence["list[Any] | Cells"]

_OF_A_FIELD: dict[str, ColumnType] = {"number": "float64", "integer": "int64", "boolean": "bool"}
_OF_A_CLASS: dict[object, ColumnType] = {
    float: "float64",
    Amount: "float64",
    int: "int64",
    bool: "bool",
}
_DATES: dict[str, ColumnType] = {
    "created_at": "timestamp",
    "decided_at": "timestamp",
    "at": "timestamp",
    "as_of": "date32",
}
_ROW_GROUP_BYTES = 32 * limits.MEGABYTE
# Text that a spreadsheet would not run as a formula.
_HARMLESS = r"^ *(?:-[0-9][0-9.,]*|[^-+=@\pZ\x09-\x0d\x1c-\x1f\x85].*)?$"
# `escaped` leaves text that starts like this, unless it ends in a space. No spelling of "no value"
# has a digit or 8 letters.
_UNREMARKABLE = r"^(?:\d[\w:-]*$|[A-Za-z].{7}|[A-Za-z].*\d)"


class OutputColumn(NamedTuple):
    name: str
    # Its type in Parquet.
    type: ColumnType | pa.DataType = "string"
    # A cell that is copied from the input is escaped only if it could be a formula.
    is_copied: bool = False


def type_for(annotation: object) -> ColumnType:
    return _OF_A_CLASS.get(inner_type(annotation), "string")


def column_for(name: str, annotation: object) -> OutputColumn:
    """Dates are text inside the service, so only the name shows that a column holds dates."""
    return OutputColumn(name, _DATES.get(name) or type_for(annotation))


def type_of(*versions: Field) -> ColumnType:
    """Returns the type that holds a field's stored values, however the field was declared."""
    kinds = {_OF_A_FIELD.get(x.type, "string") for x in versions}
    if any(code % 1 for x in versions for code in x.missing_codes):
        kinds.add("float64")
    if kinds == {"int64", "float64"}:
        return "float64"
    return kinds.pop() if len(kinds) == 1 else "string"


def copied_columns(table: FileTable) -> list[OutputColumn]:
    """Returns the input's columns, which keep their types if the input has any."""
    types = table.types or ["string"] * len(table.headers)
    return [
        OutputColumn(*pair, not table.is_verbatim)
        for pair in zip(table.headers, types, strict=True)
    ]


def by_column(rows: Iterable[Sequence[Any]]) -> TablePage:
    return list(map(list, zip(*rows, strict=True)))


def write_table(
    columns: Sequence[OutputColumn], pages: Iterable[TablePage], form: TableFormat
) -> Iterator[bytes]:
    arrays = (
        [cells_of(x, ints_as_floats=True) if isinstance(x, list) else x for x in page]
        for page in pages
        if page
    )
    if form == "parquet":
        yield from _parquet(columns, arrays)
        return
    yield _csv(columns, [cells_of([x.name]) for x in columns])
    yield from (_csv(columns, page) for page in arrays)


def _csv_cells(column: OutputColumn, cells: Cells) -> pa.Array:
    texts, is_mixed = texts_of(cells), isinstance(cells, np.ndarray)
    if not (is_mixed or is_text(cells)) or texts.null_count == len(texts):
        return texts
    if column.is_copied and not characters_of(texts).translate(None, b"0123456789."):
        return texts
    is_risky = ~matches(texts, _HARMLESS if column.is_copied else _UNREMARKABLE)
    if not column.is_copied:
        is_risky |= matches(texts, "[^!-~]$")
    if is_mixed:
        is_risky &= [type(cell) not in (int, float) for cell in cells]
    texts = rewritten(texts, is_risky & np.array(texts.is_valid()), escaped)
    if not any(map(characters_of(texts).__contains__, b'",\r\n')):
        return texts
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(matches(texts, r'[",\r\n]'), in_quotes, texts)


def _csv(columns: Sequence[OutputColumn], page: Sequence[Cells]) -> bytes:
    *cells, last = (_csv_cells(*pair) for pair in zip(columns, page, strict=True))
    join = pc.binary_join_element_wise
    ended = join(last, "\r\n", "", null_handling="replace")
    return characters_of(join(*cells, ended, ",", null_handling="replace"))


def _typed(field: pa.Field, cells: Cells) -> pa.Array:
    if not isinstance(cells, np.ndarray) and cells.type == field.type:
        return cells
    try:
        by_text = isinstance(cells, np.ndarray) or field.type == pa.string()
        return pc.cast(texts_of(cells) if by_text else cells, field.type)
    except pa.ArrowInvalid:
        detail = f"Column {quoted(field.name)} has values of several types. Ask for CSV."
        raise Conflict("mixed_types", detail) from None


def _parquet(columns: Sequence[OutputColumn], pages: Iterable[list[Cells]]) -> Iterator[bytes]:
    types: dict[str, Any] = {}
    for place, (name, kind, _) in enumerate(columns, 1):
        # Unlike a CSV file, a Parquet file needs a name of its own for each column.
        while not name or name in types:
            name = f"{name or 'column'} {place}"
        types[name] = pa.timestamp("ms", "UTC") if str(kind) == "timestamp" else kind
    metadata = {} if any(x.is_copied for x in columns) else {VERBATIM: b"true"}
    schema, sink, size = pa.schema(types, metadata), io.BytesIO(), 0
    held: list[pa.RecordBatch] = []

    def written() -> bytes:
        if held:
            writer.write_table(pa.Table.from_batches(held))
            held.clear()
        part = sink.getvalue()
        sink.truncate(sink.seek(0))
        return part

    with pq.ParquetWriter(sink, schema, write_page_checksum=True) as writer:
        yield written()
        for page in pages:
            held.append(pa.record_batch(list(map(_typed, schema, page)), schema=schema))
            if (size := size + held[-1].nbytes) > _ROW_GROUP_BYTES:
                yield written()
                size = 0
        yield written()
    yield written()
