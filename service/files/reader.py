"""The one reader behind import and predict: a file's rows, as a schema's values."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import compress, repeat, zip_longest
from operator import is_
from pathlib import Path
from typing import Any

import numpy as np

from service.domain import limits
from service.domain.book.imports import ReadOptions
from service.domain.checks import Json, listed, shown, suggestion
from service.domain.errors import Invalid
from service.domain.schema.document import FieldSpec, SchemaDocument
from service.domain.schema.fields import IDS, Field, Schema
from service.files import cells as readers
from service.files.cells import BadCell
from service.files.conventions import DATE_ORDER, DECIMAL_MARK, Conventions
from service.files.dates import read_date
from service.files.faults import Faults
from service.files.formats import open_table
from service.files.headers import (
    BOOK,
    IDENTITY_COLUMN,
    OUTCOMES,
    Layout,
    expected_headers,
    match_headers,
)
from service.files.numbers import NumberColumn, plain_column
from service.files.table import is_blank
from service.learning.arrays import Floats

_LINE = Field.of("credit_line", FieldSpec("number", min=0, required=False))
_REQUIRED = "Is required, but has no value."


@dataclass(frozen=True)
class Rows:
    """The valid rows of one chunk: their numbers, their cells as written, and values by name."""

    numbers: list[int]
    cells: list[list[Any]]
    values: dict[str, list[Any]]
    # The places of the named columns that gave no values.
    unread: list[int]
    required: Collection[str]

    def column(self, name: str) -> list[Any]:
        """All None if the file lacks it."""
        return self.values.get(name) or [None] * len(self.numbers)

    def as_objects(self, names: Sequence[str]) -> list[Json]:
        """One object for each row, without its missing values."""
        names = [name for name in names if name in self.values]
        rows = zip(*(self.values[name] for name in names), strict=True)
        objects = list(map(dict, map(zip, repeat(names), rows))) or [{} for _ in self.numbers]
        for name in (name for name in names if name not in self.required):
            for row in compress(objects, map(is_, self.values[name], repeat(None))):
                del row[name]
        return objects


def _mapping(pairs: Sequence[str]) -> dict[str, str]:
    if stray := next((pair for pair in pairs if "=" not in pair), None):
        raise Invalid("bad_mapping", f"Write a mapping as COLUMN=FIELD, not {shown(stray)}.")
    return {header.strip(): name.strip() for header, _, name in (p.rpartition("=") for p in pairs)}


def _read_identity(cell: Any) -> str | None:
    if not is_blank(cell) and not re.fullmatch(r"(row|review):[0-9a-f:-]{1,60}", str(cell)):
        raise BadCell("Must be as the export wrote it, or empty.")
    return cell or None


class Reader:
    """Iterating gives the valid rows, and adds the others to `faults`."""

    def __init__(
        self, path: Path, schema: Schema, options: ReadOptions, layout: Layout = BOOK
    ) -> None:
        mapping = _mapping(options.map)
        self.table = table = open_table(
            path, expected_headers(schema, layout, mapping), options.sheet
        )
        self.faults, self._layout = Faults(), layout
        matched, unknown = match_headers(table.headers, schema, layout, mapping)
        self._columns = {name: at for name, at in matched.items() if name not in layout.unread}
        self._fields = schema.fields | {"credit_line": _LINE}
        self._required = {name for name, field in schema.fields.items() if field.required}
        # An export names a record that has no id by its identity.
        excused = {"external_id"} if IDENTITY_COLUMN in self._columns else set()
        self._required |= set(layout.required) - excused
        named = [table.headers[index] for index in unknown if table.headers[index]]
        self._ignored = named if options.ignore_unknown else []
        self._must_be_blank = [] if options.ignore_unknown else unknown
        self._refuse_misfit([*schema.fields, *layout.names], [] if self._ignored else named)
        self._numbers = {
            name: NumberColumn(options.percent or "fraction")
            for name in self._columns
            if name in self._fields and self._fields[name].is_numeric
        }
        numeric = [self._columns[name] for name in self._numbers]
        dated = [at for name, at in self._columns.items() if self._is_date(name)]
        self._marks = Conventions(table, DECIMAL_MARK, numeric, options.decimal)
        self._orders = Conventions(table, DATE_ORDER, dated, options.date_order)
        self._short_rows = 0

    def _is_date(self, name: str) -> bool:
        return name in ("decided_at", "as_of") and name not in self._fields

    def _refuse_misfit(self, names: list[str], unknown: list[str]) -> None:
        absent = [name for name in names if name not in self._columns]
        needed = [name for name in absent if name in self._required]
        errors = {
            header: ["Unknown column." + suggestion(header, absent)] for header in unknown[:50]
        }
        errors |= {name: ["The file has no column for this required field."] for name in needed}
        parts = []
        if unknown:
            hints = "".join(
                f"{hint.removesuffix('?')} for {shown(header)}?"
                for header in unknown[:20]
                if (hint := suggestion(header, absent))
            )
            parts.append(
                f"{self._layout.strangers}: {listed(map(shown, unknown))}.{hints} "
                "Name each with --map COLUMN=FIELD, or skip them with --ignore-unknown (over HTTP, "
                f"map= and ignore_unknown=true). {self._layout.advice}"
            )
        if needed:
            parts.append(f"The file has no column for these required fields: {listed(needed)}.")
        if not self._columns and not parts:
            parts.append("The file has none of the schema's fields.")
        if parts and self.table.headers:
            raise Invalid("columns_do_not_match", " ".join(parts), errors)

    @property
    def notes(self) -> list[str]:
        """What the reader took the file to mean, where a user would want to know."""
        notes = (
            [f"Ignored the columns {listed(map(shown, self._ignored))}."] if self._ignored else []
        )
        if percents := [name for name, column in self._numbers.items() if column.is_percent]:
            notes.append(
                f"Read percentages as fractions (12% as 0.12) in {listed(percents)}. "
                "For 12, give --percent points."
            )
        if self._short_rows:
            notes.append(f"{self._short_rows:,} rows end early. Their last cells count as empty.")
        return [*notes, *self.table.notes]

    def __iter__(self) -> Iterator[Rows]:
        headers = self.table.headers
        unread = [
            at for at, name in enumerate(headers) if name and at not in self._columns.values()
        ]
        for numbers, rows in self.table.chunks():
            columns: list[Sequence[Any]] = list(zip_longest(*rows, fillvalue=""))
            columns += [("",) * len(rows)] * (len(headers) - len(columns))
            last = max(self._columns.values(), default=0)
            self._short_rows += sum(length <= last for length in map(len, rows))
            found: list[tuple[int, int, str]] = []
            for at in (*self._must_be_blank, *range(len(headers), len(columns))):
                cause = "Has a value, but no header. Check for a separator inside a value."
                found += [
                    (i, at, cause) for i, cell in enumerate(columns[at]) if not is_blank(cell)
                ]
            values = {}
            for name, at in self._columns.items():
                values[name], causes = self._read(name, columns[at])
                found += [(index, at, cause) for index, cause in causes.items()]
            if found:
                keep = [True] * len(rows)
                for index, at, cause in sorted(found):
                    keep[index] = False
                    header = (
                        headers[at] if at < len(headers) and headers[at] else f"column {at + 1}"
                    )
                    self.faults.add(numbers[index], header, columns[at][index], cause)
                self.faults.bad_rows += keep.count(False)
                numbers, rows = list(compress(numbers, keep)), list(compress(rows, keep))
                values = {name: list(compress(column, keep)) for name, column in values.items()}
            if numbers:
                yield Rows(numbers, rows, values, unread, self._required)

    def _read(self, name: str, cells: Sequence[Any]) -> tuple[list[Any], dict[int, str]]:
        """The column's values, and the cause for each bad cell by its index."""
        field = self._fields.get(name)
        if field and field.is_numeric:
            return self._read_numbers(field, cells)
        if name in IDS and readers.are_plain_ids(cells):
            return list(cells), {}
        values, causes = _each(self._cell_reader(name, cells), cells)
        if name in self._required and None in values:
            causes = {i: _REQUIRED for i, value in enumerate(values) if value is None} | causes
        return values, causes

    def _cell_reader(self, name: str, cells: Sequence[Any]) -> Callable[[Any], Any]:
        if name in IDS:
            return readers.read_id
        if name == IDENTITY_COLUMN:
            return _read_identity
        if self._is_date(name):
            return partial(read_date, order=self._orders.settle(self._columns[name], cells))
        if name == "approved":
            return readers.flag_reader(readers.VERDICTS, "approved or declined")
        if name == "defaulted" or self._fields[name].type == "boolean":
            return readers.flag_reader(readers.TRUTHS, "true or false")
        return readers.category_reader(self._fields[name])

    def _read_numbers(self, field: Field, cells: Sequence[Any]) -> tuple[list[Any], dict[int, str]]:
        column, numbers = self._numbers[field.name], None
        causes: dict[int, str] = {}
        if not column.is_percent:
            numbers = plain_column(cells, column.mark)
        if numbers is None and column.mark is None:
            column.mark = self._marks.settle(self._columns[field.name], cells)
            numbers = None if column.is_percent else plain_column(cells, column.mark)
        if numbers is None:
            values, causes = _each(column.read, cells)
            numbers = np.array(values, float)
        elif np.any(np.abs(numbers) > 0):
            with suppress(BadCell):
                column.note_percent(False)
        suspect = (numbers < field.min) | (numbers > field.max) | (np.abs(numbers) > limits.NUMBER)
        if field.type == "integer":
            suspect |= numbers > np.floor(numbers)
        for index in np.flatnonzero(suspect).tolist():
            if fault := field.fault(float(numbers[index])):
                causes[index], numbers[index] = readers.without_value(fault), np.nan
        if field.required:
            causes = dict.fromkeys(np.isnan(numbers).nonzero()[0].tolist(), _REQUIRED) | causes
        return _canonical(numbers), causes


