"""Writes adverse-action reasons as sentences for a letter."""

import re

from service.domain.decisioning.policy import OPERATORS, Condition, Rule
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
    return plain(value) if isinstance(value, int | float) else quoted(value)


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
    if field.operation:
        return f"{field.label} could not be worked out from the application"
    return f"{subject(field, past=True)} not provided"


def _of_condition(condition: Condition, field: Field) -> str:
    values = condition.value if condition.takes_list else [condition.value]
    *others, last = map(value_text, values)
    either = f"{listed(others)} or {last}" if others else last
    return f"{subject(field)} {OPERATORS[condition.op].in_a_reason.format(either)}"


def within_a_sentence(text: str) -> str:
    """Lowers the first letter, unless the text starts with an abbreviation."""
    return text if text[1:2].isupper() else text[:1].lower() + text[1:]


def of_rule(rule: Rule, schema: Schema) -> str:
    first, *others = (_of_condition(test, schema.columns[test.field]) for test in rule.when)
    return " and ".join([first, *map(within_a_sentence, others)])
