"""Works out which values of a column mean approved or declined, and defaulted or good."""

import re
from collections.abc import Iterable

from service.domain.advice import ANY_COLUMN, Advice, ColumnOption, Option
from service.domain.book.outcomes import DAYS_PAST_DUE
from service.domain.errors import Invalid
from service.domain.schema.vocabulary import include_running_loans, words
from service.domain.text import folded, listed, quoted
from service.files.cells import AMBIGUOUS_WORDS, parse_approval, parse_bool, without_decimals
from service.files.proposal.column_summary import FEW_VALUES, MOST_CATEGORIES, Column

# What each value means. None is neither, and a value that is absent is not understood.
Labels = dict[str, bool | None]

_WORDS: dict[str, dict[str, bool | None]] = {
    "approved": {"approved": True, "declined": False, "undecided": None},
    "defaulted": {"bad_loan": True, "good_loan": False, "running_loan": False},
}


def _few_values(column: Column) -> list[str]:
    return list(column.spellings) if len(column.spellings) <= FEW_VALUES else []


def boolean_labels(column: Column, inverted: bool = False) -> Labels:
    values = _few_values(column)
    found = {value: parse_bool(value) for value in values}
    letters = {folded(value): value for value in values if len(value) == 1 and value.isalpha()}
    if len(letters) == 2 and "n" in letters:
        found |= {x: True for x in letters.values() if words("initial_of_yes").are(x)}
    # F and N both mean no, but not in the same column.
    if len({found[letter] for letter in letters.values()}) < len(letters):
        return {}
    return {value: truth != inverted for value, truth in found.items() if truth is not None}


def word_labels(column: Column, name: str) -> Labels:
    """Labels the values, such as Rejected or Charged Off, that are clear without a header."""
    found: Labels = {}
    for value in _few_values(column):
        # As in `Late (31-120 days)` or `Sold: Charged Off`.
        text, _, detail = value.partition("(")
        meant = {x for key, x in _WORDS[name].items() if any(map(words(key).are, text.split(":")))}
        if len(meant) == 1:
            days = (
                re.match(r"\D*(\d{1,4})", detail)
                if name == "defaulted" and include_running_loans([text])
                else None
            )
            found[value] = True if days and int(days[1]) >= DAYS_PAST_DUE else meant.pop()
    return found


def covers(labels: Labels, column: Column) -> bool:
    """Whether the labels fit the column. A few other words may be errors, but no other number."""
    known = sum(column.spellings[value] for value in labels)
    is_enough = known >= (1 if column.is_numeric else 0.9) * column.spellings.total()
    return is_enough and set(labels.values()) - {None} != set()


def with_gaps(labels: Labels, column: Column) -> Labels:
    """Adds words such as `unknown`, which a value map must list before they count as missing."""
    gaps = {folded(word): word for word in column.gaps if folded(word) in AMBIGUOUS_WORDS}
    listed_already = set(map(folded, labels))
    return labels | {word: None for key, word in gaps.items() if key not in listed_already}


def needs_map(labels: Labels, name: str) -> bool:
    as_read = parse_approval if name == "approved" else parse_bool
    return any(label is None or as_read(value) != label for value, label in labels.items())


def stated(column: Column, name: ColumnOption, yes_values: str) -> Labels:
    """Labels the comma-separated values that the user gave as yes, and the others as no."""
    values = [*column.spellings, *filter(None, column.gaps)]
    if len(values) > MOST_CATEGORIES:
        detail = f"{quoted(column.header)} has too many values to mean yes or no."
        raise bad_option(name, detail)

    def key(text: str) -> str:
        return without_decimals(folded(text))

    known = set(map(key, values))
    yes = {key(yes_values)} if key(yes_values) in known else set(map(key, yes_values.split(",")))
    if unknown := sorted(yes - known):
        raise Invalid(
            "bad_option",
            f"{quoted(column.header)} never holds {quoted(unknown[0])}. "
            f"Its values are {listed(map(quoted, column.spellings))}.",
            advice=[advice_for("To name another value", name, column, ["VALUE"])],
        )
    labels: Labels = {
        value: key(value) in yes
        for value in values
        if value in column.spellings or key(value) in yes
    }
    # An application that is pending or withdrawn was not declined.
    undecided = [x for x in labels if name == "approved" and words("undecided").are(x)]
    return labels | {value: None for value in undecided if not labels[value]}


def advice_for(
    purpose: str, option: ColumnOption, column: Column, yes_values: Iterable[str] = ()
) -> Advice:
    return Advice(purpose, option, "=".join(filter(None, [column.header, ",".join(yes_values)])))


def bad_option(option: Option, detail: str) -> Invalid:
    advice = Advice("To name another column", option, ANY_COLUMN)
    return Invalid("bad_option", detail, advice=[advice])
