"""Lays out a schema as table rows: one for each column of a file, and one for each other field."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from service.console.input_values import as_text
from service.domain.schema.document import FieldSpec
from service.domain.schema.fields import COLUMN_NAMES, Schema
from service.domain.schema.vocabulary import as_name
from service.domain.structs import Json, as_json
from service.domain.text import quoted
from service.files.cells import BadCell
from service.files.headers import BOOK, IDENTITY_COLUMN, REJECT_COLUMNS, match_headers, spelt_alike

DERIVED = ("ratio", "product", "formula")
COMMON_CELLS = ("label", "use", "direction", "reason", "features")
FIELD_CELLS = tuple(key for key in FieldSpec.__struct_fields__ if key not in COMMON_CELLS)
# Matches text that a line of a value map can hold only in quotes.
_NEEDS_QUOTES = re.compile(r'\A\Z|\A[\s"]|\s\Z|[=\r\n]')


class FieldRow(NamedTuple):
    # None for a field that has no known column.
    header: str | None
    is_in_file: bool
    # The controls' texts. `role` is field, alias, skip, empty, or in DERIVED or COLUMN_NAMES.
    cells: dict[str, str]
    # The row's entries in the schema. They stay exactly as they are, unless a cell is edited.
    spec: Json
    columns: Json


def rows_of(schema: Schema, headers: Sequence[str]) -> list[FieldRow]:
    """The file's columns come first, and an empty row last."""
    document = as_json(schema.document)
    specs, unused = dict(document["fields"]), dict(document.get("columns", {}))

    def row(header: str, meaning: Any, columns: Json, is_in_file: bool) -> FieldRow:
        name = meaning["field"] if isinstance(meaning, dict) else meaning
        spec = specs.pop(name, {})
        cells = _cells(_role(name, bool(spec)), spec)
        cells["name"] = name if cells["role"] in ("field", "alias") else as_name(header)
        cells["map"] = map_text(meaning["values"]) if isinstance(meaning, dict) else ""
        return FieldRow(header, is_in_file, cells, spec, columns)

    rows = []
    for header in dict.fromkeys(headers):
        if header and header not in (IDENTITY_COLUMN, *REJECT_COLUMNS):
            absent = (x for x in unused if x not in headers)
            key = header if header in unused else spelt_alike(header, absent)
            columns = {} if key is None else {key: unused.pop(key)}
            meaning = _implied(header, schema) if key is None else columns[key]
            rows.append(row(header, meaning, columns, is_in_file=True))
    rows += [row(key, x, {key: x}, is_in_file=False) for key, x in unused.items()]
    for name, spec in (specs | document.get("derived", {})).items():
        role = next((key for key in DERIVED if key in spec), "field")
        rows.append(FieldRow(None, False, _cells(role, spec) | {"name": name}, spec, {}))
    return [*rows, FieldRow(None, False, _cells("", {}), {}, {})]


def _implied(header: str, schema: Schema) -> str | None:
    """Returns the name that the importer gives a header: empty if unknown, and None if skipped."""
    found, unknown = match_headers([header], schema, BOOK, {})
    return next(iter(found), "" if unknown else None)


def _role(name: str | None, has_own_field: bool) -> str:
    if has_own_field:
        return "field"
    if name is None:
        return "skip"
    return name if name in ("", *COLUMN_NAMES) else "alias"


def _cells(role: str, spec: Json) -> dict[str, str]:
    cells = {key: as_text(spec.get(key)) for key in (*COMMON_CELLS, *FIELD_CELLS)}
    return cells | {
        "role": role,
        "name": "",
        "header": "",
        "map": "",
        "type": spec.get("type", "number"),
        "use": spec.get("use", "score"),
        # This checkbox is labelled “May be left out”.
        "required": "on" * (spec.get("required") is False),
        "monitor": "on" * bool(spec.get("monitor")),
        "unconfirmed": "on" * bool(spec.get("unconfirmed")),
        "immutable": "on" * bool(spec.get("immutable")),
        "operands": as_text(spec.get("ratio") or spec.get("product")),
        "formula": as_text(spec.get("formula")),
    }


def map_text(values: Json) -> str:
    def side(text: str) -> str:
        return orjson.dumps(text).decode() if _NEEDS_QUOTES.search(text) else text

    lines = (
        f"{side(cell)} = {'' if x is None else side(as_text(x))}" for cell, x in values.items()
    )
    return "\n".join(line.rstrip() for line in lines)


def map_entries(text: str, left_side: str = "cell") -> Iterator[tuple[str, str]]:
    """Yields the two sides of each line of a value map."""

    def side(written: str) -> str:
        return str(orjson.loads(written)) if written.startswith('"') else written

    for line in filter(str.strip, re.split(r"\r?\n", text)):
        try:
            [(cell, value)] = re.findall(r'\A\s*("(?:[^"\\]|\\.)*"\s*|[^="][^=]*)=(.*)', line)
            yield side(cell.strip()), side(value.strip())
        except ValueError:
            raise BadCell(f"Write each line as {left_side} = value, not {quoted(line)}.") from None
