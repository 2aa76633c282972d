"""What makes a schema document valid."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from marshmallow import ValidationError, fields, validate

from service.domain import limits
from service.domain.schema.document import DerivedSpec, FieldSpec, SchemaDocument, ValueMap
from service.domain.schema.fields import COLUMN_NAMES, CREDIT_LINE, RESERVED, Field, Schema
from service.domain.structs import Json
from service.domain.text import folded, quoted, suggestion
from service.domain.validation import (
    Text,
    ValidationSchema,
    invalid,
    load,
    validation_schema_for,
)

_PLAIN_NAMES = {"min": "least value", "max": "greatest value"}


class _ValueMapValidationSchema(ValidationSchema):
    field = Text(required=True)
    values = fields.Dict(
        Text(0),
        fields.Raw(allow_none=True),
        required=True,
        validate=validate.Length(
            1, limits.CATEGORY_VALUES, error="Must hold {min} to {max} items."
        ),
    )


class _ColumnMeaning(Text):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(value, dict):
            return super()._deserialize(value, *args, **kwargs)
        if any(
            isinstance(x, list | dict)
            for x in _ValueMapValidationSchema().load(value)["values"].values()
        ):
            raise ValidationError("Each value must become a single value, or null.")
        return value


class _Outline(ValidationSchema):
    currency = Text(validate=validate.Regexp(r"[A-Z]{3}\Z", error="Must be a code such as USD."))
    declared = fields.Dict(data_key="fields", required=True)
    derived = fields.Dict(load_default=dict)
    columns = fields.Dict(
        Text(0), _ColumnMeaning(allow_none=True), validate=validate.Length(max=limits.FILE_COLUMNS)
    )


def parse_schema(given: object) -> Schema:
    outline = load(_Outline(), given, "invalid_schema")
    sections = outline["declared"], outline["derived"]
    if not sections[0] or sum(map(len, sections)) > limits.FIELDS:
        error = f"A schema has 1 to {limits.FIELDS} fields, derived ones included."
        raise invalid({"fields": [error]}, "invalid_schema")
    errors: Json = {}
    for struct, specs in zip((FieldSpec, DerivedSpec), sections, strict=True):
        check = validation_schema_for(struct)().validate
        errors |= {name: found for name, spec in specs.items() if (found := check(spec))}
    if not errors:
        schema = Schema(msgspec.convert(given, SchemaDocument))
        errors = {name: found for name, found in _errors(schema) if found}
    if errors:
        raise invalid(errors, "invalid_schema")
    return schema


def _errors(schema: Schema) -> Iterator[tuple[str, list[str]]]:
    for name, spec in schema.document.fields.items():
        yield name, [*_name_errors(name), *_field_errors(schema.fields[name], spec)]
    for name, derived in (schema.document.derived or {}).items():
        yield name, [*_name_errors(name), *_derived_errors(schema.derived[name], derived, schema)]
    if sum(len(field.features) for field in schema.columns.values()) > limits.DECLARED_FEATURES:
        yield "features", [f"A schema has at most {limits.DECLARED_FEATURES} features."]
    strays = set(schema.headers.values()) - {None, *schema.fields, *COLUMN_NAMES}
    misfits = [
        f"{quoted(header)}: {error}"
        for header, value_map in schema.value_maps.items()
        if value_map.field not in strays
        for error in _value_map_errors(value_map, schema)
    ]
    yield "columns", [*(f"{quoted(name)} is no field." for name in strays), *misfits]


def _value_map_errors(value_map: ValueMap, schema: Schema) -> Iterator[str]:
    flags = {name: Field.of(name, FieldSpec("boolean")) for name in ("approved", "defaulted")}
    field = (flags | {"credit_line": CREDIT_LINE} | schema.fields).get(value_map.field)
    if not field:
        yield f"{value_map.field} takes no values."
        return
    meanings: dict[str, object] = {}
    for cell, value in value_map.values.items():
        if value is not None and (error := field.error(value)):
            yield f"What {quoted(cell)} becomes does not fit {field.name}. {error}"
        if meanings.setdefault(folded(cell), value) != value:
            yield f"{quoted(cell)} has two meanings, since case and spaces do not count."


def _name_errors(name: str) -> Iterator[str]:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or len(name) > limits.NAME_CHARACTERS:
        yield (
            "A name starts with a letter, holds only a-z, 0-9 and _, "
            f"and has at most {limits.NAME_CHARACTERS} characters."
        )
    if name in RESERVED:
        yield "This name is reserved. Choose another."


def _field_errors(field: Field, spec: FieldSpec) -> Iterator[str]:
    misplaced = {
        "category": ("min", "max", "features", "groups", "percent", "direction"),
        "boolean": ("min", "max", "features", "groups", "percent", "values"),
    }.get(field.type, ("values",))
    for key in misplaced:
        if getattr(spec, key) is not None:
            yield f"A {field.type} field takes no {_PLAIN_NAMES.get(key, key)}."
    if field.missing_codes and not field.is_numeric:
        yield f"A {field.type} field takes no numbers as codes for no value."
    if field.missing_words and spec.required:
        yield "A field with text among its codes for no value cannot be required."
    if any(map(field.is_missing_word, field.values)):
        yield "One of its values is also a missing code."
    if field.type == "category" and not field.values:
        yield "A category needs its values."
    if len(set(field.values)) < len(field.values):
        yield "Its values must differ from each other."
    if spec.monitor is not None and field.use != "rules":
        yield "Only a field that is for rules only can also be monitored."
    if field.group_starts and not field.is_monitored:
        yield "Only a monitored field takes groups."
    if list(field.group_starts) != sorted(set(field.group_starts)):
        yield "Its groups must start at rising values."
    if field.min > field.max:
        yield "Its least value is above its greatest."
    if field.direction and field.min < 0 and _has_even_power(field):
        yield "An even power keeps a direction only on values from 0 up. Set its least value to 0."


def _derived_errors(field: Field, spec: DerivedSpec, schema: Schema) -> Iterator[str]:
    if field.name in schema.fields:
        yield "A field has this name already."
    if bool(spec.ratio) == bool(spec.product):
        yield "Give either ratio or product."
        return
    for name in field.operands:
        if name not in schema.fields or not schema.fields[name].is_numeric:
            yield f"{quoted(name)} is no numeric field.{suggestion(name, schema.fields)}"
            return
        if schema.fields[name].use not in ("score", field.use):
            yield f"{name} has use {schema.fields[name].use}, which this field would get around."
    first, second = (schema.fields[name] for name in field.operands)
    directions = schema.directions_of(field) if field.use == "score" else set()
    if len(directions) > 1:
        yield "Its direction and those of its two fields contradict each other."
    inherits = first.direction or second.direction
    if directions and (inherits or _has_even_power(field)) and min(first.min, second.min) < 0:
        names = f"{first.name} and {second.name}"
        yield f"To keep a direction, {names} need a least value of 0 or more."


def _has_even_power(field: Field) -> bool:
    return any(text in ("^2", "^4", "^6", "^8", "^10") for text in field.features)
