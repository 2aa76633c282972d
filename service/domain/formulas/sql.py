"""Writes a formula as SQL that both SQLite and PostgreSQL run, in floating point."""

from collections.abc import Callable
from fractions import Fraction

from service.domain import limits
from service.domain.formulas.tree import SIGNED_QUOTIENT, Formula, Value

_ANNUITY = (
    f"CASE WHEN x2 > 0 AND x2 <= {limits.EXPONENT} THEN "
    "CASE WHEN x1 = 0 THEN x2 WHEN x1 > 0 THEN (1 - POWER(1 + x1, -x2)) / x1 END END"
)
# These read an argument more than once, so a subquery names the arguments x0, x1 and so on.
_TEMPLATES = {
    "/": "CASE WHEN x1 > 0 THEN x0 / x1 END",
    "ROUND": "SIGN(x0) * FLOOR(ABS(x0) * POWER(10, x1) + 0.5) / POWER(10, x1)",
    "POWER": f"CASE WHEN ABS(x1) <= {limits.EXPONENT} AND (x0 > 0 OR (x0 = 0 AND x1 >= 0) "
    "OR (x0 < 0 AND x1 = FLOOR(x1))) THEN POWER(x0, x1) END",
    "PAYMENT": f"x0 / {_ANNUITY}",
    "PRINCIPAL": f"x0 * {_ANNUITY}",
}


def sql_literal(value: Value) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, Fraction):
        return f"CAST({float(value)!r} AS DOUBLE PRECISION)"
    return "NULL" if value is None else str(value).upper()


def as_sql(formula: Formula, column: Callable[[str], str]) -> str:
    """`column` returns the SQL of a field, which is 0 or 1 for a boolean."""
    op, parts = formula.op, [as_sql(x, column) for x in formula.arguments]
    if op == "literal":
        return sql_literal(formula.value)
    if op == "name":
        test = " = 1" * (formula.type == "boolean")
        return parts[0] if parts else f"({column(formula.value)}{test})"
    if op in _TEMPLATES:
        named = ", ".join(f"CAST({x} AS DOUBLE PRECISION) AS x{n}" for n, x in enumerate(parts))
        return f"(SELECT {_TEMPLATES[op]} FROM (SELECT {named}) AS arguments)"
    if op in ("LEAST", "GREATEST"):
        pick, rows = "MIN" if op == "LEAST" else "MAX", " AS x UNION ALL SELECT ".join(parts)
        known = f"CASE WHEN COUNT(x) = {len(parts)} THEN {pick}(x) END"
        return f"(SELECT {known} FROM (SELECT {rows} AS x) AS arguments)"
    if op == "CASE":
        pairs = zip(parts[:-1:2], parts[1::2], strict=True)
        return f"CASE {' '.join(f'WHEN {x} THEN {y}' for x, y in pairs)} ELSE {parts[-1]} END"
    return {
        SIGNED_QUOTIENT: f"({parts[0]} / NULLIF({parts[-1]}, 0))",
        "IN": f"({parts[0]} IN ({', '.join(map(sql_literal, formula.value or ()))}))",
        "IS NULL": f"({parts[0]} IS NULL)",
        "COALESCE": f"COALESCE({', '.join(parts)}, NULL)",
        **{x: f"({x}({parts[0]}))" for x in ("NOT", "ABS", "FLOOR", "CEIL")},
    }.get(op, f"({f' {op} '.join(parts)})")
