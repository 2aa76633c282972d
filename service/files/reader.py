"""Reads a file's rows as a schema's values, for both imports and scoring."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.domain import limits
from service.domain.advice import Advice, Remark
from service.domain.book.imports import ReadOptions
from service.domain.errors import Invalid
from service.domain.schema.columns import as_list
from service.domain.schema.document import FieldSpec, Percent, SchemaDocument
from service.domain.schema.fields import Schema
from service.domain.structs import Json
from service.domain.text import listed, quoted, suggestion
from service.files.cell_errors import CellErrors
from service.files.cells import is_blank
from service.files.column_values import ColumnValues, is_absent
from service.files.columns import mapped, values_of
from service.files.currencies import currency, signs_in
from service.files.formats import open_table
from service.files.headers import BOOK, OUTCOMES, Layout, expected_headers, match_headers
from service.files.table import Chunk
from service.learning.arrays import Ints, Mask, row_blocks

REQUIRED = "Is required, but has no value."
_NO_HEADER = "Has a value, but no header. Check for a separator inside a value."
_SHIFTED = "The row has too few cells. Between spaces, write NA for no value."
_MAP = Advice("To read the unknown columns", "map", "COLUMN=FIELD")
_IGNORE_UNKNOWN = Advice("To skip them", "ignore_unknown")

# A row's index in its chunk, a column's index, and the cause.
_Error = tuple[int, int, str]


@dataclass(frozen=True)
class Rows:
    """The valid rows of one chunk: their cells as written, and their values by name."""

    chunk: Chunk
    # Floats with NaN for a numeric field, and otherwise objects with None.
    values: dict[str, NDArray[Any]]

    @property
    def numbers(self) -> list[int]:
        return list(self.chunk.numbers.tolist())

    def __len__(self) -> int:
        return len(self.chunk)

    def take(self, indexes: Ints) -> "Rows":
        if len(indexes) == len(self):
            return self
        return Rows(self.chunk.take(indexes), {name: x[indexes] for name, x in self.values.items()})

    def parts(self, size: int) -> Iterator["Rows"]:
        return (self.take(np.arange(len(self))[x]) for x in row_blocks(len(self), size))

    def column(self, name: str) -> list[Any]:
        """Returns a column's values, which are all None if the file lacks the column."""
        return as_list(self.values[name]) if name in self.values else [None] * len(self)

    def as_objects(self, names: Sequence[str]) -> list[Json]:
        """Returns one object for each row, without its missing values."""
        names = [name for name in names if name in self.values]
        rows = zip(*map(self.column, names), strict=True)
        # This is four times as fast as a comprehension that tests each value.
        objects = list(map(dict, map(zip, repeat(names), rows))) or [{} for _ in self.numbers]
        for name in names:
            for at in np.flatnonzero(is_absent(self.values[name])).tolist():
                del objects[at][name]
        return objects


def _mapping(pairs: Sequence[str]) -> dict[str, str]:
    if malformed := next((pair for pair in pairs if "=" not in pair), None):
        raise Invalid("bad_mapping", f"Write a mapping as COLUMN=FIELD, not {quoted(malformed)}.")
    return {header.strip(): name.strip() for header, _, name in (p.rpartition("=") for p in pairs)}


