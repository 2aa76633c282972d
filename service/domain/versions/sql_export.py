"""Exports a version's models, or its whole decision, as one SELECT."""

from service.domain.decisioning.decider import Decider
from service.domain.decisioning.scorecard import APPROVAL, LINE
from service.domain.formulas.sql import MARGIN
from service.domain.formulas.sql_expressions import NULL_NUMBER, Operand, case
from service.domain.versions.sql_dialects import DEFAULT_DIALECT, DIALECTS
from service.domain.versions.sql_models import SqlModels
from service.domain.versions.sql_policy import policy_outputs

_ARITHMETIC = f"""\
/* This query computes in floating point, and Creditline computes formulas exactly.
   A formula counts as equal to a limit if they differ by under {MARGIN} of their terms' size.
   A model's output within rounding error of a cut-off, about 1e-12, can fall on either side.
   Only Creditline can settle those rows. See "SQL export" in its manual. */
"""


def to_sql(decider: Decider, dialect: str = DEFAULT_DIALECT, with_policy: bool = False) -> str:
    # Imported here because sqlglot is slow to load.
    from service.domain.versions.sql_stages import select

    schema, models = decider.schema, SqlModels(decider, DIALECTS[dialect])
    # Programs count on the first two columns, which are null where their model is missing.
    outputs: dict[str, Operand] = {APPROVAL.output: NULL_NUMBER, LINE.output: NULL_NUMBER}
    outputs |= models.outputs | (policy_outputs(decider, models) if with_policy else {})
    required = [name for name, field in schema.fields.items() if field.required and with_policy]
    is_refused = models.is_refused([*schema.only(schema.scored).fields, *required])
    query = select({name: case([(is_refused, None)], x) for name, x in outputs.items()}, dialect)
    months = decider.scorecard.horizon_months
    has_formulas = any(x.formula for x in (schema.document.derived or {}).values())
    horizon = f"-- default_probability covers {months} months.\n" * bool(months)
    return horizon + _ARITHMETIC * (with_policy or has_formulas) + query
