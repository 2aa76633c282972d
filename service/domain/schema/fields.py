"""A schema and its fields, with their defaults filled in."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from service.domain.schema.document import (
    DerivedSpec,
    FieldSpec,
    FieldType,
    Percent,
    SchemaDocument,
    Use,
    ValueMap,
)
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


@dataclass(frozen=True)
class Field:
    name: str
    type: FieldType
    required: bool
    use: Use
    label: str
    reason: str | None
    direction: int
    features: tuple[str, ...]
    min: float
    max: float
    values: tuple[str, ...]
    missing_codes: tuple[float, ...]
    # The missing codes that are text. Unlike a numeric code, such a code is not stored.
    missing_words: tuple[str, ...]
    percent: Percent | None
    is_unconfirmed: bool
    is_monitored: bool
    # The values at which a monitored number starts a new group.
    group_starts: tuple[float, ...]
    # For a derived field: `ratio` or `product`, and the two fields that it combines.
    operation: str | None
    operands: tuple[str, ...]

    @classmethod
    def of(cls, name: str, spec: FieldSpec | DerivedSpec) -> "Field":
        given, operation, operands = FieldSpec("number", required=False), None, None
        if isinstance(spec, FieldSpec):
            given = spec
        else:
            operation, operands = ("ratio", spec.ratio) if spec.ratio else ("product", spec.product)
        codes = given.missing_codes or ()
        missing_words = tuple(code for code in codes if isinstance(code, str))
        return cls(
            name=name,
            type=given.type,
            required=given.required is not False and spec.use != "monitor" and not missing_words,
            use=spec.use or "score",
            label=spec.label or name.replace("_", " ").capitalize(),
            reason=spec.reason,
            direction=DIRECTIONS[spec.direction],
            features=("auto",) if spec.features is None else spec.features,
            min=-math.inf if given.min is None else given.min,
            max=math.inf if given.max is None else given.max,
            values=given.values or (),
            missing_codes=tuple(code for code in codes if not isinstance(code, str)),
            missing_words=missing_words,
            percent=given.percent,
            is_unconfirmed=bool(given.unconfirmed) and spec.use in (None, "score"),
            is_monitored=spec.use == "monitor" or bool(given.monitor),
            group_starts=given.groups or (),
            operation=operation,
            operands=operands or (),
        )

    @property
    def is_numeric(self) -> bool:
        return self.type in ("number", "integer")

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


CREDIT_LINE = Field.of("credit_line", FieldSpec("number", min=0, required=False))


class Schema:
    """A schema with its defaults filled in. A matrix has a column for each of `columns`."""

    def __init__(self, document: SchemaDocument) -> None:
        self.document = document
        self.currency = document.currency or "USD"
        self.fields = {name: Field.of(name, spec) for name, spec in document.fields.items()}
        self.derived = {n: Field.of(n, spec) for n, spec in (document.derived or {}).items()}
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

    def only(self, names: Iterable[str]) -> "Schema":
        """Returns a schema of only these columns and the fields that they are derived from."""
        wanted = {needed for name in names for needed in (name, *self.columns[name].operands)}
        ordered, derived = (
            sorted(wanted, key=self.position.__getitem__),
            self.document.derived or {},
        )
        return Schema(
            SchemaDocument(
                fields={
                    name: self.document.fields[name] for name in ordered if name in self.fields
                },
                derived={name: derived[name] for name in ordered if name in derived},
            )
        )

    def directions_of(self, field: Field) -> set[int]:
        """Returns the field's own direction, and those that a derived field's operands imply."""
        sides = (1, -1 if field.operation == "ratio" else 1)
        inherited = zip(field.operands, sides, strict=False)
        return {field.direction, *(self.fields[n].direction * side for n, side in inherited)} - {0}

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
            missing_is_highest=field.operation == "ratio"
            and bool((divisor := self.fields[field.operands[1]]).direction)
            and divisor.min <= 0,
            is_computed=bool(field.operation),
        )


def unmonitored(*schemas: Schema) -> set[str]:
    """Returns the fields that an officer may read. A removed field may have been monitored."""
    fields = {name for schema in schemas for name in schema.fields}
    return fields - {name for schema in schemas for name in schema.monitored}
