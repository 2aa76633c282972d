"""Works out formulas for many applicants at once, with the results that `exact.py` would give.

Numbers are floats, each with a bound on its rounding error. A comparison, a rounding or a divisor's
sign is settled exactly in the few rows where that error could change it. So every condition is
exact. In an array, NULL is NaN, a condition is 0 or 1, and text is its index in `choices`.
"""

import math
from collections.abc import Callable, Container, Iterator
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
from msgspec import Struct

from service.domain import limits
from service.domain.formulas.exact import exactly
from service.domain.formulas.tree import (
    COMPARISONS,
    QUOTIENTS,
    SELECTIONS,
    SIGNED_QUOTIENT,
    Formula,
    Value,
    as_float,
    as_written,
    literal,
)
from service.learning.arrays import Floats, Ints, Mask

# As a share of a result's magnitude. One operation really adds about 1e-16.
_ERROR_PER_NODE = 4e-15
_JUST_UNDER_ONE = 1 - 2**-53


class _Estimate(Struct, gc=False):
    # An array, or a float for a constant.
    value: Any
    # The size that the value would have if no digits had cancelled. None if none can have.
    magnitude: Any = None

    @property
    def size(self) -> Any:
        return abs(self.value) if self.magnitude is None else self.magnitude

    @property
    def cancellation(self) -> Any:
        """How many times its relative error has grown."""
        return 1.0 if self.magnitude is None else np.fmax(self.magnitude / abs(self.value), 1)


