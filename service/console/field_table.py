"""The editable table of fields: fills its form from a schema, and reads a schema back from it."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct, json

from service.console.advice import worded
from service.console.field_rows import (
    COMMON_CELLS,
    DERIVED,
    FIELD_CELLS,
    FieldRow,
    map_entries,
    rows_of,
)
from service.console.forms import Form
from service.console.input_values import as_text, read_list, read_number, read_value
from service.console.three_way_merge import Merge
from service.domain.errors import Invalid, Malformed, Problem
from service.domain.schema.document import FieldSpec, SchemaDocument
from service.domain.schema.fields import Field, Schema
from service.domain.schema.validation import parse_schema, parse_structure, schema_errors
from service.domain.strict_json import parse_json
from service.domain.structs import Json, as_json
from service.domain.text import quoted
from service.domain.validation import paths_of
from service.files.cells import BadCell
from service.files.headers import header_key
from service.files.proposal.propose import Proposal
from service.reports.book_tables import schema_changes
from service.reports.wording import Table

_CORRECTED = "Your corrections in the table are kept, and take priority over these notes."
_TYPES_OF_ROLES: Json = {"approved": "boolean", "defaulted": "boolean", "credit_line": "number"}


class _Origin(Struct):
    """What the table was drawn from. A hidden control carries it."""

    schema: SchemaDocument
    headers: list[str]
    # The stored schema that the person has seen, and the schema that they began to edit.
    stored: SchemaDocument
    unedited: SchemaDocument
    # The notes of the last schema proposal.
    notes: list[str] = []


class FieldTable:
    def __init__(self, form: Form, stored: Schema, has_book: bool) -> None:
        self._form, self._stored = form, stored.document
        # The names under which records may hold values.
        self._in_use = stored.fields.keys() if has_book else ()
        self.conflicts: Table | None = None
        self._origin = _Origin(self._stored, [], self._stored, self._stored)
        if sent := form.text("origin"):
            try:
                self._origin = json.decode(sent, type=_Origin)
            except msgspec.DecodeError:
                raise Malformed("bad_form", "This form is damaged. Reload it.") from None
        self.rows = rows_of(Schema(self._origin.schema), self._origin.headers)
        if not sent:
            self._draw()

    @property
    def origin(self) -> str:
        return json.encode(self._origin).decode()

    @property
    def notes(self) -> list[str]:
        is_edited = self._origin.notes and self._origin.schema != self._origin.unedited
        return [_CORRECTED] * bool(is_edited) + self._origin.notes

    @property
    def amounts(self) -> list[tuple[str, str]]:
        """The name and the label of each field that could hold the amount requested."""
        fields = Schema(self._origin.schema).fields.values()
        return [(x.name, x.label) for x in fields if x.is_numeric and x.use != "monitor"]

    def show(self, document: SchemaDocument, headers: Sequence[str] | None = None) -> None:
        self._origin.schema = document
        self._origin.headers = self._origin.headers if headers is None else list(headers)
        self.rows = rows_of(Schema(document), self._origin.headers)
        self._draw()

    def _draw(self) -> None:
        cells = {f"row.{i}.{k}": x for i, row in enumerate(self.rows) for k, x in row.cells.items()}
        document = self._origin.schema
        whole = {"book_currency": document.currency, "requested": document.requested, "schema": ""}
        self._form.replace(("row.", *whole), cells | whole)

    def take_proposal(self, proposal: Proposal, outranks_edits: bool) -> None:
        """Merges a schema proposal with the person's corrections in the table."""
        edited, proposed = self._origin.schema, proposal.schema
        self._origin.notes = [*proposal.notes, *map(worded, proposal.advice)]
        winner, other = (proposed, edited) if outranks_edits else (edited, proposed)
        self._merge(self._origin.unedited, winner, other)
        self._origin.unedited = proposed

    def catch_up(self) -> Table:
        """Merges in a colleague's stored schema, and returns what saving would now change."""
        self.conflicts = self._merge(self._origin.stored, self._origin.schema, self._stored)
        self._origin.stored = self._origin.unedited = self._stored
        return schema_changes(self._stored, self._origin.schema)

    def _merge(self, base: SchemaDocument, winner: SchemaDocument, other: SchemaDocument) -> Table:
        merge = Merge(as_json(base), as_json(winner), as_json(other))
        self.show(msgspec.convert({"fields": {}} | merge.document, SchemaDocument))
        return merge.conflicts

    def read(self, values_under: Callable[[str], list[str]] = lambda header: []) -> Schema:
        """Raises if the table is not a valid schema, with each error on its control.

        A category that is given no values takes the values under its header in the file.
        """
        if pasted := self._form.text("schema"):
            try:
                schema = parse_schema(parse_json(pasted))
            except Problem as problem:
                raise Invalid("invalid_schema", "", {"schema": [problem.detail]}) from None
        else:
            for index, row in enumerate(self.rows):
                self._complete(f"row.{index}.", row, values_under)
            schema = _TableReader(self._form, self.rows, as_json(self._origin.schema)).schema()
        self.show(schema.document)
        return schema

    def _complete(self, at: str, row: FieldRow, values_under: Callable[[str], list[str]]) -> None:
        form, name = self._form, row.cells["name"]
        if form.text(f"{at}role") != "field":
            return
        if row.spec and name in self._in_use and form.text(f"{at}name") != name:
            detail = "Stored values would not follow a new name. Keep it, and change the label."
            form.error(f"{at}name", detail)
        is_bare = form.text(f"{at}type") == "category" and not form.texts("values", "map", under=at)
        if is_bare and row.is_in_file and row.header:
            form.entered[f"{at}values"] = as_text(values_under(row.header))


