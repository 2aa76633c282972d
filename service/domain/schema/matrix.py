"""Applicants as a matrix: a column for each field, categories by code, NaN for missing."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from math import nan
from operator import itemgetter
from typing import Any

import numpy as np

from service.domain import limits
from service.domain.checks import Json
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats


def gathered(rows: Sequence[Json], names: Sequence[str]) -> list[Any]:
    """The named values of each row in turn, and None for any that is absent."""
    if len(names) > 1:
        with suppress(KeyError):
            return list(chain.from_iterable(map(itemgetter(*names), rows)))
    flat: list[Any] = []
    for row in rows:
        flat += map(row.get, names)
    return flat


def matrix_of(schema: Schema, rows: Sequence[Json]) -> Floats:
    """Stored values as numbers. One that its field cannot hold counts as missing."""
    matrix = np.empty((len(rows), len(schema.columns)))
    names = [name for name, field in schema.fields.items() if field.is_numeric]
    flat = gathered(rows, names)
    if not set(map(type, flat)) <= {int, float, type(None)}:
        flat = [value if type(value) in (int, float) else None for value in flat]
    numbers = np.fromiter(flat, float, len(flat)).reshape(len(rows), len(names))
    matrix[:, [schema.position[name] for name in names]] = numbers
    for index, (name, field) in enumerate(schema.fields.items()):
        if not field.is_numeric:
            kind, values = str if field.type == "category" else bool, gathered(rows, [name])
            matrix[:, index] = [field.codes.get(x, nan) if type(x) is kind else nan for x in values]
        for code in field.missing_codes:
            matrix[matrix[:, index] == code, index] = nan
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
