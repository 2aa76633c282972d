"""Checks a policy as a whole: its keys against each other, and against the schema."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from service.domain import limits
from service.domain.decisioning.credit_lines import LIMIT_NAMES
from service.domain.decisioning.one_field_change import neighbours
from service.domain.decisioning.policy import (
    MODEL_OUTPUTS,
    Condition,
    Expectation,
    Grade,
    LinePolicy,
    Policy,
    PolicyTest,
    RiskPolicy,
)
from service.domain.decisioning.policy_formulas import PolicyFormulas
from service.domain.decisioning.policy_keys import settings_of
from service.domain.decisioning.scorecard import MODELS, Scorecard
from service.domain.errors import Invalid
from service.domain.formulas.evaluation import Evaluation
from service.domain.formulas.tree import COMPARISONS, Formula, FormulaError, as_written
from service.domain.formulas.type_check import parsed
from service.domain.schema.fields import Field, Schema
from service.domain.schema.validation import name_errors
from service.domain.structs import as_json
from service.domain.text import quoted, suggestion
from service.domain.validation import invalid, load_as, number_error
from service.learning.terms import plain


def load_policy(given: object) -> Policy:
    """Checks each key by itself."""
    try:
        return load_as(Policy, given, "invalid_policy")
    except Invalid as problem:
        raise _naming_rules(problem, given) from None


def parse_policy(given: object, schema: Schema) -> Policy:
    check_policy(policy := load_policy(given), schema)
    return policy


def check_policy(policy: Policy, schema: Schema, barred: Mapping[str, str] = {}) -> None:
    """Refuses a policy that contradicts itself, does not fit the schema or reads a barred name."""
    errors: dict[str, list[str]] = {}
    for place, error in _errors(policy, schema, barred):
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


def _errors(policy: Policy, schema: Schema, barred: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    if band := policy.refer_between:
        if policy.cutoff is not None:
            yield "cutoff", "Give either a cut-off or a referral band, not both."
        if band[0] >= band[1]:
            yield "refer_between", "The first probability must be below the second."
    line, rules = policy.line or LinePolicy(), policy.rules or ()
    for key, amount in (("min", line.min), ("round_to", line.round_to)):
        if amount and line.max and amount > line.max:
            yield f"line.{key}", "Is above the largest line."
    if line.start_from == "requested" and not schema.document.requested:
        yield "line.start_from", "The schema must first name the field of the amount requested."
    yield from _risk_errors(policy.risk or RiskPolicy())
    yield from _grade_errors(policy.grades or (), line)
    yield from _test_errors(policy.tests or (), schema)
    uses = Counter(rule.id for rule in rules)
    for index, rule in enumerate(rules):
        if uses[rule.id] > 1:
            yield f"rules.{index}", f"Another rule has the reason code {quoted(rule.id)}."
    # Formulas can be read only from parts that have the right shape.
    errors = [*_limit_errors(line), *_value_errors(policy, schema)]
    for index, rule in enumerate(rules):
        conditions = () if isinstance(rule.when, str) else rule.when
        errors += [(f"rules.{index}", e) for x in conditions if (e := _condition_error(x, schema))]
    errors = errors or [*_formula_errors(PolicyFormulas(policy, schema, barred), schema)]
    yield from errors or _rate_errors(policy.interest_rate, policy.values or {})


def _limit_errors(line: LinePolicy) -> Iterator[tuple[str, str]]:
    for index, cap in enumerate(line.caps or ()):
        given = bool(cap.field), bool(cap.times), bool(cap.amount)
        if given != (True, True, False) and (given != (False, False, True) or not cap.id):
            yield (
                f"line.caps.{index}",
                "Give either a field and a multiple, or a name and an amount.",
            )
    taken = {*LIMIT_NAMES, "min", *(cap.field for cap in line.caps or () if not cap.id)}
    for key in ("caps", "floors"):
        for index, limit in enumerate(getattr(line, key) or ()):
            if limit.id and limit.id in taken:
                yield f"line.{key}.{index}", f"Another limit has the name {quoted(limit.id)}."
            taken.add(limit.id)


def _value_errors(policy: Policy, schema: Schema) -> Iterator[tuple[str, str]]:
    for name in policy.values or ():
        yield from ((f"values.{name}", error) for _, error in name_errors(name))
        if name in schema.columns:
            yield f"values.{name}", "A field has this name already."


def _formula_errors(formulas: PolicyFormulas, schema: Schema) -> Iterator[tuple[str, str]]:
    yield from formulas.errors
    for path, formula in formulas.by_path.items():
        for test in (x for x in formula.nodes() if x.op in ("=", "!=", "IN")):
            field, constants = _field_and_constants(test, schema)
            if field and any(as_written(code) in constants for code in field.missing_codes):
                error = "a missing code counts as missing, so no condition can match it."
                yield path, f"{field.name}: {error}"
        if path.startswith("rules."):
            yield from ((path, error) for error in _never_holds(formula, schema))


def _rate_errors(rate: str | Formula | None, values: dict[str, str]) -> Iterator[tuple[str, str]]:
    """A result of 8.9 is 890%, which its writer hardly meant."""
    if not (node := parsed(rate) if isinstance(rate, str) else rate):
        return
    if node.op == "literal" and node.type == "number" and node.value > 1:
        percent = plain(node.number)
        message = f"A rate is a fraction: 0.129 for 12.9%. For {percent}%, write {percent} / 100."
        yield "interest_rate", str(FormulaError(message, node.position))
    elif node.op == "name":
        yield from _rate_errors(values.get(node.value), values)
    elif node.op in ("+", "CASE") or str(node.value).upper() in ("COALESCE", "GREATEST", "LEAST"):
        yield from islice((x for part in node.operands for x in _rate_errors(part, values)), 1)


def _test_errors(tests: Sequence[PolicyTest], schema: Schema) -> Iterator[tuple[str, str]]:
    for index, test in enumerate(tests):
        place = f"tests.{index}"
        if any(other.name == test.name for other in tests[:index]):
            yield place, f"Another test has the name {quoted(test.name)}."
        if test.expect == Expectation():
            yield f"{place}.expect", "Expect something, such as a decision."
        for name, value in test.applicant.items():
            if not (field := schema.fields.get(name)):
                error = f"{quoted(name)} is not a field.{suggestion(name, schema.fields)}"
                yield f"{place}.applicant", error
            elif value is not None and not field.is_missing_word(value) and field.error(value):
                yield f"{place}.applicant", f"{name}: {field.error(value)}"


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


def check_has_models(scorecard: Scorecard) -> None:
    """Refuses a policy that needs a model which its version lacks."""
    lacking = {model.name for model in MODELS if model not in scorecard.models}
    why = "Needs {} model, and this version has none. Import {}, and train again."
    needs = {
        "approval": why.format("an approval", "past applications"),
        "line": why.format("a line", "past applications"),
        "risk": why.format("a risk", "outcomes"),
    }
    barred = {name: needs[model] for name, model in MODEL_OUTPUTS.items() if model in lacking}
    errors = dict(PolicyFormulas(scorecard.policy, scorecard.own_schema, barred).errors)
    if not errors and "risk" in lacking:
        errors = dict.fromkeys(scorecard.policy.keys_that_need_risk, needs["risk"])
    if errors:
        raise invalid({place: [error] for place, error in errors.items()}, "invalid_policy")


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


def _condition_error(condition: Condition, schema: Schema) -> str | None:
    if (name := condition.field) not in schema.columns:
        return f"{quoted(name)} is not a field of this version.{suggestion(name, schema.columns)}"
    field, op, value = schema.columns[condition.field], condition.op, condition.value
    if condition.takes_list and not (
        isinstance(value, list) and 0 < len(value) <= limits.CATEGORY_VALUES
    ):
        return f"{op} takes a list of 1 to {limits.CATEGORY_VALUES} values."
    if op[0] in "<>" and not field.is_numeric:
        return f"{field.name} is not a number, so {op} does not apply."
    check = number_error if field.is_numeric else field.error
    values = value if condition.takes_list else [value]
    return next((f"{field.name}: {error}" for x in values if (error := check(x))), None)


def _field_and_constants(test: Formula, schema: Schema) -> tuple[Field | None, list[Any]]:
    """For a test of a field against constants, returns that field and those constants."""
    if test.op == "NOT":
        return _field_and_constants(test.arguments[0], schema)
    if test.op not in (*COMPARISONS, "IN"):
        return None, []
    first, *others = test.arguments
    if first.op != "name" or any(x.op != "literal" for x in others):
        return None, []
    return schema.columns.get(first.value), [*(test.value or ()), *(x.value for x in others)]


def _never_holds(rule: Formula, schema: Schema) -> Iterator[str]:
    by_field: dict[Field, list[tuple[Formula, list[Any]]]] = {}
    for test in rule.arguments if rule.op == "AND" else ():
        field, constants = _field_and_constants(test, schema)
        if field:
            by_field.setdefault(field, []).append((test, constants))
    for field, tests in by_field.items():
        tried = np.array([*field.codes.values()])
        if field.is_numeric:
            # It is enough to try the values that the conditions name, and their nearest neighbours.
            tried = neighbours(np.array([x for _, constants in tests for x in constants], float))
        evaluation = Evaluation({field.name: tried}.__getitem__, len(tried))
        if not np.all([evaluation(_as_given(test)) for test, _ in tests], axis=0).any():
            yield f"No value of {field.name} meets all of this rule's conditions."


def _as_given(formula: Formula) -> Formula:
    """Drops the definitions of names, so that a derived field can be tried at any value."""
    arguments = () if formula.op == "name" else tuple(map(_as_given, formula.arguments))
    return replace(formula, arguments=arguments)