class _TableReader:
    """Reads only the cells that a person changed, so the rest of the schema stays as it was."""

    def __init__(self, form: Form, rows: list[FieldRow], before: Json) -> None:
        self._form, self._before = form, before
        self._rows = {f"row.{index}.": row for index, row in enumerate(rows)}
        self._row_of_field: dict[str, str] = {}
        self._row_of_column: dict[str, str] = {}
        form.currency = before.get("currency", "USD")

    def schema(self) -> Schema:
        document = self._document()
        self._form.check()
        try:
            schema = parse_structure(document)
            errors = list(schema_errors(schema))
        except Invalid as problem:
            errors = list(paths_of(problem.errors))
        for path, message in errors:
            self._form.error(self._control_for(path), message)
        self._form.check()
        return schema

    def _control_for(self, path: tuple[str, ...]) -> str:
        match path:
            case ("columns", header, key, *_) if header in self._row_of_column:
                return self._row_of_column[header] + ("name" if key == "field" else "map")
            case (name, key, *_) if name in self._row_of_field:
                return self._row_of_field[name] + (
                    "operands" if key in ("ratio", "product") else key
                )
        return {"currency": "book_currency", "requested": "requested"}.get(".".join(path), "")

    def _is_changed(self, at: str, *keys: str) -> bool:
        def plain(text: str) -> str:
            # A browser drops or rewrites the line breaks in a control.
            return re.sub(r"[\r\n]", "", text).strip()

        return any(plain(self._form.text(at + k)) != plain(self._rows[at].cells[k]) for k in keys)

    def _document(self) -> Json:
        form, sections = self._form, {"fields": Json(), "derived": Json(), "columns": Json()}
        for at in self._rows:
            role, name = form.text(f"{at}role"), form.text(f"{at}name")
            if role in ("field", "alias", *DERIVED) and not name:
                form.error(f"{at}name", "Fill this in.")
            elif not role and self._is_changed(at, "header"):
                form.error(f"{at}role", "Choose a role for this header.")
            elif role in ("field", *DERIVED):
                if self._row_of_field.setdefault(name, at) != at:
                    advice = "To read this column into that field, choose “Another row's field”."
                    form.error(f"{at}name", f"Another row has this name. {advice}")
                sections["fields" if role == "field" else "derived"][name] = self._spec(at, role)
        for at in self._rows:
            columns = self._columns(at, sections["fields"])
            sections["columns"] |= columns
            self._row_of_column |= dict.fromkeys(columns, at)
        currency = form.text("book_currency").upper()
        document: Json = {"currency": currency} if currency else {}
        for at, row in self._rows.items():
            # The choice follows its row to a new name, and goes if the row is no longer a field.
            is_chosen = row.cells["role"] == "field" and row.cells["name"] == form.text("requested")
            if is_chosen and form.text(f"{at}role") == "field":
                document["requested"] = form.text(f"{at}name")
        for key, found in sections.items():
            if found or key in self._before:
                # The rows follow the file's order, and the schema keeps its own.
                document[key] = {
                    x: found[x] for x in self._before.get(key, {}) if x in found
                } | found
        return document

    def _spec(self, at: str, role: str) -> Json:
        keys = (*COMMON_CELLS, *{"field": FIELD_CELLS, "formula": ("formula",)}.get(role, ()))
        spec = {key: x for key, x in self._rows[at].spec.items() if key in keys}
        spec |= {key: self._value(at, key) for key in keys if self._is_changed(at, key)}
        if role == "field":
            spec["type"] = self._form.text(f"{at}type")
            # A proposal gives most numbers a least value, which no one should have to clear.
            if spec["type"] in ("category", "boolean") and not self._is_changed(at, "min"):
                spec["min"] = None
        elif role == "formula":
            if not spec.get(role):
                self._form.error(at + role, "Fill this in.")
        else:
            spec[role] = self._form.read(f"{at}operands", read_list) or []
            if len(spec[role]) != 2:
                self._form.error(f"{at}operands", "Name two fields, separated by a semicolon.")
        return {key: value for key, value in spec.items() if value is not None}

    def _value(self, at: str, key: str) -> object:
        form, number = self._form, partial(read_number, currency=self._form.currency)

        def code(text: str) -> object:
            return number(text) if is_numeric and re.fullmatch(r"[-+.,0-9]+", text) else text

        is_numeric = form.text(f"{at}type") in ("number", "integer")
        readers: dict[str, Any] = {
            "min": number,
            "max": number,
            "values": read_list,
            "features": read_list,
            "missing_codes": lambda text: list(map(code, read_list(text, is_numeric))),
            "groups": lambda text: list(map(number, read_list(text, of_numbers=True))),
            "required": lambda _: False,
            "monitor": lambda _: True,
            "unconfirmed": lambda _: True,
            "immutable": lambda _: True,
        }
        return form.read(at + key, readers.get(key, str))

    def _columns(self, at: str, fields: Json) -> Json:
        form, row = self._form, self._rows[at]
        if not self._is_changed(at, "role", "name", "header", "map", "label", "type"):
            return row.columns
        role = form.text(f"{at}role")
        name = form.text(f"{at}name") if role in ("field", "alias") else role
        header = row.header if row.header is not None else form.text(f"{at}header")
        if role in ("", "skip", *DERIVED):
            is_skipped = role == "skip" or (row.is_in_file and bool(row.cells["role"]))
            meaning = None
            if not is_skipped:
                return {}
        else:
            spec = fields.get(name, {"type": _TYPES_OF_ROLES.get(name, "category")})
            target = Field(name, FieldSpec(spec["type"], values=spec.get("values")))
            values = form.read(f"{at}map", partial(self._value_map, target))
            meaning = {"field": name, "values": values} if values else name
        if (
            role == "field"
            and meaning == name
            and not row.columns
            and header_key(header or name) == header_key(name)
        ):
            return {}
        if row.header is None and not header and role != "field":
            form.error(f"{at}header", "Give the header of this row's column.")
        return dict.fromkeys(row.columns or [header or name], meaning)

    def _value_map(self, target: Field, text: str) -> Json:
        values = {}
        for cell, value in map_entries(text):
            if cell in values:
                raise BadCell(f"{quoted(cell)} has two lines.")
            try:
                values[cell] = read_value(value, target, self._form.currency) if value else None
            except BadCell as error:
                raise BadCell(f"What {quoted(cell)} becomes: {error}") from None
        return values