class Evaluation:
    """Remembers each result, so that a name that many formulas read is worked out once."""

    def __init__(self, column: Callable[[str], Floats], rows: int) -> None:
        """`column` returns the values of a name that has no definition."""
        self.column, self.rows = column, rows
        self._known: dict[Formula, _Estimate] = {}

    def __call__(self, formula: Formula, trimmed: bool = False) -> Floats:
        """`trimmed` drops the digits that may be rounding error, so that 0.1 + 0.2 is 0.3."""
        if formula.op == "literal":
            return np.full(self.rows, formula.number)
        try:
            with np.errstate(over="raise", under="raise", divide="ignore", invalid="ignore"):
                found = self._estimate(formula)
        except FloatingPointError:
            return self._in_halves(formula, trimmed)
        if not trimmed or formula.is_as_written:
            return np.asarray(found.value)
        error = np.fmax(_ERROR_PER_NODE * formula.size * found.size, 1e-300)
        scale = 10 ** np.floor(-np.log10(2 * error)).clip(min=0)
        return np.asarray(np.rint(found.value * scale) / scale + 0.0)

    def exactly(self, formula: Formula, row: int) -> Value:
        def read(name: Formula) -> Value:
            if math.isnan(x := float(self.column(name.value)[row])):
                return None
            if name.type == "number":
                return as_written(x)
            return name.choices[int(x)] if name.type == "text" else bool(x)

        return exactly(formula, read)

    def null_causes(
        self, formula: Formula, rows: Mask, fields: Container[str]
    ) -> Iterator[tuple[Mask, str | None]]:
        """Yields which of the `fields` make a formula NULL in these rows. None means none does."""
        if formula.op == "name" and formula.value in fields:
            yield rows, formula.value
            return
        for argument in formula.arguments:
            if argument.names and (own := rows & np.isnan(self(argument))).any():
                yield from self.null_causes(argument, own, fields)
        causes = [np.isnan(self(x)) for x in formula.arguments if x.names]
        if (others := rows & ~np.any(causes, axis=0)).any():
            yield others, None

    def _in_halves(self, formula: Formula, trimmed: bool) -> Floats:
        """Isolates each row that floats cannot hold, so that no row's result depends on another."""
        if self.rows == 1:
            value = self.exactly(formula, 0)
            x = formula.choices.index(value) if isinstance(value, str) else literal(value).number
            return np.array([x], float)

        def half(start: int, end: int) -> Floats:
            own = Evaluation(lambda name: self.column(name)[start:end], end - start)
            return own(formula, trimmed)

        return np.concatenate([half(0, self.rows // 2), half(self.rows // 2, self.rows)])

    def _estimate(self, formula: Formula) -> _Estimate:
        if (op := formula.op) == "literal":
            return _Estimate(formula.number)
        if (found := self._known.get(formula)) is None:
            if not formula.arguments:
                found = _Estimate(self.column(formula.value))
                # A subnormal float is far from its decimal. Scaling it raises an underflow.
                found.value * _JUST_UNDER_ONE
            elif op == "name":
                found = self._estimate(formula.arguments[0])
            elif op == "CASE" and formula.is_as_written:
                found = _Estimate(self._lookup(formula))
            elif op in ("CASE", "COALESCE"):
                found = self._selection(formula)
            elif formula.type == "boolean":
                found = _Estimate(self._condition(formula))
            else:
                found = self._arithmetic(formula)
            self._known[formula] = found
        return found

    def _recoded(self, formula: Formula, choices: tuple[str, ...]) -> _Estimate:
        """Gives text its index in other `choices`, or -1 if it is not among them."""
        if not formula.choices or formula.choices == choices:
            return self._estimate(formula)
        codes = [choices.index(x) if x in choices else -1 for x in formula.choices]
        if formula.op == "literal":
            return _Estimate(float(codes[0]))
        own = np.fmin(self._estimate(formula).value, len(codes))
        return _Estimate(np.array([*codes, np.nan])[own.astype(int)])

    def _lookup(self, case: Formula) -> Floats:
        """With no error bound to carry along, a branch that no row takes can be skipped."""
        arguments, taken, otherwise = case.arguments, [], case.arguments[-1]
        for when, result in zip(arguments[:-1:2], arguments[1::2], strict=True):
            holds = self._estimate(when).value == 1
            count = self.rows if holds is True else np.count_nonzero(holds)
            if count == self.rows:
                otherwise = result
                break
            if count:
                taken.append((holds, result))
        found = np.empty(self.rows)
        found[:] = self._recoded(otherwise, case.choices).value
        for holds, result in reversed(taken):
            np.putmask(found, holds, self._recoded(result, case.choices).value)
        return found

    def _selection(self, formula: Formula) -> _Estimate:
        *options, found = (self._recoded(x, formula.choices) for x in formula.operands)
        for index, option in reversed([*enumerate(options)]):
            if formula.op == "CASE":
                is_taken = self._estimate(formula.arguments[2 * index]).value == 1
            else:
                is_taken = ~np.isnan(option.value)
            is_intact = option.magnitude is None and found.magnitude is None
            found = _Estimate(
                np.where(is_taken, option.value, found.value),
                None if is_intact else np.where(is_taken, option.size, found.size),
            )
        return found

    def _condition(self, formula: Formula) -> Any:
        op, first = formula.op, formula.arguments[0]
        if op in COMPARISONS:
            if first.is_as_written and (second := formula.arguments[1]).is_as_written:
                choices = max(first.choices, second.choices, key=len) if first.choices else ()
                a, b = self._recoded(first, choices).value, self._recoded(second, choices).value
            else:
                a, b = self._settled(formula.boundary, 0.0).value, 0.0
            if op in ("=", "!="):
                differs = abs(np.sign(a - b))
                return differs if op == "!=" else 1.0 - differs
            return np.heaviside(a - b if op[0] == ">" else b - a, float(op[-1] == "="))
        values = [self._estimate(x).value for x in formula.arguments]
        if op == "AND":
            return np.where(reduce(np.fmin, values) == 0, 0.0, reduce(np.minimum, values))
        if op == "OR":
            return np.where(reduce(np.fmax, values) == 1, 1.0, reduce(np.maximum, values))
        if op == "IN":
            return np.where(np.isnan(values[0]), np.nan, self._is_listed(formula))
        return 1 - values[0] if op == "NOT" else np.isnan(values[0]) * 1.0

    def _is_listed(self, formula: Formula) -> Mask:
        [subject] = formula.arguments
        found, members = self._estimate(subject), np.sort(formula.members)
        error = 0 if subject.is_as_written else _ERROR_PER_NODE * formula.size * found.size
        low, high = found.value - error, found.value + error
        is_near: Mask = members.searchsorted(low) < members.searchsorted(high, "right")
        for row in () if subject.is_as_written else is_near.nonzero()[0].tolist():
            is_near[row] = bool(self.exactly(formula, row))
        return is_near

    def _arithmetic(self, formula: Formula) -> _Estimate:
        op, (first, *others) = formula.op, formula.arguments
        if op in ("FLOOR", "CEIL"):
            return _Estimate((np.floor if op == "FLOOR" else np.ceil)(self._settled(first).value))
        if op == "ROUND":
            units, places = np.floor(self._settled(formula.boundary).value), int(others[0].value)
            size = units / 10.0**places if places > 0 else units * 10.0**-places
            return _Estimate(np.copysign(size, self._settled(first, 0.0).value))
        if op == "POWER":
            return self._power(formula)
        a = self._estimate(first)
        if op == "ABS":
            return _Estimate(abs(a.value), a.magnitude)
        if op in ("LEAST", "GREATEST"):
            every = [self._estimate(x) for x in formula.arguments]
            value = reduce(np.minimum if op == "LEAST" else np.maximum, (x.value for x in every))
            if all(x.magnitude is None for x in every):
                return _Estimate(value)
            # An argument that loses by more than its error adds none to the result.
            error = _ERROR_PER_NODE * formula.size
            sizes = (x.size * (abs(x.value - value) <= error * x.size) for x in every)
            return _Estimate(value, reduce(np.fmax, sizes))
        if op in ("PAYMENT", "PRINCIPAL"):
            b = self._annuity(*others)
        elif op in QUOTIENTS and others[0].op != "literal":
            divisor = self._settled(others[0], 0.0)
            is_usable = divisor.value > 0 if op == "/" else divisor.value != 0
            b = _Estimate(np.where(is_usable, divisor.value, np.nan), divisor.magnitude)
        else:
            b = self._estimate(others[0])
        if op in ("+", "-"):
            return _Estimate(a.value + b.value if op == "+" else a.value - b.value, a.size + b.size)
        is_intact = a.magnitude is None and b.magnitude is None
        if op in ("*", "PRINCIPAL"):
            return _Estimate(a.value * b.value, None if is_intact else a.size * b.size)
        magnitude = None if is_intact else a.size / abs(b.value) * b.cancellation
        return _Estimate(a.value / b.value, magnitude)

    def _annuity(self, rate: Formula, periods: Formula) -> _Estimate:
        """The factor's relative error is at most the sum of those of the rate and the periods."""
        r, n = self._settled(rate, 0.0), self._settled(periods)
        factor = np.where(r.value == 0, n.value, np.expm1(np.log1p(r.value) * -n.value) / -r.value)
        is_usable = (r.value >= 0) & (n.value > 0) & (n.value <= limits.EXPONENT)
        factor = np.where(is_usable, factor, np.nan)
        is_intact = r.magnitude is None and n.magnitude is None
        return _Estimate(factor, None if is_intact else factor * (r.cancellation + n.cancellation))

    def _power(self, formula: Formula) -> _Estimate:
        x, n = self._settled(formula.arguments[0], 0.0), self._settled(formula.arguments[1])
        is_usable = (abs(n.value) <= limits.EXPONENT) & ((abs(x.value) > 0) | (n.value >= 0))
        is_usable &= ~np.isnan(x.value)
        value = np.where(is_usable, np.power(np.where(is_usable, x.value, 1), n.value), np.nan)
        log = abs(np.log(np.where(x.value == 0, 1, abs(x.value))))
        growth = np.where(is_usable, 1 + abs(n.value) * (x.cancellation + log * n.cancellation), 1)
        if (growth * formula.size * _ERROR_PER_NODE > 0.01).any():
            raise FloatingPointError("A power's bound holds only while its error is small.")
        return _Estimate(value, abs(value) * growth)

    def _settled(self, formula: Formula, mark: float | None = None) -> _Estimate:
        """Returns floats on the true side of zero or, with no `mark`, of every whole number."""
        found = self._estimate(formula)
        is_sign_sure = mark is not None and found.magnitude is None
        if is_sign_sure or formula.op == "literal" or formula.is_as_written:
            return found
        marks = np.rint(found.value) if mark is None else mark
        error = _ERROR_PER_NODE * formula.size * found.size
        is_close = abs(found.value - marks) <= error
        if not (rows := is_close.nonzero()[0]).size:
            return found
        value = np.where(is_close, marks, found.value)
        # Two different multiples of 1/n are 1/n apart, so a smaller error can only hide a tie.
        denominator = self._denominator(formula, rows)
        for row in rows[error[rows] >= 0.5 / denominator] if denominator else rows:
            exact = self.exactly(formula, row)
            if isinstance(exact, Fraction) and abs(exact) > 1e299:
                raise FloatingPointError("`as_float` would not keep this number's size.")
            value[row] = as_float(exact) if isinstance(exact, Fraction) else np.nan
        return _Estimate(value, np.where(is_close, abs(value), found.size))

    def _denominator(self, formula: Formula, rows: Ints) -> int:
        """Returns a number by which the formula is whole in these rows, or 0 if none is known."""
        op, operands = formula.op, formula.operands
        if op == "literal":
            return formula.value.denominator if formula.value else 1
        if not operands:
            x = self.column(formula.value)[rows]
            scales = (10**places for places in range(0, 10, 2))
            return next((n for n in scales if not (abs(np.rint(x * n) / n - x) > 0).any()), 0)
        if op in ("FLOOR", "CEIL", "ROUND"):
            return int(10 ** max(operands[1].value, 0)) if op == "ROUND" else 1
        if op == SIGNED_QUOTIENT and operands[1].op == "literal":
            found = self._denominator(operands[0], rows) * abs(operands[1].value.numerator)
        elif op in ("*", "+", "-", *SELECTIONS):
            each = [self._denominator(x, rows) for x in operands]
            found = math.prod(each) if op == "*" else math.lcm(*each)
        else:
            found = 0
        return found if found < 2**53 else 0
