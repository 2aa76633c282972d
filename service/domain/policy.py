"""Lending policy: what makes one valid, and what it does to one applicant."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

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
    listed,
    load,
    number_fault,
    shown,
    suggestion,
)
from service.domain.schema import Field, Schema

_OPERATORS: dict[str, Callable[[float, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "in": lambda value, wanted: value in wanted,
    "not in": lambda value, wanted: value not in wanted,
}
_PROBABILITY = validate.Range(0, 1)
_POSITIVE = validate.Range(min=0, min_inclusive=False)


class ConditionShape(Shape):
    field = Text(required=True)
    op = choice(*_OPERATORS, required=True)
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
    tests = Rule.of(rule, schema).tests
    for index in {index for index, _, _ in tests}:
        field = list(schema.columns.values())[index]
        own = [(test, wanted) for at, test, wanted in tests if at == index]
        # If any value meets them all, so does one at or next to a value that they name.
        named = [x for _, w in own for x in (w if isinstance(w, frozenset) else [w])]
        nearby = [math.nextafter(x, to) for x in named for to in (-math.inf, x, math.inf)]
        tried = nearby if field.is_numeric else field.codes.values()
        if not any(all(test(x, wanted) for test, wanted in own) for x in tried):
            yield f"No value of {field.name} meets all of this rule's conditions."


def reason(code: str, kind: str, field: str | None, text: str) -> Json:
    return {"code": code, "kind": kind, "field": field, "text": text}


@dataclass(frozen=True)
class Rule:
    id: str
    declines: bool
    reason: Json
    tests: list[tuple[int, Callable[[float, Any], bool], Any]]

    @classmethod
    def of(cls, rule: Json, schema: Schema) -> "Rule":
        tests = []
        for condition in rule["when"]:
            field, value = schema.columns[condition["field"]], condition["value"]
            values = value if isinstance(value, list) else [value]
            codes = values if field.is_numeric else [field.codes[item] for item in values]
            wanted = frozenset(codes) if isinstance(value, list) else codes[0]
            tests.append((schema.position[field.name], _OPERATORS[condition["op"]], wanted))
        text = rule.get("reason") or cls.condition(rule, schema)
        given = reason(rule["id"], "rule", rule["when"][0]["field"], text)
        return cls(rule["id"], rule["then"] == "decline", given, tests)

    @staticmethod
    def condition(rule: Json, schema: Schema) -> str:
        return " and ".join(
            f"{schema.columns[test['field']].label} {test['op']} "
            + listed(map(shown, test["value"] if test["op"].endswith("in") else [test["value"]]))
            for test in rule["when"]
        )

    def unsettled_by(self, row: list[float]) -> list[int] | None:
        """None if a condition fails. Otherwise the missing columns: none, if the rule fires."""
        missing = []
        for index, test, wanted in self.tests:
            if math.isnan(row[index]):
                missing.append(index)
            elif not test(row[index], wanted):
                return None
        return missing


class LineRules:
    """Floor, ceiling, caps and rounding. Without `round_to`, a line is cut to whole cents."""

    def __init__(self, line: Json, schema: Schema, largest_trained: float) -> None:
        self.least: float = line.get("min", 0)
        self._most: float = line.get("max") or max(largest_trained, self.least)
        self._step: float = line.get("round_to", 0.01)
        self._step_millionths = round(self._step * 1_000_000)
        self.caps = [
            (schema.columns[cap["field"]], schema.position[cap["field"]], cap["times"])
            for cap in line.get("caps", [])
        ]

    def amount(self, estimate: float, caps: list[float]) -> float:
        """The line under caps that are all at least `least`."""
        most = min(self._most, *caps) if caps else self._most
        amount = most if estimate > most else estimate
        # The slack keeps 0.29 / 0.01 from rounding down to 28.
        rounded = math.floor(amount / self._step + 1e-7) * self._step_millionths / 1_000_000
        line = rounded if rounded <= amount else amount
        line = line if line >= self.least else self.least
        return line if line % 1 else int(line)
