"""Works out a formula for one applicant, in fractions. This defines what each operation means."""

import math
import operator
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

from service.domain import limits
from service.domain.formulas.tree import SIGNED_QUOTIENT, Formula, Value, literal

# A longer fraction, or an irrational power, is rounded to 100 digits. That bounds the time taken.
_MOST_BITS = 1_000
_DIGITS = Context(prec=100, Emin=-999, Emax=999, traps=[])
# A smaller rate would be lost among the digits of 1 + rate.
_NEGLIGIBLE_RATE = Fraction(1, 10**50)


def exactly(formula: Formula, read: Callable[[Formula], Value]) -> Value:
    """`read` returns the value of a name that has no definition."""
    op, arguments = formula.op, formula.arguments
    if not arguments:
        return read(formula) if op == "name" else formula.value
    if op == "CASE":
        branches = zip(arguments[:-1:2], arguments[1::2], strict=True)
        return exactly(
            next((x for when, x in branches if exactly(when, read)), arguments[-1]), read
        )
    values: list[Any] = [exactly(x, read) for x in arguments]
    known = [x for x in values if x is not None]
    if op in ("name", "COALESCE"):
        return known[0] if known else None
    if op == "IS NULL":
        return not known
    if op in ("AND", "OR") and (op == "OR") in known:
        return op == "OR"
    if len(known) < len(values):
        return None
    if op in ("AND", "OR", "IN"):
        return known[0] in formula.value if op == "IN" else op == "AND"
    result: Value = _OPERATIONS[op](*known)
    return _shortened(result, _MOST_BITS) if isinstance(result, Fraction) else result


def _shortened(x: Fraction, most_bits: int) -> Fraction | None:
    return _fraction(_decimal(x)) if _bits(x) > most_bits else x


def _bits(x: Fraction) -> int:
    return x.numerator.bit_length() + x.denominator.bit_length()


def _decimal(x: Any) -> Decimal:
    return _DIGITS.divide(x.numerator, x.denominator)


def _fraction(x: Decimal) -> Fraction | None:
    return Fraction(x) if x.is_finite() else None


def _power(base: Fraction, exponent: Fraction) -> Fraction | None:
    if abs(exponent) > limits.EXPONENT or (base == 0 and exponent < 0):
        return None
    if exponent.denominator == 1 and _bits(base) * abs(exponent) <= _MOST_BITS:
        return base**exponent.numerator
    return _fraction(_DIGITS.power(_decimal(base), _decimal(exponent)))


def _annuity(rate: Fraction, periods: Fraction) -> Fraction | None:
    """The principal that a payment of 1 in each period repays."""
    if rate < 0 or not 0 < periods <= limits.EXPONENT:
        return None
    if rate < _NEGLIGIBLE_RATE:
        return periods
    if rate * periods < _NEGLIGIBLE_RATE:
        return periods * Fraction(_DIGITS.ln(_decimal(1 + rate))) / rate
    # A short factor leaves room for the amount's digits, so that PRINCIPAL undoes PAYMENT exactly.
    return _shortened((1 - (_power(1 + rate, -periods) or 0)) / rate, _MOST_BITS // 2)


def _round(x: Fraction, places: Fraction) -> Fraction:
    unit = Fraction(10) ** -places.numerator
    return math.floor(abs(x) / unit + Fraction(1, 2)) * (unit if x > 0 else -unit)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda x, divisor: x / divisor if divisor > 0 else None,
    SIGNED_QUOTIENT: lambda x, divisor: x / divisor if divisor else None,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
    "NOT": operator.not_,
    "ABS": abs,
    "LEAST": lambda *numbers: min(numbers),
    "GREATEST": lambda *numbers: max(numbers),
    "FLOOR": lambda x: Fraction(math.floor(x)),
    "CEIL": lambda x: Fraction(math.ceil(x)),
    "ROUND": _round,
    "POWER": _power,
    "PAYMENT": lambda x, *terms: x / factor if (factor := _annuity(*terms)) else None,
    "PRINCIPAL": lambda x, *terms: x * factor if (factor := _annuity(*terms)) else None,
}


def folded(formula: Formula) -> Formula:
    """Returns a literal if the formula reads no name."""
    return formula if formula.names else literal(exactly(formula, lambda _: None), formula.position)
