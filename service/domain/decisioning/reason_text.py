"""Writes adverse-action reasons as sentences for a letter."""

import re
from fractions import Fraction

from service.domain.decisioning.policy import OPERATORS, Cap
from service.domain.decisioning.policy_formulas import LineLimit
from service.domain.formulas.tree import COMPARISONS, QUOTIENTS, Formula, name
from service.domain.schema.fields import Field, Schema
from service.domain.text import listed, quoted
from service.learning.terms import plain

# The noun of "Years in job" is the word before the first of these.
_AFTER_THE_NOUN = re.compile(r"\s(?:at|for|from|in|last|of|on|per|since|to|with)\s|\s\(")
_MORE_WOULD_HELP = re.compile(
    r"\btoo (?:few|little|low|new|short|small|young)\b|\b(?:insufficient|not( \w+)? enough)\b"
)
_LESS_WOULD_HELP = re.compile(r"\btoo (?:big|high|large|long|many|much|old)\b|\bexcessive\b")
# Weaker hints, since "Low capacity to repay" can be said of a high debt.
_HINTS_AT_MORE = re.compile(r"\b(?:few|lack|limited|little|low|no|short|small)\b")
_HINTS_AT_LESS = re.compile(r"\b(?:big|heavy|high|large|long|many|numerous)\b")


def subject(field: Field, past: bool = False) -> str:
    """The field's label and its verb: "Income is", but "Years in job are"."""
    noun = _AFTER_THE_NOUN.split(field.label)[0]
    is_plural = field.is_numeric and re.search(r"[a-z][^sui\W]s(?: \w+ed)?\Z", noun)
    verbs = ("was", "were") if past else ("is", "are")
    return f"{field.label} {verbs[bool(is_plural)]}"


def value_text(value: object) -> str:
    if isinstance(value, bool):
        return '"yes"' if value else '"no"'
    return plain(float(value)) if isinstance(value, int | float | Fraction) else quoted(value)


def implied_direction(sentence: str) -> int:
    """Returns 1 if the text says that more would help, -1 if less would, and otherwise 0."""
    words = sentence.lower()
    return bool(_MORE_WOULD_HELP.search(words)) - bool(_LESS_WOULD_HELP.search(words))


def hinted_direction(sentence: str) -> int:
    words = sentence.lower()
    return bool(_HINTS_AT_MORE.search(words)) - bool(_HINTS_AT_LESS.search(words))


def _is_about_another_answer(sentence: str, field: Field, value: object) -> bool:
    """For example, "You rent your home" is not true of an applicant who answered "other"."""
    named = [x for x in field.values if re.search(rf"\b{re.escape(x)}\b", sentence, re.IGNORECASE)]
    return bool(named) and value not in named


def of_number(field: Field, direction: int) -> str:
    """`direction` is 1 if a higher value would help, -1 if a lower one would, and otherwise 0."""
    phrases = {1: "too low", -1: "too high", 0: "at a level that counts against the application"}
    return f"{subject(field)} {phrases[direction]}"


def of_answer(field: Field, value: object) -> str:
    if field.reason and not _is_about_another_answer(field.reason, field, value):
        return field.reason
    return f'The answer {value_text(value)} for "{field.label}" counts against the application'


def of_missing(field: Field) -> str:
    if field.formula:
        return f"{field.label} could not be worked out from the application"
    return f"{subject(field, past=True)} not provided"


def within_a_sentence(text: str) -> str:
    """Lowers the first letter, unless the text starts with an abbreviation."""
    return text if text[1:2].isupper() else text[:1].lower() + text[1:]


def fields_in(formula: Formula, schema: Schema) -> list[Field]:
    """Returns the fields that a formula reads. A derived field stands for its own sources."""
    if formula.op == "name" and formula.value in schema.columns:
        return [schema.columns[formula.value]]
    return [*dict.fromkeys(field for x in formula.arguments for field in fields_in(x, schema))]


def _joined(parts: list[str], word: str) -> str:
    return f"{listed(parts[:-1])} {word} {parts[-1]}" if parts[1:] else parts[0]


def _term(formula: Formula, schema: Schema, is_inner: bool = False) -> str:
    op = formula.op
    if op == "literal":
        return value_text(formula.value)
    if op == "name":
        field = schema.columns.get(formula.value)
        return within_a_sentence(
            field.label if field else re.sub(r"\w+\.|_", " ", formula.value).strip()
        )
    if op not in ("+", "-", "*", *QUOTIENTS):
        labels = [within_a_sentence(field.label) for field in fields_in(formula, schema)]
        labels += [_term(name(x), schema) for x in formula.names if "." in x]
        return f"a figure that depends on {_joined(labels, 'and')}"
    sign = {"+": "+", "-": "−", "*": "×"}.get(op, "÷")
    text = f" {sign} ".join(_term(x, schema, is_inner=True) for x in formula.arguments)
    return f"({text})" if is_inner else text


def _clause(formula: Formula, schema: Schema, is_negated: bool = False, outer: str = "") -> str:
    op, arguments = formula.op, formula.arguments
    if op == "NOT":
        return _clause(arguments[0], schema, not is_negated, outer)
    if op == "COALESCE" and [x.value for x in arguments[1:]] == [is_negated]:
        return _clause(arguments[0], schema, is_negated, outer)
    if op in ("AND", "OR"):
        word = "and" if (op == "AND") != is_negated else "or"
        text = f" {word} ".join(_clause(x, schema, is_negated, word) for x in arguments if x.names)
        return text if outer in ("", word) else f"({text})"
    if op == "literal":
        return "the lending policy applies this to every application"
    tested = arguments[0] if op in (*COMPARISONS, "IN", "IS NULL") else formula
    field = schema.columns.get(tested.value) if tested.op == "name" else None
    start = within_a_sentence(subject(field)) if field else f"{_term(tested, schema)} is"
    if op == "IS NULL":
        test, values = "!=", ["known"]
    elif op == "IN":
        test, values = "in", [*map(value_text, formula.value)]
    else:
        test, values = op, [_term(x, schema) for x in arguments[1:]]
    if tested is formula:
        return f"{start} {value_text(not is_negated)}"
    wording = OPERATORS[OPERATORS[test].opposite if is_negated else test].in_a_reason
    return f"{start} {wording.format(_joined(values, 'or'))}"


def of_condition(formula: Formula, schema: Schema) -> str:
    """Says that a condition holds, such as "Current debt is over 50000"."""
    text = _clause(formula, schema)
    return text[:1].upper() + text[1:]


def of_cap(cap: Cap, limit: LineLimit, schema: Schema, wanted: str) -> tuple[str | None, str]:
    """Returns the field and the text of a reason, where a cap is under the `wanted` amount."""
    fields = {field.name for x in limit.formulas for field in fields_in(x, schema)}
    labels = [within_a_sentence(field.label) for field in fields_in(limit.amount, schema)]
    basis = f", given the {_joined(labels, 'and')}," if labels else ""
    text = f"The most that can be lent{basis} is under {wanted}"
    if cap.field:
        text = f"{subject(schema.columns[cap.field])} too low for {wanted}"
    if limit.when:
        text += f", because {_clause(limit.when, schema)}"
    return cap.field or (fields.pop() if len(fields) == 1 else None), cap.reason or text
