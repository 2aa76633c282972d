"""SQL expressions that are not yet written for an engine. One expression may have many readers."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

Operand: TypeAlias = "Sql | float | str | bool | None"
_T = TypeVar("_T")

# The engines limit a function's arguments, an expression's depth, and the code for a column.
_MOST_JOINED = 16
NEAREST = "ROUND(x)"


@dataclass(frozen=True, eq=False, repr=False)
class Sql:
    """`template` is SQL whose names stand for `operands`. A lender's text is always an operand."""

    template: str
    operands: Mapping[str, Operand]
    # An expression with a name gets a column of its own.
    name: str = ""


class Cell(Sql):
    """The table's column of this name."""


def sql(template: str, **operands: Operand) -> Sql:
    return Sql(template, operands)


NULL_NUMBER, NULL_TEXT = sql("CAST(NULL AS DOUBLE)"), sql("CAST(NULL AS TEXT)")


def named(x: Operand, name: str) -> Operand:
    return replace(x, name=name) if isinstance(x, Sql) and not x.name else x


def _numbered(operands: Iterable[Operand]) -> dict[str, Operand]:
    return {f"x{n}": x for n, x in enumerate(operands)}


def joined(separator: str, parts: Sequence[Operand], function: str = "") -> Operand:
    """Joins the parts with an associative operator, or as the arguments of such a function."""
    if len(parts) > _MOST_JOINED:
        groups = (parts[n : n + _MOST_JOINED] for n in range(0, len(parts), _MOST_JOINED))
        parts = [named(joined(separator, x, function), "part") for x in groups]
        return joined(separator, parts, function)
    if len(parts) == 1:
        return parts[0]
    template = separator.join(operands := _numbered(parts))
    return Sql(f"{function}({template})" if function else template, operands)


def any_of(conditions: Sequence[Operand]) -> Operand:
    return joined(" OR ", conditions or [False])


def is_null(x: Operand) -> Sql:
    return sql("x IS NULL", x=x)


def is_in(x: Operand, values: Iterable[Operand]) -> Sql:
    listed = _numbered(values)
    return sql(f"x IN ({', '.join(listed)})", x=x, **listed)


def case(branches: Iterable[tuple[Operand, Operand]], otherwise: Operand = None) -> Operand:
    if not (operands := _numbered(x for branch in branches for x in branch)):
        return otherwise
    arms = " ".join(f"WHEN x{n} THEN x{n + 1}" for n in range(0, len(operands), 2))
    return sql(f"CASE {arms}{' ELSE x' * (otherwise is not None)} END", x=otherwise, **operands)


def clipped(x: Operand, low: float, high: float) -> Operand:
    bounds = [(op, float(end)) for op, end in (("<", low), (">", high)) if math.isfinite(end)]
    return case([(sql(f"x {op} bound", x=x, bound=end), end) for op, end in bounds], x)


def nearest(x: Operand) -> Sql:
    """The nearest whole number. A half goes either way."""
    return sql(NEAREST, x=x)


def floor(x: Operand, margin: Operand = None) -> Sql:
    """A number at most `margin` under a whole one counts as it. Spark's own FLOOR overflows."""
    # A huge number has a margin of more than 1.
    is_under = "n > x" if margin is None else "n - x > margin OR n - x > 0.25"
    return sql(f"CASE WHEN {is_under} THEN n - 1 ELSE n END", x=x, n=nearest(x), margin=margin)


def in_pairs(combine: Callable[[_T, _T], _T], parts: Sequence[_T]) -> _T:
    """Like `reduce`, but the result is only as deep as the logarithm of the count."""
    if not (half := len(parts) // 2):
        return parts[0]
    return combine(in_pairs(combine, parts[:half]), in_pairs(combine, parts[half:]))
