"""One column's cells as its field's values."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from service.domain import limits
from service.domain.book.imports import ReadOptions
from service.domain.checks import folded, listed, shown
from service.domain.schema.fields import CREDIT_LINE, IDS, Field, Schema
from service.files import cells as readers
from service.files.cells import DOUBTFUL_WORDS, BadCell, is_blank, text_of
from service.files.conventions import DATE_ORDER, Conventions, decimal_mark
from service.files.dates import read_date
from service.files.headers import IDENTITY_COLUMN, value_map_of
from service.files.numbers import NumberColumn, plain_column, typed_column
from service.files.table import Table
from service.learning.arrays import Floats

CellReader = Callable[[Any], Any]
# A column's values, and the cause for each bad cell by its index.
Read = tuple[list[Any], dict[int, str]]


class ColumnValues:
    """Keeps what earlier chunks showed of each column, such as its decimal mark."""

    def __init__(
        self, table: Table, schema: Schema, places: dict[str, int], options: ReadOptions
    ) -> None:
        self._places, self._fields = places, schema.fields | {"credit_line": CREDIT_LINE}
        # An export holds values that were translated already.
        self._maps = {
            name: readers.mapped_reader(found.values, self._fields.get(name))
            for name, at in places.items()
            if IDENTITY_COLUMN not in table.headers
            and (found := value_map_of(table.headers[at], name, schema))
        }
        self._numbers = {
            name: NumberColumn(options.percent or "fraction", schema.currency)
            for name in places
            if name in self._fields and self._fields[name].is_numeric and name not in self._maps
        }
        numeric = [places[name] for name in self._numbers]
        dated = [at for name, at in places.items() if self._is_date(name)]
        self._marks = Conventions(table, decimal_mark(schema.currency), numeric, options.decimal)
        self._orders = Conventions(table, DATE_ORDER, dated, options.date_order)
        self._dropped_words: dict[str, str] = {}

    def _is_date(self, name: str) -> bool:
        return name in ("decided_at", "as_of") and name not in self._fields

    @property
    def notes(self) -> list[str]:
        dropped = listed(f"{shown(word)} in {name}" for name, word in self._dropped_words.items())
        advice = "To keep such a word, add it to the field's values."
        notes = [f"Read as no value: {dropped}. {advice}"] if dropped else []
        if percents := [name for name, column in self._numbers.items() if column.is_percent]:
            notes.append(
                f"Read percentages as fractions (12% as 0.12) in {listed(percents)}. "
                "For 12, give --percent points."
            )
        return notes

    def is_translated(self, name: str) -> bool:
        return name in self._maps

    def read(self, name: str, cells: Sequence[Any]) -> Read:
        if name in self._numbers:
            return self._read_numbers(self._fields[name], cells)
        if name in IDS and readers.are_plain_ids(cells):
            return list(cells), {}
        read = self._maps.get(name) or self._cell_reader(name, cells)
        return _each(_past_missing_words(self._fields.get(name), read), cells)

    def _cell_reader(self, name: str, cells: Sequence[Any]) -> CellReader:
        if name in IDS or (name == "prediction_id" and name not in self._fields):
            return readers.read_id
        if name == IDENTITY_COLUMN:
            return _read_identity
        if self._is_date(name):
            return partial(read_date, order=self._orders.settle(self._places[name], cells))
        if name == "approved":
            return readers.flag_reader(readers.verdict_of, "approved or declined")
        if name == "defaulted" or self._fields[name].type == "boolean":
            return readers.flag_reader(readers.truth_of, "true or false")
        read = readers.category_reader(self._fields[name])

        def read_and_note(cell: Any) -> str | None:
            if (value := read(cell)) is None and folded(text_of(cell)) in DOUBTFUL_WORDS:
                self._dropped_words.setdefault(name, text_of(cell))
            return value

        return read_and_note

    def _read_numbers(self, field: Field, cells: Sequence[Any]) -> Read:
        column, numbers = self._numbers[field.name], None
        causes: dict[int, str] = {}
        if not column.is_percent:
            numbers = plain_column(cells, column.mark)
        if numbers is None and (typed := typed_column(cells)) is not None:
            return _within_bounds(field, typed, causes)
        if numbers is None and column.mark is None:
            column.mark = self._marks.settle(self._places[field.name], cells)
            numbers = None if column.is_percent else plain_column(cells, column.mark)
        if numbers is None:
            values, causes = _each(_past_missing_words(field, column.read), cells)
            numbers = np.array(values, float)
        elif column.is_percent is None and np.any(np.abs(numbers) > 0):
            with suppress(BadCell):
                column.note_percent(False)
        return _within_bounds(field, numbers, causes)


def _within_bounds(field: Field, numbers: Floats, causes: dict[int, str]) -> Read:
    suspect = (numbers < max(field.min, -limits.NUMBER)) | (numbers > min(field.max, limits.NUMBER))
    if field.type == "integer":
        suspect |= numbers > np.floor(numbers)
    for index in np.flatnonzero(suspect).tolist():
        if fault := field.fault(float(numbers[index])):
            causes[index], numbers[index] = readers.without_value(fault), np.nan
    return _canonical(numbers), causes


def _past_missing_words(field: Field | None, read: CellReader) -> CellReader:
    if not field or not field.missing_words:
        return read
    return lambda cell: None if field.is_missing_word(cell) else read(cell)


def _read_identity(cell: Any) -> str | None:
    if not is_blank(cell) and not re.fullmatch(r"(row|review):[0-9a-f:-]{1,60}", str(cell)):
        raise BadCell("Must be as the export wrote it, or empty.")
    return cell or None


def _canonical(numbers: Floats) -> list[Any]:
    whole, gaps = numbers == np.floor(numbers), np.isnan(numbers)
    if whole.all():
        return list(numbers.astype(np.int64).tolist())
    values = numbers.astype(object)
    values[whole] = numbers[whole].astype(np.int64)
    values[gaps] = None
    return list(values.tolist())


def _each(read: CellReader, cells: Sequence[Any]) -> Read:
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