class Reader:
    """Iterating gives the valid rows, and adds the others to `errors`."""

    def __init__(
        self, path: Path, schema: Schema, options: ReadOptions, layout: Layout = BOOK
    ) -> None:
        mapping = _mapping(options.map)
        self.table = table = open_table(path, expected_headers(schema, layout, mapping), options)
        self.errors, self._layout = CellErrors(), layout
        matched, unknown = match_headers(table.headers, schema, layout, mapping)
        # The column index of each name that is read.
        unread = set(layout.unread).difference(schema.fields)
        self.places = {name: at for name, at in matched.items() if name not in unread}
        self._required = {name for name, field in schema.fields.items() if field.required}
        if layout.is_partial:
            self._required &= self.places.keys()
        self._required |= {
            x for x, *others in layout.required if self.places.keys().isdisjoint(others)
        }
        named = [table.headers[index] for index in unknown if table.headers[index]]
        self._ignored = named if options.ignore_unknown else []
        self._must_be_blank = [] if options.ignore_unknown else unknown
        self._refuse_nested([*self.places.values(), *self._must_be_blank])
        self._check_columns([*schema.fields, *layout.names], [] if self._ignored else named)
        self._refuse_other_currency(schema.currency)
        self._values = ColumnValues(table, schema, self.places, options)
        self._short_rows = self._waiting_rows = 0
        # The most cells that a row has had.
        self.width = len(table.headers)

    def _refuse_nested(self, read: list[int]) -> None:
        if nested := [quoted(self.table.headers[at]) for at in self.table.nested if at in read]:
            detail = (
                f"These columns hold lists, maps or records: {listed(nested)}. "
                "A cell must be a single value. Flatten those columns."
            )
            advice = [Advice("To skip those that are not fields", "ignore_unknown")]
            raise Invalid("nested_column", detail, advice=advice)

    def _refuse_other_currency(self, code: str) -> None:
        for header in map(self.table.headers.__getitem__, self.places.values()):
            if (signs := signs_in(header)) and not any(map(currency(code).has_sign, signs)):
                detail = (
                    f"Column {quoted(header)} is in {signs[0]}, another currency than the "
                    f"schema's {code}. Nothing is converted."
                )
                raise Invalid("other_currency", detail, {header: [detail]})

    def _check_columns(self, names: list[str], unknown: list[str]) -> None:
        absent = [name for name in names if name not in self.places]
        needed = [name for name in absent if name in self._required]
        errors = {
            header: ["Unknown column." + suggestion(header, absent)] for header in unknown[:50]
        }
        errors |= {name: ["The file has no column for this required field."] for name in needed}
        parts, advice = [], []
        if unknown:
            hints = "".join(
                f"{hint.removesuffix('?')} for {quoted(header)}?"
                for header in unknown[:20]
                if (hint := suggestion(header, absent))
            )
            parts.append(f"{self._layout.on_unknown}: {listed(map(quoted, unknown))}.{hints}")
            advice = [_MAP, _IGNORE_UNKNOWN, *self._layout.advice]
        if needed:
            parts.append(f"The file has no column for these required fields: {listed(needed)}.")
        if not self.places and not parts:
            parts.append("The file has none of the schema's fields.")
        if parts and self.table.headers:
            raise Invalid("columns_do_not_match", " ".join(parts), errors, advice)

    @property
    def notes(self) -> list[Remark]:
        """Notes for the user on how the file was interpreted."""
        notes: list[Remark] = (
            [f"Ignored the columns {listed(map(quoted, self._ignored))}."] if self._ignored else []
        )
        notes += self._values.notes
        if self._short_rows:
            notes.append(f"{self._short_rows:,} rows end early. Their last cells count as empty.")
        if self._waiting_rows:
            notes.append(f"Rows left out because they give no outcome yet: {self._waiting_rows:,}.")
        return [*self.table.notes, *notes, *self.table.skipped, *self.errors.advice]

    def new_scales(self, greatest: Callable[[str], float]) -> dict[str, Percent]:
        """Checks the percent scales, and returns the new ones. Call it after the last row."""
        self._values.check_scales(greatest)
        return self._values.new_scales

    def refusal(self, outcome: str, *advice: Advice) -> Invalid:
        # A wrong encoding can be the cause.
        return self.errors.refusal(outcome, [*self.table.notes, *self.errors.advice, *advice])

    def __iter__(self) -> Iterator[Rows]:
        for chunk in self.table.chunks():
            self.width = max(self.width, len(chunk.columns))
            found, is_waiting, values = self._layout_errors(chunk), np.zeros(len(chunk), bool), {}
            for name, at in self.places.items():
                values[name], causes = self._values.read(name, chunk.columns[at])
                if name in self._required:
                    is_gap = is_absent(values[name])
                    is_gap[list(causes)] = False
                    if name == "defaulted" and self._values.is_translated(name):
                        # The value map says that this value, such as Current, is not an outcome.
                        is_waiting = is_gap & ~_blanks(chunk, at)
                        is_gap &= ~is_waiting
                    found += _errors(is_gap, at, REQUIRED)
                found += [(index, at, cause) for index, cause in causes.items()]
            is_bad = self._record_errors(found, chunk)
            self._waiting_rows += int(np.count_nonzero(is_waiting & ~is_bad))
            chunk = replace(chunk, columns=chunk.columns[: len(self.table.headers)])
            if rows := Rows(chunk, values).take(np.flatnonzero(~(is_bad | is_waiting))):
                yield rows

    def _layout_errors(self, chunk: Chunk) -> list[_Error]:
        found: list[_Error] = []
        for at in (*self._must_be_blank, *range(len(self.table.headers), len(chunk.columns))):
            found += _errors(~_blanks(chunk, at), at, _NO_HEADER)
        if self.table.has_empty_cells:
            last = max(self.places.values(), default=0)
            self._short_rows += int(np.count_nonzero(chunk.sizes <= last))
            return found
        last = max(at for at, header in enumerate(self.table.headers) if header)
        return found + _errors(_blanks(chunk, last), last, _SHIFTED)

    def _record_errors(self, found: list[_Error], chunk: Chunk) -> Mask:
        """Marks the bad rows."""
        headers, is_bad = self.table.headers, np.zeros(len(chunk), bool)
        cells = {at: values_of(chunk.columns[at]) for at in {at for _, at, _ in found}}
        for index, at, cause in sorted(found):
            header = headers[at] if at < len(headers) and headers[at] else f"column {at + 1}"
            self.errors.add(int(chunk.numbers[index]), header, cells[at][index], cause)
            is_bad[index] = True
        self.errors.advise(self._values.advice_on_bad_cells)
        self.errors.bad_rows += int(is_bad.sum())
        return is_bad


def _blanks(chunk: Chunk, at: int) -> Mask:
    return mapped(is_blank, chunk.columns[at]).astype(bool)


def _errors(is_bad: Mask, at: int, cause: str) -> list[_Error]:
    return [(index, at, cause) for index in np.flatnonzero(is_bad).tolist()]


def outcome_reader(path: Path, schema: Schema, options: ReadOptions) -> Reader:
    """Reads a loan tape, with the book's column mappings for the id and the outcome."""
    stated = schema.document.columns or {}
    columns = {
        x: stated[x] for x, name in schema.headers.items() if name in ("external_id", "defaulted")
    }
    fields = {
        "days_past_due": FieldSpec("integer", min=0, max=limits.DAYS_PAST_DUE, required=False)
    }
    return Reader(path, Schema(SchemaDocument(fields=fields, columns=columns)), options, OUTCOMES)
