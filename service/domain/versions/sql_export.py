"""Exports a version's models as one SELECT that both SQLite and PostgreSQL run."""

import math

from service.domain import limits
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.scorecard import APPROVAL, LINE, MODELS, ModelDescription
from service.domain.formulas.sql import as_sql, sql_literal
from service.domain.schema.fields import Field, Schema
from service.learning.terms import Term, step_edge

# SQLite refuses an expression more than 1,000 deep, and a sum is as deep as it is long.
_TERMS_TO_A_BRACKET = 100
# Stands for a cell that cannot be read as a number or a boolean. No field can hold this value.
_UNREADABLE = repr(10.0 * limits.NUMBER)


def _number(value: float) -> str:
    return repr(float(value))


def _cell(field: Field) -> str:
    """Returns SQL that reads a typed or text column, undoing the CSV export's formula guards."""
    column = f'applicants."{field.name}"'
    text = f"CAST({column} AS TEXT)"
    word = f"LOWER(TRIM({text}))"
    blanks = "".join(
        f", LOWER({sql_literal(q + x)})" for x in field.missing_words for q in ("", "'")
    )
    cases = [f"WHEN {column} IS NULL OR {word} IN (''{blanks}) THEN NULL"]
    if field.type == "category":
        # A value that starts with a quote could also be another's guarded form. It is then neither.
        cases += [
            f"WHEN {text} = {sql_literal(x)} THEN {sql_literal('' if x[1:] in field.codes else x)}"
            for x in field.values
            if x.startswith("'")
        ]
        cases.append(f"WHEN {text} LIKE '''%' THEN SUBSTR({text}, 2) ELSE {text}")
    elif field.type == "boolean":
        cases.append(f"WHEN {word} IN ('true', 'yes', '1', '1.0') THEN 1")
        cases.append(f"WHEN {word} IN ('false', 'no', '0', '0.0') THEN 0 ELSE {_UNREADABLE}")
    else:
        # SQLite casts any text to a number. It takes NAME for a numeric type, so there the two
        # sides are equal only if the whole text is one. PostgreSQL raises an error by itself.
        is_number = f"LTRIM({word}, '0123456789.e+-') = '' AND CAST({text} AS NAME) = {text}"
        cases.append(f"WHEN {is_number} THEN CAST({column} AS DOUBLE PRECISION) ELSE {_UNREADABLE}")
    return f"CASE {' '.join(cases)} END"


def _stored(field: Field) -> str:
    """Returns SQL for the cell's value, which is null for a missing code."""
    value = f'cells."{field.name}"'
    for code in field.missing_codes:
        value = f"NULLIF({value}, {_number(code)})"
    return value


def _is_refused(field: Field) -> str:
    value = _stored(field)
    errors = [f'cells."{field.name}" IS NULL'] * field.required
    if field.type == "category":
        errors.append(f"{value} NOT IN ({', '.join(map(sql_literal, field.values))})")
    else:
        low, high = max(field.min, -limits.NUMBER), min(field.max, limits.NUMBER)
        errors.append(f"{value} NOT BETWEEN {_number(low)} AND {_number(high)}")
        errors += [f"{value} <> ROUND({value})"] * (field.type == "integer")
    return " OR ".join(errors)


def _clipped(value: str, low: float, high: float) -> str:
    cases = [
        f"WHEN {value} {op} {_number(bound)} THEN {_number(bound)}"
        for op, bound in (("<", low), (">", high))
        if math.isfinite(bound)
    ]
    return f"CASE {' '.join(cases)} ELSE {value} END" if cases else value


def _value(field: Field, schema: Schema) -> str:
    if not field.formula:
        return _stored(field)
    formula = as_sql(schema.scope.names[field.name], lambda name: _stored(schema.fields[name]))
    return _clipped(formula, -limits.NUMBER, limits.NUMBER)


