"""Reads Parquet files. A column keeps its own type, so a number is never parsed from text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from service.domain import limits
from service.domain.errors import Invalid
from service.domain.text import listed, quoted
from service.files.arrow import pa, pc, pq
from service.files.table import (
    CHUNK_CHARACTERS,
    Chunk,
    FileTable,
    check_size,
    chunk_rows,
    read_ahead,
    too_large,
)

# pandas saves a frame's row labels under such a name, unless they have a name of their own.
_ROW_LABELS = re.compile(r"__index_level_\d+__")
# This key in a file's metadata sets `FileTable.is_verbatim`.
VERBATIM = b"creditline.verbatim"
_UNPACKED = "The Parquet file, once unpacked,"


@contextmanager
def _opened(path: Path, **options: Any) -> Iterator["pq.ParquetFile"]:
    try:
        # With a buffer, Arrow reads a page at a time and not a whole row group.
        with pq.ParquetFile(
            path,
            buffer_size=1 << 16,
            pre_buffer=False,
            page_checksum_verification=True,
            # In nanoseconds, Spark's 9999-12-31 would overflow into another date.
            coerce_int96_timestamp_unit="us",
            **options,
        ) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError):
        detail = "This Parquet file is damaged, incomplete or encrypted. Write it again."
        raise Invalid("unreadable_file", detail) from None


def _check_size(path: Path, metadata: "pq.FileMetaData", names: list[str]) -> int:
    """Returns a bound on a row's length. A few bytes can stand for a long text in every row."""
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    if (rows := sum(group.num_rows for group in groups)) > limits.FILE_ROWS:
        raise too_large("The file", limits.FILE_ROWS, "rows")
    parts = [[group.column(at) for group in groups] for at in range(metadata.num_columns)]
    stored = sum(part.total_uncompressed_size for column in parts for part in column)
    check_size(max(stored, size := rows * len(parts)), limits.FILE_BYTES, _UNPACKED)
    longest_row = 1
    for at, column in enumerate(parts):
        if metadata.schema.column(at).path not in names:
            continue
        longest, before = metadata.schema.column(at).length or 0, 0
        check_size(size := size + longest * rows, limits.FILE_BYTES, _UNPACKED)
        for lengths in _lengths(path, metadata, at, column):
            check_size(size := size + int(lengths.sum()), limits.FILE_BYTES, _UNPACKED)
            if (longest := max(longest, lengths.max(initial=0))) > limits.CELL_CHARACTERS:
                row = before + 1 + np.argmax(lengths > limits.CELL_CHARACTERS)
                raise too_large(f"A cell in row {row}", limits.CELL_CHARACTERS, "characters")
            before += len(lengths)
        longest_row += longest
    return int(longest_row)


def _lengths(path: Path, metadata: "pq.FileMetaData", at: int, parts: list[Any]) -> Iterator[Any]:
    """Yields the lengths of a text column's cells, without writing out the repeated texts."""
    if not parts or parts[0].physical_type != "BYTE_ARRAY":
        return
    rows, by_index = 65_536, any(part.has_dictionary_page for part in parts)
    if any(x.startswith("DELTA") for part in parts for x in part.encodings):
        # Here each cell can repeat the last one, and Arrow cannot keep that as a dictionary.
        # A cell may be as long as its whole part, so a batch holds only the rows that are
        # sure to fit in an eighth of the size limit.
        largest = max(1, *(part.total_uncompressed_size for part in parts))
        rows, by_index = min(rows, max(1, limits.FILE_BYTES // 8 // largest)), False
    with _opened(path, metadata=metadata, read_dictionary=[at] * by_index) as file:
        name = metadata.schema.column(at).path
        for batch in file.iter_batches(rows, columns=[name], use_threads=False):
            if pa.types.is_dictionary((cells := batch.column(0)).type):
                lengths = pc.utf8_length(_texts(name, cells.dictionary)).take(cells.indices)
            else:
                lengths = pc.utf8_length(_texts(name, cells))
            yield lengths.fill_null(0).to_numpy()


def _texts(name: str, cells: "pa.Array") -> "pa.Array":
    try:
        texts = cells.cast("string")
        texts.validate(full=True)
    except pa.ArrowInvalid:
        detail = f"Column {quoted(name)} holds bytes that are not text in UTF-8. Remove the column."
        raise Invalid("unreadable_file", detail) from None
    return texts


def _is_period(column: "pa.Field") -> bool:
    """Arrow knows pandas' types only once pandas has registered them."""
    stated = (column.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    return bool(getattr(column.type, "extension_name", stated) == "pandas.period")


def _plain(column: "pa.Field", cells: "pa.Array") -> "pa.Array":
    """Keeps numbers, flags and dates as they are typed, and turns everything else into text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    kind, types = cells.type, pa.types
    if types.is_duration(kind) or _is_period(column):
        # Neither may pass for a number or a day number, because its unit would be lost.
        unit = getattr(kind, "unit", "period")
        return pc.binary_join_element_wise(cells.cast("string"), f"[{unit}]", " ")
    if types.is_float16(kind):
        return cells.cast("float32")
    if types.is_decimal(kind) and kind.bit_width < 128:
        return cells.cast(pa.decimal128(kind.precision, kind.scale))
    is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)
    if is_number or types.is_boolean(kind) or types.is_date(kind) or types.is_timestamp(kind):
        return cells
    if isinstance(kind, pa.UuidType):
        return pa.array([None if x is None else str(x) for x in cells.tolist()], "string")
    return _texts(column.name, cells)


def _is_nested(kind: "pa.DataType") -> bool:
    return bool(getattr(kind, "storage_type", kind).num_fields)


def read_parquet(path: Path) -> FileTable:
    with _opened(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
        if len(schema) > limits.FILE_COLUMNS:
            raise too_large("The file", limits.FILE_COLUMNS, "columns")
        if twice := [x for x in dict.fromkeys(schema.names) if schema.names.count(x) > 1]:
            detail = f"Two columns are called {quoted(twice[0])}. Remove one."
            raise Invalid("duplicate_column", detail)
        names = [name for name in schema.names if not _ROW_LABELS.fullmatch(name)]
        flat = [x for x in names if not _is_nested(schema.field(x).type)]
        longest_row = _check_size(path, metadata, flat)
    rows = min(chunk_rows(len(names)), 1 + 4 * CHUNK_CHARACTERS // longest_row)

    def columns_of(batch: Any) -> list["pa.Array"]:
        nothing = pa.nulls(len(batch), "string")
        return [_plain(schema.field(x), batch[x]) if x in flat else nothing for x in names]

    def chunks() -> Iterator[Chunk]:
        first = 1
        with _opened(path, metadata=metadata) as file:
            for batch in file.iter_batches(rows, columns=flat, use_threads=False):
                numbers = np.arange(first, first := first + len(batch))
                yield Chunk(numbers, columns_of(batch), np.full(len(batch), len(names)))
            if first - 1 != metadata.num_rows:
                raise ValueError("the pages hold other rows than the footer counts")

    empty = pa.record_batch({x: pa.nulls(0, schema.field(x).type) for x in flat})
    nested = [at for at, name in enumerate(names) if name not in flat]
    unread = listed(quoted(names[at]) for at in nested)
    return FileTable(
        "parquet",
        [name.strip() for name in names],
        lambda: read_ahead(chunks()),
        metadata.num_rows,
        [f"Read as empty, because they hold lists, maps or records: {unread}."] * bool(nested),
        types=[cells.type for cells in columns_of(empty)],
        nested=nested,
        is_verbatim=VERBATIM in (schema.metadata or {}),
    )
