"""Lists the names and functions that a policy's formulas can use."""

from collections.abc import Collection, Iterable

from service.domain.decisioning.policy import CREDIT_LINE, GRADE, MODEL_OUTPUTS, RATE
from service.domain.formulas.type_check import FUNCTIONS
from service.domain.schema.fields import Field, Schema
from service.domain.text import listed

_TYPES = {"number": "number", "integer": "integer", "boolean": "true or false"}
_ARGUMENTS = {
    **dict.fromkeys(("LEAST", "GREATEST", "COALESCE"), "x, y, …"),
    "ROUND": "x, places",
    "POWER": "x, exponent",
    "PAYMENT": "principal, rate_per_period, periods",
    "PRINCIPAL": "payment, rate_per_period, periods",
}


def formula_names(
    schema: Schema, values: Iterable[str], models: Collection[str]
) -> dict[str, dict[str, str]]:
    """Returns each name's description, under the title of its group."""
    groups = {
        "Fields": {n: _type_of(x) for n, x in schema.fields.items() if x.use != "monitor"},
        "Derived fields": {
            n: x.formula or "" for n, x in schema.derived.items() if x.use != "monitor"
        },
        "Values": dict.fromkeys(filter(None, values), ""),
        "Models": {name: "" for name, model in MODEL_OUTPUTS.items() if model in models},
        "The offer": ({GRADE: "if there are grades"} if "risk" in models else {})
        | {RATE: "in caps, floors and rules", CREDIT_LINE: "in rules"},
        "Functions": {f"{name}({_ARGUMENTS.get(name, 'x')})": "" for name in FUNCTIONS},
    }
    return {title: names for title, names in groups.items() if names}


def _type_of(field: Field) -> str:
    literals = ("'" + x.replace("'", "''") + "'" for x in field.values)
    kind = _TYPES.get(field.type) or f"one of {listed(literals)}"
    return kind if field.required else f"{kind}, optional"
