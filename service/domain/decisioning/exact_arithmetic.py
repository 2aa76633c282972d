"""Compares values with a policy's limits as decimal arithmetic would, without rounding error.

Floats settle every row that is clear of a limit. Exact fractions settle the few other rows.
"""

from decimal import Decimal
from fractions import Fraction

import numpy as np

from service.domain.schema.fields import Schema
from service.learning.arrays import Floats

# Far more than the error of a few operations, which is about 1e-16 each.
_RELATIVE_ERROR = 1e-13


def as_written(number: float) -> Fraction:
    """Returns the shortest decimal that parses to this float, which is what a person typed."""
    return Fraction(Decimal(str(number)))


def too_close(computed: Floats, limits: Floats | float, slack: float = 0) -> list[int]:
    """Returns the rows where rounding error could put a value on the wrong side of its limit."""
    close = np.abs(computed - limits) <= _RELATIVE_ERROR * np.abs(computed) + slack
    return list(close.nonzero()[0].tolist())


class Quantity:
    """A numeric field, given or derived, times a factor."""

    def __init__(self, name: str, schema: Schema, times: float = 1) -> None:
        self.field, self._column = schema.columns[name], schema.position[name]
        self._operands = [schema.position[operand] for operand in self.field.operands]
        self._times, self._exact_times = times, as_written(times)

    def roughly(self, values: Floats) -> Floats:
        return values[:, self._column] * self._times

    def exactly(self, row: Floats) -> Fraction:
        if not self._operands:
            return as_written(row[self._column]) * self._exact_times
        first, second = (as_written(row[column]) for column in self._operands)
        combined = first / second if self.field.operation == "ratio" else first * second
        return combined * self._exact_times

    def against(self, values: Floats, limits: Floats) -> Floats:
        """Returns floats that compare with the sorted `limits` as the exact values would."""
        computed = self.roughly(values)
        if not self._operands and self._times == 1:
            # Reading decimals as floats keeps their order. Only arithmetic can upset it.
            return computed
        nearest = limits[np.searchsorted((limits[:-1] + limits[1:]) / 2, computed)]
        for row in too_close(computed, nearest):
            limit = nearest[row]
            excess = self.exactly(values[row]) - as_written(limit)
            beyond = np.nextafter(limit, np.inf if excess > 0 else -np.inf)
            computed[row] = beyond if excess else limit
        return computed
