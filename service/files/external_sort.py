"""Sorts a file's rows by a key, on disk, so that an import needs little memory.

Rows with the same key then come together. And the database's index is filled from one end to the
other, where random keys would rewrite a page of it for every row.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from service.domain import limits
from service.files.arrow import pa, pc
from service.files.temp_file import Spool
from service.files.writer import ColumnType

# A slice is about this large, by whichever measure it reaches first.
_SLICE_ROWS, _SLICE_BYTES = 100_000, 64 * limits.MEGABYTE
_PARTS_TO_A_SLICE = 64
# Short keys are padded to this length, so that 9 comes before 10.
_KEY_CHARACTERS = 16


class Slice(NamedTuple):
    """The rows of one range of keys. They are in the file's order."""

    rows: pa.Table
    # The range's last key, if the next slice has more rows with that key.
    unfinished: str | None
    # The share of all rows that are in this slice or an earlier one.
    share: float
    is_whole: bool

    def pages(self, size: int) -> Iterator[list[list[Any]]]:
        for batch in self.rows.to_batches(size):
            keys, *others = batch.columns
            columns = (pc.ascii_ltrim(keys, " "), *others)
            yield [x.to_pylist() if x.null_count < len(x) else [None] * len(x) for x in columns]


def _sorted(rows: pa.Table, *by: str) -> pa.Table:
    """Most files are in order already, which is far quicker to check than to sort."""
    is_rising = pc.all(pc.less(rows[by[0]][:-1], rows[by[0]][1:])).as_py()
    return rows if is_rising else rows.sort_by([(name, "ascending") for name in by])


def _runs(pages: Iterable[list[list[Any]]], schema: pa.Schema) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for keys, *others in pages:
        if rows > _SLICE_ROWS or size > _SLICE_BYTES:
            yield _sorted(pa.Table.from_batches(held), "key", "row")
            held, rows, size = [], 0, 0
        padded = pc.utf8_lpad(pa.array(keys, "string"), _KEY_CHARACTERS)
        held.append(pa.record_batch([padded, *others], schema=schema))
        rows, size = rows + len(keys), size + held[-1].nbytes
    yield _sorted(pa.Table.from_batches(held, schema), "key", "row")


def _place(rows: pa.Table, index: int) -> tuple[str, int]:
    return rows["key"][index].as_py(), rows["row"][index].as_py()


def sorted_slices(pages: Iterable[list[list[Any]]], types: Sequence[ColumnType]) -> Iterator[Slice]:
    """A page's columns are the keys, the row numbers, and then one column of each of `types`."""
    schema = pa.schema(
        {"key": "string", "row": "int64", **{str(n): x for n, x in enumerate(types)}}
    )
    # Sorted runs go to disk in small parts. This has each part's first row, and the part's index.
    starts: list[tuple[tuple[str, int], int]] = []
    parts, held = Spool[pa.Buffer](), schema.empty_table()
    for run in filter(len, _runs(pages, schema)):
        for part in run.combine_chunks().to_batches(len(run) // _PARTS_TO_A_SLICE + 1):
            starts.append((_place(part, 0), len(starts)))
            # A pickle of the part itself would hold the whole run.
            parts.append(part.serialize())
    starts.sort()
    for first in range(0, len(starts), _PARTS_TO_A_SLICE):
        end = min(first + _PARTS_TO_A_SLICE, len(starts))
        loaded = [pa.ipc.read_record_batch(parts[at], schema) for _, at in starts[first:end]]
        rows, unfinished = pa.Table.from_batches([*held.to_batches(), *loaded]), None
        if end < len(starts):
            # No part that is still on disk has a row before the next part's first row.
            key, row = starts[end][0]
            is_tied = pc.and_(pc.equal(rows["key"], key), pc.less(rows["row"], row))
            is_ready = pc.or_(pc.less(rows["key"], key), is_tied)
            unfinished = key.lstrip() if pc.any(is_tied).as_py() else None
            rows, held = rows.filter(is_ready), rows.filter(pc.invert(is_ready))
        del loaded
        rows = _sorted(rows.combine_chunks(), "row")
        yield Slice(rows, unfinished, end / len(starts), len(starts) <= _PARTS_TO_A_SLICE)
