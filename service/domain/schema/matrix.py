"""Applicants as a matrix: a column for each field, categories by code, NaN for missing."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from math import nan
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from service.domain import limits
from service.domain.formulas.evaluation import Evaluation
from service.domain.schema.columns import Columns
from service.domain.schema.field_texts import values_in
from service.domain.schema.fields import Schema
from service.domain.structs import Json
from service.learning.arrays import Floats, floats

_Gather = Callable[[list[str]], list[Any]]


def gathered(rows: Sequence[Json], names: Sequence[str]) -> list[Any]:
    """Returns the named values of each row in one flat list, with None for an absent value."""
    if isinstance(rows, Columns):
        columns = [*map(rows.column, names)]
        return list(
            columns[0] if len(names) == 1 else chain.from_iterable(zip(*columns, strict=True))
        )
    if len(names) == 1:
        return [row.get(names[0]) for row in rows]
    if names and rows:
        # Parsed rows share their key objects, and a lookup by the identical object is fastest.
        own = {key: key for key in rows[0]}
        with suppress(KeyError):
            return list(chain.from_iterable(map(itemgetter(*(own[x] for x in names)), rows)))
    flat: list[Any] = []
    for row in rows:
        flat += map(row.get, names)
    return flat


def matrix_of(schema: Schema, rows: Sequence[Json]) -> Floats:
    """Converts stored values to numbers. A value that its field cannot hold counts as missing."""
    return _matrix(
        schema,
        len(rows),
        lambda names: _only_numbers(gathered(rows, names)),
        partial(gathered, rows),
    )


def matrix_of_texts(schema: Schema, texts: Sequence[str]) -> Floats:
    """Like `matrix_of`, for rows that are still JSON text."""

    def numbers_of(names: list[str]) -> list[Any]:
        try:
            return values_in(texts, names, float | None)
        except msgspec.ValidationError:
            return _only_numbers(values_in(texts, names))

    return _matrix(schema, len(texts), numbers_of, partial(values_in, texts))


def _only_numbers(values: list[Any]) -> list[Any]:
    if set(map(type, values)) <= {int, float, type(None)}:
        return values
    return [value if type(value) in (int, float) else None for value in values]


def _matrix(schema: Schema, rows: int, numbers_of: _Gather, values_of: _Gather) -> Floats:
    matrix = np.empty((rows, len(schema.columns)))
    if numeric := [name for name, field in schema.fields.items() if field.is_numeric]:
        numbers = floats(numbers_of(numeric)).reshape(rows, len(numeric))
        matrix[:, [schema.position[name] for name in numeric]] = numbers
    if coded := [name for name, field in schema.fields.items() if not field.is_numeric]:
        flat = values_of(coded)
        for place, field in enumerate(schema.fields[name] for name in coded):
            kind, values = str if field.type == "category" else bool, flat[place :: len(coded)]
            codes = [field.codes.get(x, nan) if type(x) is kind else nan for x in values]
            matrix[:, schema.position[field.name]] = codes
    for index, field in enumerate(schema.fields.values()):
        for code in field.missing_codes:
            matrix[matrix[:, index] == code, index] = nan
    return derive(schema, matrix)


def derive(schema: Schema, matrix: Floats) -> Floats:
    """Fills the derived columns in place."""
    evaluation = Evaluation(lambda name: matrix[:, schema.position[name]], len(matrix))
    for name, spec in (schema.document.derived or {}).items():
        # A ratio or a product cancels no digits, and stored models were fitted on all of them.
        column = evaluation(schema.scope.names[name], trimmed=bool(spec.formula))
        matrix[:, schema.position[name]] = column.clip(-limits.NUMBER, limits.NUMBER)
    return matrix
