"""Reads a file's rows as a schema's values, for both imports and scoring."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, repeat, zip_longest
from operator import is_
from pathlib import Path
from typing import Any

from service.domain import limits
from service.domain.advice import Advice, Remark
from service.domain.book.imports import ReadOptions
from service.domain.errors import Invalid
from service.domain.schema.document import FieldSpec, Percent, SchemaDocument
from service.domain.schema.fields import Schema
from service.domain.structs import Json
from service.domain.text import listed, quoted, suggestion
from service.files.cell_errors import CellErrors
from service.files.cells import is_blank
from service.files.column_values import ColumnValues
from service.files.currencies import currency, signs_in
from service.files.formats import open_table
from service.files.headers import BOOK, OUTCOMES, Layout, expected_headers, match_headers

REQUIRED = "Is required, but has no value."
_NO_HEADER = "Has a value, but no header. Check for a separator inside a value."
_SHIFTED = "The row has too few cells. Between spaces, write NA for no value."
_MAP = Advice("To read the unknown columns", "map", "COLUMN=FIELD")
_IGNORE_UNKNOWN = Advice("To skip them", "ignore_unknown")

# A row's index in its chunk, a column's index, and the cause.
_Error = tuple[int, int, str]


@dataclass(frozen=True)
class Rows:
    """The valid rows of one chunk: their numbers, their cells as written, and values by name."""

    numbers: list[int]
    cells: list[list[Any]]
    values: dict[str, list[Any]]
    # The indexes of the columns that have a header but were not read.
    unread: list[int]
    required: Collection[str]

    def column(self, name: str) -> list[Any]:
        """Returns a column's values, which are all None if the file lacks the column."""
        return self.values.get(name) or [None] * len(self.numbers)

    def as_objects(self, names: Sequence[str]) -> list[Json]:
        """Returns one object for each row, without its missing values."""
        names = [name for name in names if name in self.values]
        rows = zip(*(self.values[name] for name in names), strict=True)
        # This is four times as fast as a comprehension that tests each value.
        objects = list(map(dict, map(zip, repeat(names), rows))) or [{} for _ in self.numbers]
        for name in (name for name in names if name not in self.required):
            for row in compress(objects, map(is_, self.values[name], repeat(None))):
                del row[name]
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
        self._check_columns([*schema.fields, *layout.names], [] if self._ignored else named)
        self._refuse_other_currency(schema.currency)
        self._values = ColumnValues(table, schema, self.places, options)
        self._short_rows = self._waiting_rows = 0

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
        headers = self.table.headers
        unread = [at for at, name in enumerate(headers) if name and at not in self.places.values()]
        for numbers, rows in self.table.chunks():
            columns: list[Sequence[Any]] = list(zip_longest(*rows, fillvalue=""))
            columns += [("",) * len(rows)] * (len(headers) - len(columns))
            found, waiting, values = self._layout_errors(rows, columns), set[int](), {}
            for name, at in self.places.items():
                values[name], causes = self._values.read(name, columns[at])
                # `all` is the faster scan, and is enough for a column with no zero.
                if name in self._required and not all(values[name]) and None in values[name]:
                    gaps = [i for i, x in enumerate(values[name]) if x is None and i not in causes]
                    if name == "defaulted" and self._values.is_translated(name):
                        # The value map says that this value, such as Current, is not an outcome.
                        waiting = {i for i in gaps if not is_blank(columns[at][i])}
                    causes |= {i: REQUIRED for i in gaps if i not in waiting}
                found += [(index, at, cause) for index, cause in causes.items()]
            if found or waiting:
                bad = self._record_errors(found, numbers, columns)
                self._waiting_rows += len(waiting - bad)
                keep = [i not in bad and i not in waiting for i in range(len(rows))]
                numbers, rows = list(compress(numbers, keep)), list(compress(rows, keep))
                values = {name: list(compress(column, keep)) for name, column in values.items()}
            if numbers:
                yield Rows(numbers, rows, values, unread, self._required)

    def _layout_errors(self, rows: list[list[Any]], columns: list[Sequence[Any]]) -> list[_Error]:
        found = [
            (index, at, _NO_HEADER)
            for at in (*self._must_be_blank, *range(len(self.table.headers), len(columns)))
            for index, cell in enumerate(columns[at])
            if not is_blank(cell)
        ]
        if self.table.has_empty_cells:
            last = max(self.places.values(), default=0)
            self._short_rows += sum(
                n for size, n in Counter(map(len, rows)).items() if size <= last
            )
            return found
        last = max(at for at, header in enumerate(self.table.headers) if header)
        return found + [(i, last, _SHIFTED) for i, x in enumerate(columns[last]) if is_blank(x)]

    def _record_errors(
        self, found: list[_Error], numbers: list[int], columns: list[Sequence[Any]]
    ) -> set[int]:
        """Returns the indexes of the bad rows."""
        headers = self.table.headers
        for index, at, cause in sorted(found):
            header = headers[at] if at < len(headers) and headers[at] else f"column {at + 1}"
            self.errors.add(numbers[index], header, columns[at][index], cause)
        self.errors.advise(self._values.advice_on_bad_cells)
        self.errors.bad_rows += len(bad := {index for index, _, _ in found})
        return bad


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
