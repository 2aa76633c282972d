"""Validates applicants and historical records against a schema."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from math import nan
from typing import Any

import marshmallow
import msgspec
import numpy as np
from marshmallow import fields, validate

from service.domain import limits
from service.domain.schema.columns import Columns
from service.domain.schema.fields import IDS, Field, Schema
from service.domain.schema.matrix import derive, gathered, matrix_of
from service.domain.structs import Json
from service.domain.validation import (
    Flag,
    Id,
    Number,
    Timestamp,
    ValidationSchema,
    invalid,
    refuse,
    text_error,
)
from service.learning.arrays import Floats, floats

_MOST_BAD_ROWS = 20
_NONE = type(None)
_NUMBERS = list[float | None]


class ApplicantValidationSchema(ValidationSchema):
    external_id = Id(allow_none=True)
    subject_id = Id(allow_none=True)


class RecordValidationSchema(ApplicantValidationSchema):
    decided_at = Timestamp(allow_none=True)
    approved = Flag(allow_none=True)
    credit_line = Number(allow_none=True, validate=validate.Range(min=0))
    defaulted = Flag(allow_none=True)


class _Value(fields.Raw):
    def __init__(self, field: Field, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._field = field

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if self._field.is_missing_word(value):
            return None
        refuse(self._field.error(value))
        return value


def applicant_validation_schema(
    base: type[ValidationSchema], schema: Schema, extra: Sequence[Field] = ()
) -> marshmallow.Schema:
    """Extends `base` with the schema's fields. The `extra` fields are optional."""
    required = {name for name, field in schema.fields.items() if field.required}
    return base.from_dict(
        {
            field.name: _Value(
                field,
                required=field.name in required,
                allow_none=field.name not in required,
                error_messages={"required": "Is required.", "null": "Is required, but null."},
            )
            for field in (*schema.fields.values(), *extra)
        }
    )()


def load_rows(validator: marshmallow.Schema, rows: Sequence[Any], single: bool) -> list[Json]:
    """Returns all rows, or raises errors that are keyed by field, or by index for a list."""
    loaded, errors = [], {}
    for index, row in enumerate(rows):
        try:
            loaded.append(validator.load(row))
        except marshmallow.ValidationError as error:
            errors[index] = error.messages_dict
            if len(errors) == _MOST_BAD_ROWS:
                break
    if errors:
        raise invalid(errors[0] if single else errors)
    return loaded


def _names_in(rows: Sequence[Any]) -> set[str] | None:
    """Returns the keys of all the rows, or None if a row is not an object."""
    if isinstance(rows, Columns):
        return set(rows.by_name)
    return set().union(*rows) if set(map(type, rows)) <= {dict} else None


def _numbers_in(rows: Sequence[Any], names: list[str]) -> Floats | None:
    """Returns a column for each name, or None if a value is neither a number nor missing."""
    if names and isinstance(rows, Columns):
        absent = np.full(len(rows), nan)
        arrays: list[Any] = [rows.by_name.get(name, absent) for name in names]
        if all(isinstance(x, np.ndarray) and x.dtype == float for x in arrays):
            return np.column_stack(arrays)
    try:
        flat = msgspec.convert(gathered(rows, names), _NUMBERS)
    except msgspec.ValidationError:
        return None
    return floats(flat).reshape(len(rows), len(names))


class ApplicantReader:
    """Validates applicants against a version's schema. It accepts other schemas' fields too.

    Whole columns are checked at once, for speed. If that check fails, marshmallow decides.
    """

    def __init__(self, schema: Schema, *others: Schema) -> None:
        self._schema = schema
        accepted = {name: field for other in others for name, field in other.fields.items()}
        self._extra = [field for name, field in accepted.items() if name not in schema.fields]
        self._known = frozenset([*schema.fields, *accepted, *IDS])
        self._by_value: list[tuple[str, Callable[[Any], str | None]]] = [
            *((name, text_error) for name in IDS),
            *((field.name, field.error) for field in self._extra),
        ]
        numeric = [field for field in schema.fields.values() if field.is_numeric]
        self._numeric_names = [field.name for field in numeric]
        self._numeric_at = np.array([schema.position[f.name] for f in numeric], dtype=np.intp)
        self._low = np.array([max(field.min, -limits.NUMBER) for field in numeric], float)
        self._high = np.array([min(field.max, limits.NUMBER) for field in numeric], float)
        self._required = np.array([field.required for field in numeric], bool)
        self._whole = [i for i, field in enumerate(numeric) if field.type == "integer"]
        self._with_codes = [(i, f.missing_codes) for i, f in enumerate(numeric) if f.missing_codes]
        self._coded = [
            (name, schema.position[name], f.codes | ({} if f.required else {None: nan}))
            for name, f in schema.fields.items()
            if not f.is_numeric
        ]

    @cached_property
    def validation_schema(self) -> marshmallow.Schema:
        return applicant_validation_schema(ApplicantValidationSchema, self._schema, self._extra)

    def read(self, rows: Sequence[Any], single: bool = False) -> Floats:
        matrix = self.by_column(rows)
        if matrix is None:
            return matrix_of(self._schema, load_rows(self.validation_schema, rows, single))
        return matrix

    def read_valid(self, rows: Sequence[Any]) -> tuple[Floats, list[bool]]:
        """Returns the matrix and whether each row is valid. An invalid row has no values."""
        if (matrix := self.by_column(rows)) is not None:
            return matrix, [True] * len(rows)
        loaded: list[Json | None] = [None] * len(rows)
        for index, row in enumerate(rows):
            with suppress(marshmallow.ValidationError):
                loaded[index] = self.validation_schema.load(row)
        return matrix_of(self._schema, [x or {} for x in loaded]), [x is not None for x in loaded]

    def by_column(self, rows: Sequence[Any]) -> Floats | None:
        """Returns the matrix, or None if any row fails the fast check."""
        names, given = self._numeric_names, _names_in(rows)
        if given is None or not self._known >= given:
            return None
        for name, error in self._by_value:
            if name in given and any(error(x) for x in gathered(rows, [name]) if x is not None):
                return None
        numbers = _numbers_in(rows, names)
        if numbers is None or np.count_nonzero(np.isnan(numbers) & self._required):
            return None
        for index, codes in self._with_codes:
            for code in codes:
                numbers[numbers[:, index] == code, index] = nan
        if np.count_nonzero((numbers < self._low) | (numbers > self._high)):
            return None
        if self._whole and np.count_nonzero(numbers[:, self._whole] % 1 > 0):
            return None
        if len(names) == len(self._schema.columns):
            return numbers
        matrix = np.empty((len(rows), len(self._schema.columns)))
        matrix[:, self._numeric_at] = numbers
        for name, index, table in self._coded:
            values = gathered(rows, [name])
            # In Python 1 equals True, so the types must be checked as well as the values.
            if not set(map(type, values)) <= {str, bool, _NONE} or not table.keys() >= set(values):
                return None
            matrix[:, index] = floats([*map(table.__getitem__, values)])
        return derive(self._schema, matrix)
