"""Writes a formula as SQL that both SQLite and PostgreSQL run, in floating point.

Floats miss a tie such as 0.1 + 0.2 = 0.3, so a computed number that is very near one counts as it.
"""

from collections.abc import Callable
from fractions import Fraction

from service.domain import limits
from service.domain.formulas.tree import COMPARISONS, SIGNED_QUOTIENT, Formula, Value, literal

# A tiny rate would be lost in 1 + rate, and PostgreSQL refuses a power that underflows.
_ANNUITY = (
    f"CASE WHEN x1 >= 0 AND x2 > 0 AND x2 <= {limits.EXPONENT} THEN CASE "
    "WHEN x1 * (x2 + 1) < 1e-5 THEN x2 * (1 - x1 * (x2 + 1) / 2) "
    "WHEN x2 * LN(1 + x1) > 700 THEN 1 / x1 ELSE (1 - POWER(1 + x1, -x2)) / x1 END END"
)
# These read an argument more than once, so a subquery names the arguments x0, x1 and so on.
_TEMPLATES = {
    "/": "CASE WHEN x1 > {margin} THEN x0 / x1 END",
    # None calls FLOOR, because SQLAlchemy gives SQLite one that fails on NULL.
    "FLOOR": "CASE WHEN CEIL(x0) - x0 <= {margin} THEN CEIL(x0) ELSE -CEIL(-x0) END",
    "CEIL": "CASE WHEN x0 + CEIL(-x0) <= {margin} THEN -CEIL(-x0) ELSE CEIL(x0) END",
    "ROUND": "SIGN(-x0) * CEIL(-0.5 - (ABS(x0) + {margin}) * POWER(10, x1)) / POWER(10, x1)",
    "POWER": f"CASE WHEN ABS(x1) <= {limits.EXPONENT} AND (x0 > 0 OR (x0 = 0 AND x1 >= 0) "
    "OR (x0 < 0 AND x1 = CEIL(x1))) THEN POWER(x0, x1) END",
    "PAYMENT": f"x0 / {_ANNUITY}",
    "PRINCIPAL": f"x0 * {_ANNUITY}",
    **{
        op: f"CASE WHEN ABS(x0 - x1) <= {{margin}} THEN x1 ELSE x0 END {op} x1"
        for op in COMPARISONS
    },
}


def sql_literal(value: Value) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, Fraction):
        return f"CAST({float(value)!r} AS DOUBLE PRECISION)"
    return "NULL" if value is None else str(value).upper()


def as_sql(formula: Formula, column: Callable[[str], str]) -> str:
    """`column` returns the SQL of a field, which is 0 or 1 for a boolean."""
    if formula.op == "IN" and not formula.arguments[0].is_as_written:
        tests = (Formula("=", (*formula.arguments, literal(x))) for x in formula.value)
        return as_sql(Formula("OR", tuple(tests)), column)
    op, parts = formula.op, [as_sql(x, column) for x in formula.arguments]
    if op == "literal":
        return sql_literal(formula.value)
    if op == "name":
        test = " = 1" * (formula.type == "boolean")
        return parts[0] if parts else f"({column(formula.value)}{test})"
    if op == "/" and not formula.arguments[1].arguments:
        # A field is cheaper to read twice than through a subquery.
        return f"CASE WHEN {parts[1]} > 0 THEN {parts[0]} / {parts[1]} END"
    is_exact = op in COMPARISONS and all(x.is_as_written for x in formula.arguments)
    if op in _TEMPLATES and not is_exact:
        named = ", ".join(f"CAST({x} AS DOUBLE PRECISION) AS x{n}" for n, x in enumerate(parts))
        result = _TEMPLATES[op].format(margin=_margin(formula))
        # Without an OFFSET, a database would write each argument out again wherever it is read.
        return f"(SELECT {result} FROM (SELECT {named} LIMIT 1 OFFSET 0) AS arguments)"
    if op in ("LEAST", "GREATEST"):
        if not all(x.type for x in formula.arguments):
            return "CAST(NULL AS DOUBLE PRECISION)"
        pick, rows = "MIN" if op == "LEAST" else "MAX", " AS x UNION ALL SELECT ".join(parts)
        known = f"CASE WHEN COUNT(x) = {len(parts)} THEN {pick}(x) END"
        return f"(SELECT {known} FROM (SELECT {rows} AS x) AS arguments)"
    if op == "CASE":
        pairs = zip(parts[:-1:2], parts[1::2], strict=True)
        return f"CASE {' '.join(f'WHEN {x} THEN {y}' for x, y in pairs)} ELSE {parts[-1]} END"
    if op in ("+", "-") and formula.arguments[0].op in ("+", "-"):
        # A long sum must not nest, because SQLite's parser has a short stack.
        parts[0] = parts[0][1:-1]
    return {
        SIGNED_QUOTIENT: f"({parts[0]} / NULLIF({parts[-1]}, 0))",
        "IN": f"({parts[0]} IN ({', '.join(map(sql_literal, formula.value or ()))}))",
        "IS NULL": f"({parts[0]} IS NULL)",
        "COALESCE": f"COALESCE({', '.join(parts)}, NULL)",
        **{x: f"({x}({parts[0]}))" for x in ("NOT", "ABS")},
    }.get(op, f"({f' {op} '.join(parts)})")


def _margin(formula: Formula) -> str:
    """How near a tie counts as one. Only a sum can cancel digits, and so needs a fixed margin."""
    tested = formula.arguments[1] if formula.op == "/" else formula
    fixed = "1e-9" if any(x.op in ("+", "-") for x in tested.nodes()) else "0"
    return fixed if formula.op == "/" else f"({fixed} + 2e-15 * ABS(x0))"
