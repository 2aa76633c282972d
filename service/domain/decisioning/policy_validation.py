"""Checks a policy as a whole: its keys against each other, and against the schema."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from service.domain import limits
from service.domain.decisioning.policy import Condition, Grade, LinePolicy, Policy, RiskPolicy, Rule
from service.domain.decisioning.policy_keys import settings_of
from service.domain.decisioning.rules import ConditionTest
from service.domain.errors import Invalid
from service.domain.schema.fields import Schema
from service.domain.structs import as_json
from service.domain.text import quoted, suggestion
from service.domain.validation import invalid, load_as, number_error


def parse_policy(given: object, schema: Schema) -> Policy:
    try:
        policy = load_as(Policy, given, "invalid_policy")
    except Invalid as problem:
        raise _naming_rules(problem, given) from None
    check_policy(policy, schema)
    return policy


def check_policy(policy: Policy, schema: Schema) -> None:
    """Refuses a policy that contradicts itself, or does not fit the schema."""
    errors: dict[str, list[str]] = {}
    for place, error in _errors(policy, schema):
        errors.setdefault(place, []).append(error)
    if errors:
        raise _naming_rules(invalid(errors, "invalid_policy"), as_json(policy))


def _naming_rules(problem: Invalid, document: Any) -> Invalid:
    """Adds each rule's id to the message, because errors give only its position in the list."""

    def named(place: re.Match[str]) -> str:
        try:
            return f"{place[0]} (rule {quoted(document['rules'][int(place[1])]['id'])})"
        except (LookupError, TypeError):
            return place[0]

    detail = re.sub(r"\brules\.(\d+)[\w.]*(?=: )", named, problem.detail)
    return Invalid(problem.code, detail, problem.errors)


def _errors(policy: Policy, schema: Schema) -> Iterator[tuple[str, str]]:
    if band := policy.refer_between:
        if policy.cutoff is not None:
            yield "cutoff", "Give either a cut-off or a referral band, not both."
        if band[0] >= band[1]:
            yield "refer_between", "The first probability must be below the second."
    line, rules = policy.line or LinePolicy(), policy.rules or ()
    for key, amount in (("min", line.min), ("round_to", line.round_to)):
        if amount and line.max and amount > line.max:
            yield f"line.{key}", "Is above the largest line."
    for index, cap in enumerate(line.caps or ()):
        if error := _field_error(cap.field, schema):
            yield f"line.caps.{index}", error
        elif not schema.columns[cap.field].is_numeric:
            yield f"line.caps.{index}", f"{cap.field} is not a number."
    yield from _risk_errors(policy.risk or RiskPolicy())
    yield from _grade_errors(policy.grades or (), line)
    uses = Counter(rule.id for rule in rules)
    for index, rule in enumerate(rules):
        errors = [
            error for condition in rule.when if (error := _condition_error(condition, schema))
        ]
        if uses[rule.id] > 1:
            errors.append(f"Another rule has the reason code {quoted(rule.id)}.")
        yield from ((f"rules.{index}", error) for error in errors or _never_holds(rule, schema))


def _risk_errors(risk: RiskPolicy) -> Iterator[tuple[str, str]]:
    if risk.decline_above is not None and (risk.refer_above or 0) > risk.decline_above:
        yield "risk.refer_above", "Is above the cut-off for declining."
    if risk.replaces_approval and risk.strictest is None:
        yield "risk.replaces_approval", "Needs a cut-off on risk, or it would approve everyone."


def _grade_errors(grades: Sequence[Grade], line: LinePolicy) -> Iterator[tuple[str, str]]:
    for index, grade in enumerate(grades):
        place, earlier = f"grades.{index}", grades[:index]
        if any(other.name == grade.name for other in earlier):
            yield place, f"Another grade has the name {quoted(grade.name)}."
        if (grade.up_to is None) != (index == len(grades) - 1):
            yield place, "Each grade needs an upper limit of risk, except the last, which has none."
        elif grade.up_to is not None and any(
            x.up_to is not None and x.up_to >= grade.up_to for x in earlier
        ):
            yield place, "Its upper limit of risk must be above that of the grade before it."
        for name, amount in (("smallest line", line.min), ("rounding step", line.round_to)):
            if amount and grade.max_line and amount > grade.max_line:
                yield place, f"Its largest line is below the policy's {name}."


def check_has_risk_model(policy: Policy, has_one: bool) -> None:
    if not has_one and (keys := policy.keys_that_need_risk):
        error = "Needs a risk model, and this version has none. Import outcomes, and train again."
        raise invalid({key: [error] for key in keys}, "invalid_policy")


def check_has_approval_model(policy: Policy, before: Policy, has_one: bool) -> None:
    """A key that a retrain carried over may stay, since a later version may have the model."""
    keys = [
        setting.path
        for setting in settings_of(policy)
        if setting.key.needs_model == "approval" and setting not in settings_of(before)
    ]
    if keys and not has_one:
        error = "Would do nothing, since this version has no approval model. Set a cut-off on risk."
        raise invalid({key: [error] for key in keys}, "invalid_policy")


def _field_error(name: str, schema: Schema) -> str | None:
    if name not in schema.columns:
        return f"{quoted(name)} is not a field of this version.{suggestion(name, schema.columns)}"
    if schema.columns[name].use == "monitor":
        return f"{name} is monitored, and may never affect a decision."
    return None


def _condition_error(condition: Condition, schema: Schema) -> str | None:
    if error := _field_error(condition.field, schema):
        return error
    field, op, value = schema.columns[condition.field], condition.op, condition.value
    if condition.takes_list and not (
        isinstance(value, list) and 0 < len(value) <= limits.CATEGORY_VALUES
    ):
        return f"{op} takes a list of 1 to {limits.CATEGORY_VALUES} values."
    if op[0] in "<>" and not field.is_numeric:
        return f"{field.name} is not a number, so {op} does not apply."
    check = number_error if field.is_numeric else field.error
    values = value if condition.takes_list else [value]
    if error := next(filter(None, map(check, values)), None):
        return f"{field.name}: {error}"
    if any(item in field.missing_codes for item in values) and op[0] not in "<>":
        return f"{field.name}: a missing code counts as missing, so no condition can match it."
    return None


def _never_holds(rule: Rule, schema: Schema) -> Iterator[str]:
    tests = [ConditionTest(condition, schema) for condition in rule.when]
    for field in dict.fromkeys(test.field for test in tests):
        own = [test for test in tests if test.field == field]
        # It is enough to try the values that the conditions name, and their nearest neighbours.
        named = np.hstack([test.limits for test in own])
        nearby = np.hstack([named, np.nextafter(named, np.inf), np.nextafter(named, -np.inf)])
        tried = nearby if field.is_numeric else np.array(list(field.codes.values()))
        if not np.all([test.holds(tried) for test in own], axis=0).any():
            yield f"No value of {field.name} meets all of this rule's conditions."
