"""A schema and its fields, with their defaults filled in."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from service.domain.formulas import tree
from service.domain.formulas.algebra import lower_bound, trend
from service.domain.formulas.tree import QUOTIENTS, SIGNED_QUOTIENT, Formula, ValueType
from service.domain.formulas.type_check import Scope
from service.domain.schema.document import DerivedSpec, FieldSpec, SchemaDocument, Use, ValueMap
from service.domain.schema.features import parse_feature
from service.domain.text import folded, listed, quoted
from service.domain.validation import number_error
from service.learning.terms import Input, plain

IDS = ("external_id", "subject_id")
RECORD_NAMES = (*IDS, "decided_at", "approved", "credit_line")
# A record may also carry its outcome, which is stored apart from it.
BOOK_NAMES = (*RECORD_NAMES, "defaulted")
RESERVED = (*BOOK_NAMES, "id", "intercept", "meta")
# The names that a book's column can map to. A field named default_date keeps its own column.
COLUMN_NAMES = (*BOOK_NAMES, "default_date")
DIRECTIONS = {"up": 1, "down": -1, None: 0}
_MONITORED = "{} is monitored, and may never affect a decision."


class Field:
    def __init__(self, name: str, spec: FieldSpec | DerivedSpec) -> None:
        self.name = name
        self.use: Use = spec.use or "score"
        self.label = spec.label or name.replace("_", " ").capitalize()
        self.reason = spec.reason
        self.direction = DIRECTIONS[spec.direction]
        self.features = ("auto",) if spec.features is None else spec.features
        # For a derived field, its formula. A ratio or a product is written as one too.
        self.formula: str | None = None
        if isinstance(spec, DerivedSpec):
            operands = " / ".join(spec.ratio or ()) or " * ".join(spec.product or ())
            self.formula = spec.formula or operands
            # In all other ways, a derived field is an optional number.
            spec = FieldSpec("number", required=False)
        self.type = spec.type
        self.is_numeric = spec.type in ("number", "integer")
        self.min = -math.inf if spec.min is None else spec.min
        self.max = math.inf if spec.max is None else spec.max
        self.values = spec.values or ()
        codes = spec.missing_codes or ()
        self.missing_codes = tuple(code for code in codes if not isinstance(code, str))
        # The missing codes that are text. Unlike a numeric code, such a code is not stored.
        self.missing_words = tuple(code for code in codes if isinstance(code, str))
        self.required = not (spec.required is False or self.use == "monitor" or self.missing_words)
        self.percent = spec.percent
        self.immutable = spec.immutable
        self.is_unconfirmed = bool(spec.unconfirmed) and self.use == "score"
        self.is_monitored = self.use == "monitor" or bool(spec.monitor)
        # The values at which a monitored number starts a new group.
        self.group_starts = spec.groups or ()

    @cached_property
    def codes(self) -> dict[Any, float]:
        """The number that stands for each value of a category or a boolean."""
        values = self.values if self.type == "category" else (False, True)
        return {value: float(code) for code, value in enumerate(values)}

    def value_of(self, code: float) -> str | bool:
        return self.values[int(code)] if self.type == "category" else bool(code)

    def is_missing_word(self, value: object) -> bool:
        return type(value) is str and any(folded(value) == folded(x) for x in self.missing_words)

    def error(self, value: Any) -> str | None:
        """Returns the validation error of a value that is not missing, or None if it is valid."""
        if self.type == "boolean":
            return None if type(value) is bool else f"Must be true or false, not {quoted(value)}."
        if self.type == "category":
            if type(value) is str and value in self.codes:
                return None
            return f"Must be one of {listed(map(quoted, self.values))}, not {quoted(value)}."
        if error := number_error(value):
            return error
        if value in self.missing_codes:
            return None
        if value < self.min:
            return f"Must be at least {plain(self.min)}, not {plain(value)}."
        if value > self.max:
            return f"Must be at most {plain(self.max)}, not {plain(value)}."
        return number_error(value, whole=self.type == "integer")


CREDIT_LINE = Field("credit_line", FieldSpec("number", min=0, required=False))


class Schema:
    """A schema with its defaults filled in. A matrix has a column for each of `columns`."""

    def __init__(self, document: SchemaDocument, signed_ratios: bool = False) -> None:
        """With `signed_ratios`, a ratio has a value even if its divisor is negative."""
        self.document, self._signed_ratios = document, signed_ratios
        self.currency = document.currency or "USD"
        self.fields = {name: Field(name, spec) for name, spec in document.fields.items()}
        self.derived = {n: Field(n, spec) for n, spec in (document.derived or {}).items()}
        stated = document.columns or {}
        self.value_maps = {header: x for header, x in stated.items() if isinstance(x, ValueMap)}
        # The field that each header means.
        self.headers = {
            header: x.field if isinstance(x, ValueMap) else x for header, x in stated.items()
        }
        self.columns = self.fields | self.derived
        self.position = {name: index for index, name in enumerate(self.columns)}
        self.scored = [name for name, field in self.columns.items() if field.use == "score"]
        self.unconfirmed = [name for name, field in self.fields.items() if field.is_unconfirmed]
        self.monitored = [name for name, field in self.fields.items() if field.is_monitored]

    @cached_property
    def scope(self) -> Scope:
        """The fields as formulas read them. A derived field with an error is among its `errors`."""
        types: dict[str, ValueType] = {"category": "text", "boolean": "boolean"}
        scope = Scope(
            {
                n: tree.name(n, types.get(x.type, "number"), x.values)
                for n, x in self.fields.items()
            },
            {n: _MONITORED.format(n) for n, x in self.fields.items() if x.use == "monitor"},
        )
        quotient = SIGNED_QUOTIENT if self._signed_ratios else "/"
        return scope.with_definitions(
            {
                name: x.formula
                or Formula(
                    quotient if x.ratio else "*", (*map(tree.name, x.ratio or x.product or ()),)
                )
                for name, x in (self.document.derived or {}).items()
            }
        )

    @cached_property
    def least(self) -> dict[str, float]:
        return {name: field.min for name, field in self.fields.items()}

    def sources(self, name: str) -> list[str]:
        """Returns the column's name, and the names of all that it is derived from."""
        return [*self.scope.names[name].names] if name in self.derived else [name]

    def only(self, names: Iterable[str]) -> "Schema":
        """Returns a schema of only these columns and those that they are derived from."""
        wanted = {needed for name in names for needed in self.sources(name)}
        fields = {name: x for name, x in self.document.fields.items() if name in wanted}
        derived = {name: x for name, x in (self.document.derived or {}).items() if name in wanted}
        return Schema(SchemaDocument(fields=fields, derived=derived), self._signed_ratios)

    def inherited_directions(self, field: Field) -> dict[str, float]:
        """For each directed source of a derived field, the direction that it implies, or NaN."""
        return {
            name: direction * trend(self.scope.names[field.name], name, self.least)
            for name in self.sources(field.name)[1:]
            if (direction := self.columns[name].direction)
        }

    def directions_of(self, field: Field) -> set[int]:
        inherited = (int(x) for x in self.inherited_directions(field).values() if x in (1, -1))
        return {field.direction, *inherited} - {0}

    def _is_infinite_when_missing(self, field: Field) -> bool:
        """Whether the field is a quotient whose divisor has a direction, and can fall to zero."""
        formula = self.scope.names[field.name] if field.formula else None
        while formula and formula.op == "name" and formula.arguments:
            [formula] = formula.arguments
        if not (formula and formula.op in QUOTIENTS):
            return False
        divisor = formula.arguments[1]
        is_directed = any(self.columns[name].direction for name in divisor.names)
        return is_directed and lower_bound(divisor, self.least) <= 0

    @cached_property
    def inputs(self) -> list[Input]:
        return [self._input(field) for field in self.columns.values()]

    def _input(self, field: Field) -> Input:
        if field.type == "category":
            return Input(field.name, "category", levels=field.values)
        if field.type == "boolean":
            return Input(field.name, "boolean", direction=field.direction)
        parsed = (parse_feature(field.name, text) for text in field.features)
        return Input(
            field.name,
            declared=tuple(dict.fromkeys(term for term in parsed if term)),
            auto="auto" in field.features,
            direction=sum(self.directions_of(field)),
            missing_is_highest=self._is_infinite_when_missing(field),
            is_computed=bool(field.formula),
        )


def unmonitored(*schemas: Schema) -> set[str]:
    """Returns the fields that an officer may read. A removed field may have been monitored."""
    fields = {name for schema in schemas for name in schema.fields}
    return fields - {name for schema in schemas for name in schema.monitored}
