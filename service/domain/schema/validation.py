"""Validates a schema document: first its structure, and then what its keys say together."""

import math
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from marshmallow import ValidationError, fields, validate

from service.domain import limits
from service.domain.formulas.algebra import lower_bound
from service.domain.schema.document import DerivedSpec, FieldSpec, SchemaDocument, ValueMap
from service.domain.schema.fields import COLUMN_NAMES, CREDIT_LINE, RESERVED, Field, Schema
from service.domain.structs import Json
from service.domain.text import folded, listed, quoted, suggestion
from service.domain.validation import Text, ValidationSchema, invalid, load, validation_schema_for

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


class _OutlineValidationSchema(ValidationSchema):
    currency = Text(validate=validate.Regexp(r"[A-Z]{3}\Z", error="Must be a code such as USD."))
    declared = fields.Dict(data_key="fields", required=True)
    derived = fields.Dict(load_default=dict)
    requested = Text()
    columns = fields.Dict(
        Text(0), _ColumnMeaning(allow_none=True), validate=validate.Length(max=limits.FILE_COLUMNS)
    )


def parse_schema(given: object) -> Schema:
    schema = parse_structure(given)
    errors: Json = {}
    for (name, *_), message in schema_errors(schema):
        if message not in errors.setdefault(name, []):
            errors[name].append(message)
    if errors:
        raise invalid(errors, "invalid_schema")
    return schema


def parse_structure(given: object) -> Schema:
    """Checks each key by itself. The result is valid only if it has no `schema_errors`."""
    outline = load(_OutlineValidationSchema(), given, "invalid_schema")
    sections = outline["declared"], outline["derived"]
    if not sections[0] or sum(map(len, sections)) > limits.FIELDS:
        error = f"A schema has 1 to {limits.FIELDS} fields, derived ones included."
        raise invalid({"fields": [error]}, "invalid_schema")
    errors: Json = {}
    for struct, specs in zip((FieldSpec, DerivedSpec), sections, strict=True):
        check = validation_schema_for(struct)().validate
        errors |= {name: found for name, spec in specs.items() if (found := check(spec))}
    if errors:
        raise invalid(errors, "invalid_schema")
    return Schema(msgspec.convert(given, SchemaDocument))


def schema_errors(schema: Schema) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yields each error with the path of the key to correct, such as `("income", "min")`."""
    for name, spec in schema.document.fields.items():
        for key, error in (*name_errors(name), *_field_errors(schema.fields[name], spec)):
            yield (name, key), error
    for name, derived in (schema.document.derived or {}).items():
        for key, error in (*name_errors(name), *_derived_errors(name, derived, schema)):
            yield (name, key), error
    if sum(len(field.features) for field in schema.columns.values()) > limits.DECLARED_FEATURES:
        yield ("features",), f"A schema has at most {limits.DECLARED_FEATURES} features."
    amounts = [x.name for x in schema.fields.values() if x.is_numeric and x.use != "monitor"]
    if (requested := schema.document.requested) and requested not in amounts:
        error = f"{quoted(requested)} is not a numeric field that decisions may read."
        yield ("requested",), error + suggestion(requested, amounts)
    known = {None, *schema.fields, *COLUMN_NAMES}
    for header, target in schema.headers.items():
        if target not in known:
            yield ("columns", header, "field"), f"{quoted(target)} is not a field."
        elif value_map := schema.value_maps.get(header):
            for error in _value_map_errors(value_map, schema):
                yield ("columns", header, "values"), f"{quoted(header)}: {error}"


def _value_map_errors(value_map: ValueMap, schema: Schema) -> Iterator[str]:
    flags = {name: Field(name, FieldSpec("boolean")) for name in ("approved", "defaulted")}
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


def name_errors(name: str) -> Iterator[tuple[str, str]]:
    most = limits.NAME_CHARACTERS
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or len(name) > most:
        rule = f"starts with a letter, holds only a-z, 0-9 and _, and has at most {most} characters"
        yield "name", f"A name {rule}."
    if name in RESERVED:
        yield "name", "This name is reserved. Choose another."


def _field_errors(field: Field, spec: FieldSpec) -> Iterator[tuple[str, str]]:
    misplaced = {
        "category": ("min", "max", "features", "groups", "percent", "direction"),
        "boolean": ("min", "max", "features", "groups", "percent", "values"),
    }.get(field.type, ("values",))
    for key in misplaced:
        if getattr(spec, key) is not None:
            yield key, f"A {field.type} field takes no {_PLAIN_NAMES.get(key, key)}."
    if field.missing_codes and not field.is_numeric:
        yield "missing_codes", f"A {field.type} field takes no numbers as codes for no value."
    if field.missing_words and spec.required:
        yield "missing_codes", "A field with text among its codes for no value cannot be required."
    if any(map(field.is_missing_word, field.values)):
        yield "values", "One of its values is also a code for no value."
    if field.type == "category" and not field.values:
        yield "values", "A category needs its values."
    if len(set(field.values)) < len(field.values):
        yield "values", "Its values must differ from each other."
    if spec.monitor is not None and field.use != "rules":
        yield "monitor", "Only a field that is for rules only can also be monitored."
    if field.group_starts and not field.is_monitored:
        yield "groups", "Only a monitored field takes groups."
    if list(field.group_starts) != sorted(set(field.group_starts)):
        yield "groups", "Its groups must start at rising values."
    if field.min > field.max:
        yield "min", "Its least value is above its greatest."
    if field.direction and field.min < 0 and _has_even_power(field):
        yield "min", "An even power keeps a direction only from 0 up. Set the least value to 0."


def _derived_errors(name: str, spec: DerivedSpec, schema: Schema) -> Iterator[tuple[str, str]]:
    field = schema.derived[name]
    key, *others = [x for x in ("formula", "ratio", "product") if getattr(spec, x)] or ["", ""]
    if name in schema.fields:
        yield "name", "A field has this name already."
        return
    if others:
        yield key or "ratio", "Give one of formula, ratio and product."
        return
    for operand in spec.ratio or spec.product or ():
        if operand not in schema.columns or not schema.columns[operand].is_numeric:
            hint = suggestion(operand, schema.fields)
            yield key, f"{quoted(operand)} is not a numeric field.{hint}"
            return
    if error := schema.scope.errors.get(name):
        yield key, error
        return
    if not (formula := schema.scope.names.get(name)):
        # Another derived field has the error of the cycle.
        return
    if formula.type != "number" or len(formula.names) == 1:
        yield key, "Must give a number that depends on a field. CASE makes one from a condition."
        return
    for source in schema.sources(name):
        if (use := schema.columns[source].use) not in ("score", field.use):
            yield key, f"{source} has the use {use}, which this field would get around."
    directions = schema.directions_of(field) if field.use == "score" else set()
    if len(directions) > 1:
        yield "direction", "Its direction and those of its fields contradict each other."
    inherited = schema.inherited_directions(field) if field.use == "score" else {}
    if unsure := listed(source for source, x in inherited.items() if math.isnan(x)):
        yield (
            "direction",
            f"To keep the direction of {unsure}, this field must move only one way with it. "
            "Give factors a least value of 0 or more, and divide last.",
        )
    elif directions and _has_even_power(field) and lower_bound(formula, schema.least) < 0:
        yield "direction", "To keep a direction, its fields need a least value of 0 or more."


def _has_even_power(field: Field) -> bool:
    return any(text in ("^2", "^4", "^6", "^8", "^10") for text in field.features)
