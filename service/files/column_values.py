"""Converts the cells of each column into the values of its field."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.domain import limits
from service.domain.advice import Advice, Remark
from service.domain.book.imports import ReadOptions
from service.domain.errors import Invalid
from service.domain.schema.document import Percent
from service.domain.schema.fields import CREDIT_LINE, IDS, Field, Schema
from service.domain.text import folded, listed, quoted
from service.files import cells as readers
from service.files.cells import AMBIGUOUS_WORDS, BadCell, escaped, is_blank, text_of
from service.files.column_formats import ColumnFormats
from service.files.columns import Cells, bare_numbers, distinct, is_text, matches, objects
from service.files.dates import iso_timestamps, read_date
from service.files.headers import IDENTITY_COLUMN, value_map_of
from service.files.numbers import (
    GREATEST_LIKELY_FRACTION,
    NumberColumn,
    parse_number,
)
from service.files.table import FileTable
from service.learning.arrays import Floats, Mask
from service.learning.terms import plain

CellReader = Callable[[Any], Any]
# A column's values, as in `Rows.values`, and the cause for each bad cell by its index.
Read = tuple[NDArray[Any], dict[int, str]]
_STATUS_ADVICE = (
    Advice("If a word means that the loan defaulted", "status", "WORD=yes"),
    Advice("If a word means that the loan is good", "status", "WORD=no"),
)
_MEAN_THE_SAME = Advice("If 12% and 12 mean the same", "percent", "points")
_AS_POINTS = Advice("To read 12% as 12", "percent", "points")
_AS_FRACTION = Advice("To read 12% as 0.12", "percent", "fraction")


class ColumnValues:
    """Keeps what earlier chunks showed of each column, such as its decimal mark."""

    def __init__(
        self, table: FileTable, schema: Schema, places: dict[str, int], options: ReadOptions
    ) -> None:
        self._places, self._fields = places, schema.fields | {"credit_line": CREDIT_LINE}
        self._has_day_numbers, self._percent = table.has_day_numbers, options.percent
        # An export holds values that were translated already.
        maps: dict[str, Mapping[str, object]] = {
            name: found.values
            for name, at in places.items()
            if IDENTITY_COLUMN not in table.headers
            and (found := value_map_of(table.headers[at], name, schema))
        }
        if options.status:
            maps["defaulted"] = {**maps.get("defaulted", {}), **_statuses(options.status)}
        self._numbers = {
            name: NumberColumn(field.percent or options.percent or "fraction", schema.currency)
            for name, field in self._fields.items()
            # Numbers in a value map are codes, so an unlisted number must not pass as an amount.
            if name in places and field.is_numeric and not any(map(_is_number, maps.get(name, ())))
        }
        self._ranges = {
            name: {folded(cell): x for cell, x in maps.pop(name).items()}
            for name in self._numbers.keys() & maps.keys()
        }
        self._maps = {n: readers.mapped_reader(x, self._fields.get(n)) for n, x in maps.items()}
        numeric = [places[name] for name in self._numbers]
        dated = [at for name, at in places.items() if self._is_date(name)]
        self._marks = ColumnFormats(table, "decimal", numeric, options.decimal, schema.currency)
        self._orders = ColumnFormats(table, "date_order", dated, options.date_order)
        self._dropped_words: dict[str, str] = {}
        self._has_bad_status = False
        self._is_verbatim = table.is_verbatim
        # For a field with a percent scale: the count, minimum and maximum of its non-zero numbers.
        self._spans: dict[str, tuple[int, float, float]] = {}

    def _is_date(self, name: str) -> bool:
        return name in ("decided_at", "default_date", "as_of") and name not in self._fields

    @property
    def advice_on_bad_cells(self) -> list[Advice]:
        is_mixed = any(column.is_mixed for column in self._numbers.values())
        return [_MEAN_THE_SAME] * is_mixed + [*_STATUS_ADVICE] * self._has_bad_status

    @property
    def notes(self) -> list[Remark]:
        dropped = listed(f"{quoted(word)} in {name}" for name, word in self._dropped_words.items())
        advice = "To keep such a word, add it to the field's values."
        notes: list[Remark] = [f"Read as no value: {dropped}. {advice}"] if dropped else []
        if percents := [x for x, scale in self.new_scales.items() if scale != self._percent]:
            notes.append(f"Read percentages as fractions (12% as 0.12) in {listed(percents)}.")
            notes.append(_AS_POINTS)
        return notes

    @property
    def new_scales(self) -> dict[str, Percent]:
        """The scale on which percentages were read, for each field that has no scale yet."""
        found = {name: x.percent_as for name, x in self._numbers.items() if x.has_percent}
        return {name: scale for name, scale in found.items() if not self._fields[name].percent}

    def check_scales(self, greatest: Callable[[str], float]) -> None:
        """Refuses numbers that look like the other scale, unless the user has stated the scale.

        `greatest` gives the size of a field's largest known value. Only fractions stay within 1.
        """
        if self._percent:
            return
        for name in self.new_scales:
            if (size := greatest(name)) > 1:
                detail = (
                    f"This file has percentages in {name}, whose earlier values go up to "
                    f"{plain(size)}."
                )
                advice = [_AS_POINTS, _AS_FRACTION]
                raise Invalid("ambiguous_format", detail, {name: [detail]}, advice)
        for name, (count, least, most) in self._spans.items():
            if self._numbers[name].has_percent:
                continue
            scale = self._fields[name].percent
            # A few small numbers can be real points.
            is_too_small = scale == "points" and count >= 5 and most <= 1 and greatest(name) > 10
            if is_too_small or (scale == "fraction" and count and least > GREATEST_LIKELY_FRACTION):
                detail = (
                    f"In {name}, 12% is {12 if scale == 'points' else 0.12}, but this file's "
                    f"values run from {plain(least)} to {plain(most)}. Write them with %."
                )
                advice = [Advice("If they are right as they are", "percent", scale)]
                raise Invalid("ambiguous_format", detail, {name: [detail]}, advice)

    def is_translated(self, name: str) -> bool:
        return name in self._maps

    def read(self, name: str, cells: Cells) -> Read:
        """Casts what it can by column. Each of the other distinct cells is read by itself."""
        if name in self._numbers:
            return self._read_numbers(self._fields[name], cells)
        values, causes = np.full(len(cells), None), dict[int, str]()
        if self._is_id(name) and name not in self._maps:
            if is_text(cells):
                values = np.where(matches(cells, readers.PLAIN_ID), np.array(cells), values)
        elif self._is_date(name) and name not in self._maps:
            values = iso_timestamps(cells)
        if (rest := is_absent(values)).any():
            read = self._maps.get(name) or self._cell_reader(name, cells.take(rest.nonzero()[0]))
            own = (
                (lambda x: read(escaped(x) if type(x) is str else x)) if self._is_verbatim else read
            )
            _read_distinct(own, cells, rest, self._fields.get(name), (values, causes))
        self._has_bad_status |= name == "defaulted" and bool(causes)
        return values, causes

    def _is_id(self, name: str) -> bool:
        return name in IDS or (name == "prediction_id" and name not in self._fields)

    def _cell_reader(self, name: str, cells: Cells) -> CellReader:
        if self._is_id(name):
            # A 4-byte float keeps only 24 bits of a whole number.
            is_short = not isinstance(cells, np.ndarray) and cells.type == "float32"
            return partial(readers.read_id, least_inexact=2**24) if is_short else readers.read_id
        if name == IDENTITY_COLUMN:
            return _read_identity
        if self._is_date(name):
            order = self._orders.settle(self._places[name], cells)
            return partial(read_date, order=order, has_day_numbers=self._has_day_numbers)
        if name == "approved":
            return partial(readers.read_boolean, readers.parse_approval, "approved or declined")
        if name == "defaulted" or self._fields[name].type == "boolean":
            return partial(readers.read_boolean, readers.parse_bool, "true or false")
        read = readers.category_reader(self._fields[name])

        def read_and_note(cell: Any) -> str | None:
            if (value := read(cell)) is None and folded(text_of(cell)) in AMBIGUOUS_WORDS:
                self._dropped_words.setdefault(name, text_of(cell))
            return value

        return read_and_note

    def _read_numbers(self, field: Field, cells: Cells) -> Read:
        column, ranges = self._numbers[field.name], self._ranges.get(field.name)
        numbers, causes = bare_numbers(cells, column.mark), dict[int, str]()
        if column.mark is None and len(others := np.flatnonzero(np.isnan(numbers))):
            column.mark = self._marks.settle(self._places[field.name], cells.take(others))
            numbers = bare_numbers(cells, column.mark) if column.mark else numbers

        def read(cell: Any) -> float | None:
            return column.read(
                ranges.get(folded(cell), cell) if ranges and type(cell) is str else cell
            )

        rest, is_bare = np.isnan(numbers), np.abs(numbers) > 0
        # Whichever comes first, a bare number or a percentage, makes the other kind an error.
        rest[is_bare.argmax()] |= not column.has_bare
        _read_distinct(read, cells, rest, field, (numbers, causes))
        if not column.takes_bare_numbers:
            _read_distinct(read, cells, is_bare, field, (numbers, causes))
        if column.has_percent and self._percent not in (None, column.percent_as):
            detail = (
                f"The schema says that 12% is {12 if field.percent == 'points' else 0.12} in "
                f"{field.name}, and every file follows that. To change it, change the schema first."
            )
            raise Invalid("percent_conflict", detail, {field.name: [detail]})
        if field.percent and len(sizes := np.abs(numbers[np.abs(numbers) > 0])):
            sizes = sizes[~np.isin(sizes, np.abs(field.missing_codes))]
            count, least, most = self._spans.get(field.name, (0, np.inf, 0))
            least, most = sizes.min(initial=least), sizes.max(initial=most)
            self._spans[field.name] = count + len(sizes), least, most
        return _within_bounds(field, numbers, causes)


def _is_number(cell: str) -> bool:
    return bool(parse_number(cell, None).readings)


def _statuses(pairs: Sequence[str]) -> dict[str, bool | None]:
    found = {}
    for pair in pairs:
        word, is_pair, meaning = map(str.strip, pair.rpartition("="))
        found[word] = readers.parse_bool(meaning)
        if not is_pair or (meaning and found[word] is None):
            detail = f"Write a status as WORD=yes, WORD=no or WORD=, not {quoted(pair)}."
            raise Invalid("bad_mapping", detail)
    return found


def _within_bounds(field: Field, numbers: Floats, causes: dict[int, str]) -> Read:
    suspect = (numbers < max(field.min, -limits.NUMBER)) | (numbers > min(field.max, limits.NUMBER))
    if field.type == "integer":
        suspect |= numbers > np.floor(numbers)
    for index in np.flatnonzero(suspect & ~np.isin(numbers, field.missing_codes)).tolist():
        if error := field.error(float(numbers[index])):
            causes[index], numbers[index] = readers.without_value(error), np.nan
    return numbers + 0.0, causes


def _read_identity(cell: Any) -> str | None:
    if not is_blank(cell) and not re.fullmatch(r"(row|review):[0-9a-f:-]{1,60}", str(cell)):
        raise BadCell("Must be as the export wrote it, or empty.")
    return cell or None


def is_absent(values: NDArray[Any]) -> Mask:
    return np.asarray(values == np.array(None) if values.dtype == object else np.isnan(values))


def _read_distinct(
    read: CellReader, cells: Cells, where: Mask, field: Field | None, into: Read
) -> None:
    if not len(places := np.flatnonzero(where)):
        return
    values, indexes = distinct(cells.take(places))
    causes: dict[int, str] = {}
    for at, cell in enumerate(values):
        try:
            is_code = field and field.missing_words and field.is_missing_word(cell)
            values[at] = None if is_code else read(cell)
        except BadCell as error:
            causes[at], values[at] = readers.spreadsheet_error(cell) or str(error), None
    into[0][places] = objects(values).astype(into[0].dtype)[indexes]
    for at in np.flatnonzero(np.isin(indexes, list(causes))).tolist():
        into[1][int(places[at])] = causes[indexes[at]]