def _canonical(numbers: Floats) -> list[Any]:
    whole, gaps = numbers == np.floor(numbers), np.isnan(numbers)
    if whole.all():
        return list(numbers.astype(np.int64).tolist())
    values = numbers.astype(object)
    values[whole] = numbers[whole].astype(np.int64)
    values[gaps] = None
    return list(values.tolist())


def _each(read: Callable[[Any], Any], cells: Sequence[Any]) -> tuple[list[Any], dict[int, str]]:
    values: list[Any] = []
    causes: dict[int, str] = {}
    seen: dict[str, Any] = {}
    for cell in cells:
        is_text = type(cell) is str
        if is_text and cell in seen:
            values.append(seen[cell])
            continue
        try:
            value = read(cell)
        except BadCell as fault:
            causes[len(values)], value = str(fault), None
        else:
            if is_text:
                seen[cell] = value
        values.append(value)
    return values, causes


def outcome_reader(path: Path, schema: Schema, options: ReadOptions) -> Reader:
    """The headers that the book's schema gives the id and the outcome hold here too."""
    headers = {x: name for x, name in schema.headers.items() if name in OUTCOMES.required}
    return Reader(path, Schema(SchemaDocument(fields={}, columns=dict(headers))), options, OUTCOMES)


def fits(path: Path, schema: Schema, options: ReadOptions) -> bool:
    """Whether the file's columns are the schema's."""
    try:
        Reader(path, schema, options)
    except Invalid as problem:
        if problem.code != "columns_do_not_match":
            raise
        return False
    return True
