"""The policy as a form, and the form as a policy."""

import re
from collections.abc import Collection, Iterator
from itertools import chain, count
from typing import Any

from service.console.forms import Form
from service.console.input_values import read_list, read_value, share_text
from service.domain import limits
from service.domain.decisioning.policy_validation import PolicyValidationSchema
from service.domain.schema.fields import Schema
from service.domain.structs import Json
from service.domain.validation import invalid

_MOST_CONTROLS = 100 * limits.RULES
_SHARES = re.compile(r"cutoff|refer_between\..|risk\.\w+_above|grades\.\d+\.(up_to|interest_rate)")


def show(form: Form, policy: Json) -> None:
    form.replace(tuple(PolicyValidationSchema().fields), dict(_controls(policy)))


def _controls(value: Any, path: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list) and not path.endswith(".value"):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _controls(inner, f"{path}.{key}".lstrip("."))
    elif _SHARES.fullmatch(path):
        yield path, share_text(value)
    elif value is not False or path.endswith(".value"):
        yield path, "==" if value == "=" and path.endswith(".op") else value


def entered(form: Form, schema: Schema, taken_ids: Collection[str] = ()) -> Json:
    """A half-filled row stays in, so that the policy's own check refuses it."""
    if len(form.entered) > _MOST_CONTROLS:
        raise invalid({"rules": [f"A policy has at most {limits.RULES} rules."]})
    caps = [
        form.texts("field", under=f"{row}.")
        | form.numbers("times", under=f"{row}.", multiples=True)
        for row in form.rows("line.caps")
    ]
    risk = form.numbers("refer_above", "decline_above", under="risk.", shares=True)
    parts = {
        "rules": _rules(form, schema, taken_ids),
        "refer_between": _band(form),
        "unfamiliar": form.text("unfamiliar"),
        "line": form.numbers("min", "max", "round_to", under="line.") | _present({"caps": caps}),
        "risk": risk | form.ticks("replaces_approval", under="risk."),
        "grades": [_grade(form, f"{row}.") for row in form.rows("grades")],
    }
    return _present(parts) | form.numbers("cutoff", shares=True)


def _present(parts: Json) -> Json:
    return {key: part for key, part in parts.items() if part}


def _band(form: Form) -> list[float]:
    ends = form.texts("0", "1", under="refer_between.")
    for missing in {"0", "1"} - ends.keys() if ends else ():
        form.error(f"refer_between.{missing}", "Give both ends of the band, or neither.")
    return list(form.numbers("0", "1", under="refer_between.", shares=True).values())


def _grade(form: Form, row: str) -> Json:
    grade = form.texts("name", under=row) | form.numbers("max_line", under=row)
    return grade | form.numbers("up_to", "interest_rate", under=row, shares=True)


def _rules(form: Form, schema: Schema, taken_ids: Collection[str]) -> list[Json]:
    """One that was given no reason code is named after its first field."""
    rules = [_rule(form, row, schema) for row in form.rows("rules", preset=("op", "then"))]
    taken = {*taken_ids, *(rule.get("id") for rule in rules)}
    for rule in rules:
        if "id" not in rule:
            stem = rule["when"][0].get("field", "rule") if rule["when"] else "rule"
            names = chain([stem], (f"{stem}_{number}" for number in count(2)))
            rule["id"] = next(name for name in names if name not in taken)
            taken.add(rule["id"])
    return rules


def _rule(form: Form, row: str, schema: Schema) -> Json:
    when = [_condition(form, f"{x}.", schema) for x in form.rows(f"{row}.when", preset=("op",))]
    if not when:
        form.error(f"{row}.when.0.field", "Choose a field, or tick “Remove this rule”.")
    return {"when": when} | form.texts("id", "then", "reason", under=f"{row}.")


def _condition(form: Form, row: str, schema: Schema) -> Json:
    condition, control = form.texts("field", "op", "value", under=row), f"{row}value"
    if not (field := schema.columns.get(condition.get("field", ""))) or "value" not in condition:
        return condition
    if not condition.get("op", "").endswith("in"):
        return condition | {"value": form.value(control, field)}

    def values(text: str) -> list[Any]:
        return [read_value(x, field, schema.currency) for x in read_list(text, field.is_numeric)]

    return condition | {"value": form.read(control, values)}
