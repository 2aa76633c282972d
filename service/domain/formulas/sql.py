"""Writes a formula as a SQL expression, in floating point.

Floats miss a tie such as 0.1 + 0.2 = 0.3, so a computed number that is very near one counts as it.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from service.domain import limits
from service.domain.formulas.sql_expressions import (
    NULL_NUMBER,
    Operand,
    Sql,
    case,
    floor,
    in_pairs,
    is_in,
    joined,
    named,
    nearest,
    sql,
)
from service.domain.formulas.tree import COMPARISONS, SIGNED_QUOTIENT, Formula, Value, literal

# How near a tie counts as one, as a share of a number's size. One operation adds about 1e-16.
MARGIN = 1e-14

_WITH_MARGIN = {
    "<": "a - b < -margin",
    "<=": "a - b <= margin",
    ">": "a - b > margin",
    ">=": "a - b >= -margin",
    "=": "ABS(a - b) <= margin",
    "!=": "ABS(a - b) > margin",
}
# PostgreSQL raises an error if a power overflows or underflows. 460 is about LN(1e200).
_POWER = f"""CASE
    WHEN ABS(n) > {limits.EXPONENT} OR (x = 0 AND n < 0) OR (x < 0 AND n <> whole) THEN NULL
    WHEN x = 0 THEN POWER(x, n) WHEN n * LN(ABS(x)) < -460 THEN 0
    WHEN n * LN(ABS(x)) > 460 THEN POWER(x / ABS(x), n) * 1e200 ELSE POWER(x, n) END"""
# Kahan's forms of LN(1 + r) and 1 - EXP(-y), which keep the digits of a small r or y.
_LOG_GROWTH = f"""CASE WHEN r >= 0 AND n > 0 AND n <= {limits.EXPONENT} THEN
    n * CASE WHEN 1 + r > 1 THEN LN(1 + r) * r / (1 + r - 1) ELSE r END END"""
_ANNUITY = """CASE WHEN y = 0 THEN n WHEN y < 1e-15 THEN y / r WHEN y > 40 THEN 1 / r
    ELSE (EXP(-y) - 1) * y / LN(EXP(-y)) / r END"""


class Computed(NamedTuple):
    value: Operand
    # The size that a number would have if no digits had cancelled. None if none can have.
    magnitude: Operand = None

    @property
    def size(self) -> Operand:
        if self.magnitude is not None:
            return self.magnitude
        return abs(self.value) if isinstance(self.value, float) else sql("ABS(x)", x=self.value)

    @property
    def margin(self) -> Sql:
        return sql(f"{MARGIN} * size", size=self.size)

    @property
    def cancellation(self) -> Operand:
        """How many times its relative error has grown."""
        if self.magnitude is None:
            return 1.0
        return sql("COALESCE(size / NULLIF(ABS(x), 0), 1)", size=self.size, x=self.value)

    @property
    def settled(self) -> Operand:
        """The value, or zero if digits have cancelled and left only rounding error."""
        if self.magnitude is None:
            return self.value
        return case([(sql("ABS(x) <= margin", x=self.value, margin=self.margin), 0.0)], self.value)


def compared(a: Operand, op: str, b: Operand, margin: Operand = None) -> Sql:
    return sql(f"a {op} b" if margin is None else _WITH_MARGIN[op], a=a, b=b, margin=margin)


class FormulaWriter:
    """Remembers each expression, so that a name that many formulas read is worked out once."""

    def __init__(self, column: Callable[[str], Operand]) -> None:
        """`column` returns a name that has no definition. A boolean is 0 or 1."""
        self._column, self.computed = column, cache(self._computed)

    def __call__(self, formula: Formula) -> Operand:
        return self.computed(formula).value

    def _computed(self, formula: Formula) -> Computed:
        op, parts = formula.op, [*map(self.computed, formula.arguments)]
        if op == "literal":
            return Computed(_constant(formula.value))
        if op == "name" and parts:
            return Computed(named(parts[0].value, formula.value), parts[0].magnitude)
        if op == "name":
            column = self._column(formula.value)
            return Computed(sql("x = 1", x=column) if formula.type == "boolean" else column)
        if op == "CASE":
            conditions, results = [x.value for x in parts[:-1:2]], [*parts[1::2], parts[-1]]
            return _selected(results, lambda x: case(zip(conditions, x[:-1], strict=True), x[-1]))
        if op == "COALESCE":
            known = [x for x in parts if x.value is not None]
            return _selected(known, lambda x: joined(", ", x, "COALESCE"))
        if formula.type == "boolean":
            return Computed(self._condition(formula, parts))
        if any(x.value is None for x in parts):
            return Computed(NULL_NUMBER)
        return self._arithmetic(formula, parts)

    def _condition(self, formula: Formula, parts: list[Computed]) -> Operand:
        op, first = formula.op, parts[0].value
        is_exact = all(x.is_as_written for x in formula.arguments)
        if op in COMPARISONS:
            margin = None if is_exact else _sum("+", *parts).margin
            return compared(first, op, parts[1].value, margin)
        if op == "IN" and is_exact:
            return is_in(first, map(_constant, formula.value))
        if op == "IN":
            pairs = ((*formula.arguments, literal(x)) for x in formula.value)
            return joined(" OR ", [self(Formula("=", x, type="boolean")) for x in pairs])
        if op in ("AND", "OR"):
            return joined(f" {op} ", [x.value for x in parts])
        return sql("NOT x" if op == "NOT" else "x IS NULL", x=first)

    def _arithmetic(self, formula: Formula, parts: list[Computed]) -> Computed:
        op, a, b = formula.op, parts[0], parts[-1]
        if op in ("+", "-"):
            return _sum(op, a, b)
        if op == "ABS":
            return Computed(sql("ABS(x)", x=a.value), a.magnitude)
        if op in ("LEAST", "GREATEST"):
            return in_pairs(lambda x, y: _extreme("<=" if op == "LEAST" else ">=", x, y), parts)
        if op in ("FLOOR", "CEIL"):
            margin = None if formula.arguments[0].is_as_written else a.margin
            if op == "FLOOR":
                return Computed(floor(a.value, margin))
            return Computed(sql("0 - x", x=floor(sql("-x", x=a.value), margin)))
        if op == "ROUND":
            boundary, places = self.computed(formula.boundary), formula.arguments[1].value
            units = sql("SIGN(x) * n", x=a.value, n=floor(boundary.value, boundary.margin))
            scale = float(10 ** abs(places))
            return Computed(sql("n / scale" if places > 0 else "n * scale", n=units, scale=scale))
        if op == "POWER":
            return _power(a, b, formula.arguments[1].is_as_written)
        if op in ("PAYMENT", "PRINCIPAL"):
            b = _annuity(*parts[1:])
        is_intact = a.magnitude is None and b.magnitude is None
        if op in ("*", "PRINCIPAL"):
            size = sql("a * b", a=a.size, b=b.size)
            return Computed(sql("a * b", a=a.value, b=b.value), None if is_intact else size)
        divisor = b.value
        if op == "/":
            divisor = _positive(b.settled)
        elif op == SIGNED_QUOTIENT and formula.arguments[1].op != "literal":
            divisor = sql("NULLIF(x, 0)", x=b.settled)
        size = sql("a / ABS(b) * growth", a=a.size, b=divisor, growth=b.cancellation)
        return Computed(sql("a / b", a=a.value, b=divisor), None if is_intact else size)


def _constant(value: Value) -> Operand:
    return float(value) if isinstance(value, Fraction) else value


def _positive(x: Operand) -> Sql:
    return sql("CASE WHEN x > 0 THEN x END", x=x)


def _sum(op: str, a: Computed, b: Computed) -> Computed:
    return Computed(sql(f"a {op} b", a=a.value, b=b.value), sql("a + b", a=a.size, b=b.size))


def _selected(options: Sequence[Computed], pick: Callable[[list[Operand]], Operand]) -> Computed:
    value = pick([x.value for x in options])
    if all(x.magnitude is None for x in options):
        return Computed(value)
    return Computed(value, pick([None if x.value is None else x.size for x in options]))


def _extreme(op: str, a: Computed, b: Computed) -> Computed:
    """The engines' own LEAST and GREATEST skip a NULL, and SQLite has neither."""
    template = f"CASE WHEN a {op} b THEN x WHEN b {op} a THEN y END"
    return _selected([a, b], lambda x: sql(template, a=a.value, b=b.value, x=x[0], y=x[1]))


def _power(base: Computed, exponent: Computed, is_exponent_exact: bool) -> Computed:
    n, whole = exponent.value, nearest(exponent.value)
    if not is_exponent_exact:
        n = case([(compared(n, "=", whole, exponent.margin), whole)], n)
    value = sql(_POWER, x=base.settled, n=n, whole=whole)
    size = sql("ABS(x) * (1 + n * growth)", x=value, n=exponent.size, growth=base.cancellation)
    return Computed(value, size)


def _annuity(rate: Computed, periods: Computed) -> Computed:
    """The principal that a payment of 1 in each period repays."""
    r, n = rate.settled, periods.settled
    factor = sql(_ANNUITY, y=sql(_LOG_GROWTH, r=r, n=n), r=_positive(r), n=n)
    if rate.magnitude is None and periods.magnitude is None:
        return Computed(factor)
    size = sql("x * (r + n)", x=factor, r=rate.cancellation, n=periods.cancellation)
    return Computed(factor, size)
