"""A version's signals as one SELECT that both SQLite and PostgreSQL run."""

import math

from service.domain import limits
from service.domain.deciding.decider import Decider
from service.domain.deciding.signal import Signal
from service.domain.schema.fields import Field, Schema
from service.learning.terms import Input, Term, step_edge

# SQLite refuses an expression more than 1,000 deep, and a sum is as deep as it is long.
_TERMS_TO_A_BRACKET = 100


def _number(value: float) -> str:
    return repr(float(value))


def _stored(field: Field) -> str:
    """The column, null where the value is missing."""
    column = f'applicants."{field.name}"'
    if field.type == "category":
        return f"CAST({column} AS TEXT)"
    if field.type == "boolean":
        return f"CAST({column} AS INTEGER)"
    value = f"CAST({column} AS DOUBLE PRECISION)"
    for code in field.missing_codes:
        value = f"NULLIF({value}, {_number(code)})"
    return value


def _clipped(value: str, low: float, high: float) -> str:
    cases = [
        f"WHEN {value} {op} {_number(bound)} THEN {_number(bound)}"
        for op, bound in (("<", low), (">", high))
        if math.isfinite(bound)
    ]
    return f"CASE {' '.join(cases)} ELSE {value} END" if cases else value


def _value(field: Field, schema: Schema) -> str:
    if not field.operation:
        return _stored(field)
    first, second = (_stored(schema.fields[name]) for name in field.operands)
    combined = (
        f"{first} / NULLIF({second}, 0)" if field.operation == "ratio" else f"{first} * {second}"
    )
    return _clipped(f"({combined})", -limits.NUMBER, limits.NUMBER)


def _feature(term: Term, source: Input) -> str:
    x = f'inputs."{term.field}"'
    clipped = _clipped(x, term.low, term.high)
    level = term.value.replace("'", "''")
    present = {
        "log": f"LN(1 + {clipped})",
        "power": " * ".join([clipped] * term.power),
        "ramp": f"{clipped} - ({_number(term.low)})",
        "step": f"CASE WHEN {x} {term.op} {_number(step_edge(term, source))} THEN 1 ELSE 0 END",
        "category": f"CASE WHEN {x} = '{level}' THEN 1 ELSE 0 END",
        "missing": "0",
    }.get(term.kind, clipped)
    return f"CASE WHEN {x} IS NULL THEN {_number(term.when_missing)} ELSE {present} END"


def _sum(signal: Signal | None, schema: Schema) -> str:
    if signal is None:
        return "CAST(NULL AS DOUBLE PRECISION)"
    products = [_number(signal.intercept)] + [
        f"({_number(weight)}) * {_feature(term, schema.inputs[schema.position[term.field]])}"
        for term, weight in zip(signal.terms, signal.weights, strict=True)
    ]
    brackets = [
        "\n    + ".join(products[start : start + _TERMS_TO_A_BRACKET])
        for start in range(0, len(products), _TERMS_TO_A_BRACKET)
    ]
    return "CAST((" + ")\n    + (".join(brackets) + ") AS DOUBLE PRECISION)"


def to_sql(decider: Decider) -> str:
    schema, signals = decider.schema, decider.signals
    inputs = [f'{_value(schema.columns[name], schema)} AS "{name}"' for name in schema.scored]
    sums = {"approval_score": signals.get("approval"), "line_estimate": signals.get("line")}
    sums |= {"default_log_odds": signals["risk"]} if "risk" in signals else {}
    query = (
        "SELECT\n  "
        + ",\n  ".join(["external_id", *(f"{_sum(x, schema)} AS {n}" for n, x in sums.items())])
        + "\nFROM (\n  SELECT\n    "
        + ",\n    ".join(["external_id", *inputs])
        + "\n  FROM applicants\n) AS inputs\n"
    )
    if "risk" not in signals:
        return query
    # PostgreSQL refuses an exponent that would overflow or underflow.
    exponent = _clipped("-default_log_odds", -700, 700)
    months = decider.scorecard.horizon_months
    return f"-- default_probability covers {months} months.\n" * bool(months) + (
        "SELECT external_id, approval_score, line_estimate,\n"
        f"  1 / (1 + EXP({exponent})) AS default_probability\nFROM (\n{query}) AS signals\n"
    )