def _step_edge(term: Term, schema: Schema) -> float:
    """A formula can cancel digits, so a wider margin around the threshold counts as equal to it."""
    spec = (schema.document.derived or {}).get(term.field)
    if not (spec and spec.formula):
        return step_edge(term, schema.inputs[schema.position[term.field]])
    margin = max(1e-9, 1e-14 * abs(term.threshold))
    return term.threshold + (margin if term.op in (">", "<=") else -margin)


def _feature(term: Term, schema: Schema) -> str:
    x = f'inputs."{term.field}"'
    clipped = _clipped(x, term.low, term.high)
    present = {
        "log": f"LN(1 + {clipped})",
        "power": " * ".join([clipped] * term.power),
        "ramp": f"{clipped} - ({_number(term.low)})",
        "step": f"CASE WHEN {x} {term.op} {_number(_step_edge(term, schema))} THEN 1 ELSE 0 END",
        "category": f"CASE WHEN {x} = {sql_literal(term.value)} THEN 1 ELSE 0 END",
        "missing": "0",
    }.get(term.kind, clipped)
    return f"CASE WHEN {x} IS NULL THEN {_number(term.when_missing)} ELSE {present} END"


def _sum(predictor: LinearPredictor | None, schema: Schema) -> str:
    if predictor is None:
        return "CAST(NULL AS DOUBLE PRECISION)"
    products = [_number(predictor.intercept)] + [
        f"({_number(weight)}) * {_feature(term, schema)}"
        for term, weight in zip(predictor.terms, predictor.weights, strict=True)
    ]
    brackets = [
        "\n    + ".join(products[start : start + _TERMS_TO_A_BRACKET])
        for start in range(0, len(products), _TERMS_TO_A_BRACKET)
    ]
    total = "CAST((" + ")\n    + (".join(brackets) + ") AS DOUBLE PRECISION)"
    return f'CASE WHEN "is valid" = 1 THEN {total} END'


def to_sql(decider: Decider) -> str:
    schema, predictors = decider.schema, decider.predictors
    fields = schema.only(schema.scored).fields.values()
    cells = [f'{_cell(field)} AS "{field.name}"' for field in fields]
    inputs = [f'{_value(schema.columns[name], schema)} AS "{name}"' for name in schema.scored]
    refusals = "".join(f"\n      WHEN {_is_refused(field)} THEN 0" for field in fields)
    inputs.append(f'CASE{refusals}\n      ELSE 1 END AS "is valid"')
    # Programs count on the first two columns, which are null where their model is missing.
    models = [x for x in MODELS if x in predictors or x in (APPROVAL, LINE)]
    sums = {model.output: predictors.get(model) for model in models}
    query = (
        "SELECT\n  "
        + ",\n  ".join(["external_id", *(f"{_sum(x, schema)} AS {n}" for n, x in sums.items())])
        + "\nFROM (\n  SELECT\n    "
        + ",\n    ".join(["external_id", *inputs])
        + "\n  FROM (\n    SELECT\n      "
        + ",\n      ".join(["external_id", *cells])
        # An empty branch makes both engines read each cell once, and not for every term that uses
        # it. An OFFSET would too, but it keeps a filter from reaching the table's index.
        + f"\n    FROM applicants\n    UNION ALL SELECT NULL{', NULL' * len(cells)} WHERE 1 = 0"
        + "\n  ) AS cells\n) AS inputs\n"
    )
    if all(model.unit != "probability" for model in models):
        return query
    months, outputs = decider.scorecard.horizon_months, ",\n  ".join(map(_output, models))
    return f"-- default_probability covers {months} months.\n" * bool(months) + (
        f"SELECT\n  external_id,\n  {outputs}\nFROM (\n{query}) AS weighted_sums\n"
    )


def _output(model: ModelDescription) -> str:
    """The inner query gives a model's weighted sum under the name of its output."""
    column = f"weighted_sums.{model.output}"
    if model.unit != "probability":
        return column
    # PostgreSQL refuses an exponent that would overflow or underflow.
    return f"1 / (1 + EXP({_clipped(f'-{column}', -700, 700)})) AS {model.output}"
