"""What makes a lending policy valid."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
from marshmallow import fields, validate

from service.domain import limits
from service.domain.checks import (
    Items,
    Json,
    Number,
    Shape,
    Text,
    choice,
    invalid,
    load,
    number_fault,
    shown,
    suggestion,
)
from service.domain.deciding.rules import OPERATORS, Rule
from service.domain.schema.fields import Field, Schema

_PROBABILITY = validate.Range(0, 1)
_POSITIVE = validate.Range(min=0, min_inclusive=False)


class ConditionShape(Shape):
    field = Text(required=True)
    op = choice(*OPERATORS, required=True)
    value = fields.Raw(required=True)


class RuleShape(Shape):
    id = Text(required=True)
    when = Items(fields.Nested(ConditionShape), 20, least=1, required=True)
    then = choice("decline", "refer", required=True)
    reason = Text(most=limits.NOTE_CHARACTERS)


class CapShape(Shape):
    field = Text(required=True)
    times = Number(required=True, validate=_POSITIVE)


class LineShape(Shape):
    min = Number(validate=validate.Range(min=0))
    max = Number(validate=_POSITIVE)
    round_to = Number(validate=validate.Range(min=0.001))
    caps = Items(fields.Nested(CapShape), 20)


class PolicyShape(Shape):
    rules = Items(fields.Nested(RuleShape), limits.RULES)
    cutoff = Number(validate=_PROBABILITY)
    refer_between = Items(Number(validate=_PROBABILITY), 2, least=2)
    unfamiliar = choice("refer", "score")
    line = fields.Nested(LineShape)


def parse_policy(document: object, schema: Schema) -> Json:
    policy = load(PolicyShape(), document, "invalid_policy")
    errors: dict[str, list[str]] = {}
    for place, fault in _faults(policy, schema):
        errors.setdefault(place, []).append(fault)
    if errors:
        raise invalid(errors, "invalid_policy")
    return policy


def _faults(policy: Json, schema: Schema) -> Iterator[tuple[str, str]]:
    if band := policy.get("refer_between"):
        if "cutoff" in policy:
            yield "cutoff", "Give either cutoff or refer_between."
        if band[0] >= band[1]:
            yield "refer_between", "The first probability must be below the second."
    line = policy.get("line", {})
    for key in ("min", "round_to"):
        if line.get(key, 0) > line.get("max", math.inf):
            yield f"line.{key}", "Is above line.max."
    for index, cap in enumerate(line.get("caps", [])):
        if fault := _unreadable(cap["field"], schema):
            yield f"line.caps.{index}", fault
        elif not schema.columns[cap["field"]].is_numeric:
            yield f"line.caps.{index}", f"{cap['field']} is not a number."
    uses = Counter(rule["id"] for rule in policy.get("rules", []))
    for index, rule in enumerate(policy.get("rules", [])):
        faults = [
            fault
            for condition in rule["when"]
            if (
                fault := _unreadable(condition["field"], schema)
                or _misfit(condition, schema.columns[condition["field"]])
            )
        ]
        if uses[rule["id"]] > 1:
            faults.append(f"Another rule has the id {shown(rule['id'])}.")
        yield from ((f"rules.{index}", fault) for fault in faults or _never_holds(rule, schema))


def _unreadable(name: str, schema: Schema) -> str | None:
    if name not in schema.columns:
        return f"{shown(name)} is no field of this version.{suggestion(name, schema.columns)}"
    if name in schema.monitored:
        return f"{name} is monitored, and may never affect a decision."
    return None


def _misfit(condition: Json, field: Field) -> str | None:
    op, value = condition["op"], condition["value"]
    if op.endswith("in") and not (
        isinstance(value, list) and 0 < len(value) <= limits.CATEGORY_VALUES
    ):
        return f"{op} takes a list of 1 to {limits.CATEGORY_VALUES} values."
    if op[0] in "<>" and not field.is_numeric:
        return f"{field.name} is not a number, so {op} does not apply."
    check = number_fault if field.is_numeric else field.fault
    values = value if op.endswith("in") else [value]
    if fault := next(filter(None, map(check, values)), None):
        return f"{field.name}: {fault}"
    if any(item in field.missing_codes for item in values) and op[0] not in "<>":
        return f"{field.name}: a missing code is no value, and no condition can match it."
    return None


def _never_holds(rule: Json, schema: Schema) -> Iterator[str]:
    tests = Rule(rule, schema).tests
    for field in dict.fromkeys(test.field for test in tests):
        own = [test for test in tests if test.field == field]
        # If any value meets them all, so does one at or next to a value that they name.
        named = np.hstack([test.wanted for test in own]).astype(float)
        nearby = np.hstack([named, np.nextafter(named, np.inf), np.nextafter(named, -np.inf)])
        tried = nearby if field.is_numeric else np.array(list(field.codes.values()))
        if not np.all([test.compare(tried, test.wanted) for test in own], axis=0).any():
            yield f"No value of {field.name} meets all of this rule's conditions."
