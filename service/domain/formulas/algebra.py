"""Reasons about a formula as a function of one field: which way it moves, and its inverse."""

import math
from collections.abc import Iterator

import numpy as np

from service.domain.formulas.evaluation import Evaluation
from service.domain.formulas.exact import folded
from service.domain.formulas.tree import QUOTIENTS, SIGNED_QUOTIENT, Formula, arithmetic, literal
from service.learning.arrays import Floats

# These rise with each operand, and lie at or near one of them.
_FOLLOWING = ("name", "LEAST", "GREATEST", "COALESCE", "CASE", "ROUND", "FLOOR", "CEIL")


def lower_bound(formula: Formula, least: dict[str, float]) -> float:
    """`least` holds each field's least value."""
    op = formula.op
    if not formula.arguments:
        return least[formula.value] if op == "name" else _at_most(formula)
    # NULL sets no bound.
    operands = [x for x in formula.operands if x.type]
    bounds = [lower_bound(x, least) for x in operands]
    if op in ("name", "LEAST", "GREATEST", "COALESCE", "CASE"):
        return (max if op == "GREATEST" else min)(bounds, default=0)
    if op == "-" or -math.inf in bounds or (op != "+" and min(bounds, default=0) < 0):
        return 0 if op == "ABS" else -math.inf
    if op in ("+", "*") or (op == SIGNED_QUOTIENT and formula.arguments[1].op == "literal"):
        pairs = zip(operands, bounds, strict=True)
        lowest = [x if x.op == "literal" else literal(bound) for x, bound in pairs]
        return _at_most(folded(arithmetic(op, *lowest))) if len(lowest) == 2 else 0
    return 0


def _at_most(constant: Formula) -> float:
    return constant.number if constant.is_as_written else math.nextafter(constant.number, -math.inf)


def trend(formula: Formula, field: str, least: dict[str, float], is_top: bool = True) -> float:
    """Returns 1 if a formula rises with a field, -1 if it falls, 0 if neither, NaN if unsure."""
    op, operands = formula.op, formula.operands
    if field not in formula.names or (op == "name" and formula.value == field):
        return float(field in formula.names)
    bounds = [lower_bound(x, least) for x in operands]
    # The sign of each operand, where that is certain.
    signs = [
        1 if bound >= 0 else -1 if x.op == "literal" else math.nan
        for x, bound in zip(operands, bounds, strict=True)
    ]
    if op in ("+", "-"):
        slopes: list[float] = [1, 1 if op == "+" else -1]
    elif op == "*":
        slopes = signs[::-1]
    elif op in QUOTIENTS:
        # A quotient with no value counts as the highest, but only if it is the whole formula.
        slopes = [signs[1], -signs[0] * signs[1] ** 2 if is_top or bounds[1] > 0 else math.nan]
    elif op in ("PAYMENT", "PRINCIPAL"):
        with_rate = signs[0] if op == "PAYMENT" else -signs[0]
        slopes = [1, with_rate, -with_rate]
    elif op == "COALESCE" and any(_may_lose_value(x, field, least) for x in operands[:-1]):
        return math.nan
    elif op in _FOLLOWING and not any(field in x.names for x in {*formula.arguments} - {*operands}):
        slopes = [1] * len(operands)
    else:
        return math.nan
    found = {
        slope * trend(x, field, least, is_top and op == "name")
        for x, slope in zip(operands, slopes, strict=True)
        if field in x.names
    }
    return found.pop() if len(found) == 1 else math.nan


def _may_lose_value(formula: Formula, field: str, least: dict[str, float]) -> bool:
    """Whether the field can make a loan's rate negative, or its periods zero."""
    loans = (x.arguments for x in formula.nodes() if x.op in ("PAYMENT", "PRINCIPAL"))
    return any(
        (field in rate.names and lower_bound(rate, least) < 0)
        or (field in periods.names and lower_bound(periods, least) <= 0)
        for _, rate, periods in loans
    )


def solutions(formula: Formula, wanted: Floats, field: str, given: Evaluation) -> Iterator[Floats]:
    """Yields values of a field at which a formula may have the `wanted` values.

    Each array has a row for each applicant. Some values may be wrong, so each must be tried. Where
    an operation cannot be undone, as when both its sides read the field, nothing is yielded.
    """
    op, operands = formula.op, formula.operands
    reading = [x for x in operands if field in x.names]
    if not operands:
        yield from [wanted] * (field in formula.names)
    elif op in _FOLLOWING:
        for operand in reading:
            yield from solutions(operand, wanted, field, given)
    elif len(reading) == 1 and op not in ("ABS", "POWER"):
        is_first = reading[0] is operands[0]
        if op in ("PAYMENT", "PRINCIPAL"):
            if not is_first:
                return
            op, operands = "*", (operands[0], folded(arithmetic(op, literal(1), *operands[1:])))
        other = given(operands[is_first])[:, None]
        with np.errstate(all="ignore"):
            if op in ("+", "*"):
                inner = wanted - other if op == "+" else wanted / other
            elif op == "-":
                inner = wanted + other if is_first else other - wanted
            else:
                inner = wanted * other if is_first else other / wanted
        yield from solutions(reading[0], inner, field, given)
