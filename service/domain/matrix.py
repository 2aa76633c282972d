"""Applicants as a matrix: a column for each field, categories by code, NaN for missing."""

from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np

from service.domain import limits
from service.domain.checks import Json
from service.domain.schema import Field, Schema
from service.learning.arrays import Floats


def column_of(field: Field, values: Sequence[Any]) -> Floats:
    """Stored values as numbers. One that this field cannot hold counts as missing."""
    if not field.is_numeric:
        kind = str if field.type == "category" else bool
        return np.array([field.codes.get(v, nan) if type(v) is kind else nan for v in values])
    if not set(map(type, values)) <= {int, float, type(None)}:
        values = [value if type(value) in (int, float) else None for value in values]
    column = np.array(values, dtype=float)
    column[np.isin(column, field.missing_codes)] = nan
    return column


def matrix_of(schema: Schema, rows: Sequence[Json]) -> Floats:
    matrix = np.empty((len(rows), len(schema.columns)))
    for index, (name, field) in enumerate(schema.fields.items()):
        matrix[:, index] = column_of(field, [row.get(name) for row in rows])
    return derive(schema, matrix)


def derive(schema: Schema, matrix: Floats) -> Floats:
    """Fill the derived columns in place."""
    for name, field in schema.derived.items():
        first, second = (matrix[:, schema.position[operand]] for operand in field.operands)
        with np.errstate(over="ignore"):
            if field.operation == "ratio":
                column = first / np.where(second == 0, nan, second)
            else:
                column = first * second
        matrix[:, schema.position[name]] = column.clip(-limits.NUMBER, limits.NUMBER)
    return matrix
