"""Finds the columns that hold a record's ids, its dates and its targets."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from service.domain.advice import ColumnOption, Option
from service.domain.book.imports import ProposalOptions
from service.domain.errors import Invalid
from service.domain.schema.document import ValueMap
from service.domain.schema.fields import BOOK_NAMES
from service.domain.schema.vocabulary import says, words
from service.domain.text import folded, listed, quoted
from service.files.headers import header_key
from service.files.proposal import labels as labelling
from service.files.proposal.column_summary import FEW_VALUES, Column
from service.files.proposal.labels import Labels, bad_option, boolean_labels, covers, word_labels
from service.learning.arrays import Floats

OPTIONS: dict[str, ColumnOption] = {
    "external_id": "id",
    "approved": "approved",
    "defaulted": "defaulted",
    "credit_line": "line",
    "decided_at": "decided_at",
    "default_date": "default_date",
}
ROLE_TITLES = {
    "external_id": "the application's id",
    "subject_id": "the person's id",
    "approved": "the decision",
    "defaulted": "the outcome",
    "credit_line": "the line granted",
    "decided_at": "the date of the decision",
    "default_date": "the date of the default",
}
_TARGETS = ("approved", "defaulted", "credit_line")
BY_OPTION = "you said so"


class Role(NamedTuple):
    column: Column
    why: str
    # Only `approved` and `defaulted` have labels.
    labels: Labels | None = None

    def meaning(self, name: str) -> str | ValueMap:
        if self.labels and labelling.needs_map(self.labels, name):
            return ValueMap(name, dict(labelling.with_gaps(self.labels, self.column)))
        return name

    @property
    def sample(self) -> Floats:
        if self.labels is None:
            return self.column.sample
        labels = {folded(value): label for value, label in self.labels.items()}
        return np.array([labels.get(folded(text)) for text in self.column.sampled_texts], float)


Roles = dict[str, Role]


def own_labels(column: Column, name: str) -> Labels:
    """Labels the values of a column in which yes means approved, or defaulted."""
    return boolean_labels(column) | word_labels(column, name)


def find_column(columns: list[Column], text: str, option: Option) -> tuple[Column, str]:
    """Parses COLUMN or COLUMN=VALUES from an option. A header may have an `=` of its own."""
    splits = [(text, ""), *((text[:at], text[at + 1 :]) for at, c in enumerate(text) if c == "=")]
    for spelling in (str.strip, header_key):
        for header, values in splits if option in ("approved", "defaulted") else splits[:1]:
            # `header_key` drops an `=`, which would make a=b the header ab.
            found = [x for x in columns if spelling(x.header) == spelling(header) != ""]
            if len(found) == 1 and (spelling is str.strip or "=" not in header):
                return found[0], values
    headers = listed((quoted(column.header) for column in columns), 50)
    raise bad_option(option, f"{quoted(text)} does not name exactly one of {headers}.")


def stated_roles(columns: list[Column], options: ProposalOptions) -> Roles:
    roles: Roles = {}
    for name, option in OPTIONS.items():
        if not (text := getattr(options, option)):
            continue
        column, yes_values = find_column(columns, text, option)
        if any(role.column is column for role in roles.values()):
            raise bad_option(option, f"{quoted(column.header)} is named twice, but has one role.")
        labels = None
        if yes_values:
            labels = labelling.stated(column, option, yes_values)
        elif name in ("approved", "defaulted"):
            labels = _plain_labels(column, option)
        elif name == "credit_line" and not column.is_numeric:
            raise bad_option(option, f"{quoted(column.header)} holds no amounts.")
        elif name in ("decided_at", "default_date") and column.filled and not column.holds_dates:
            raise bad_option(option, f"{quoted(column.header)} holds no dates.")
        roles[name] = Role(column, BY_OPTION, labels)
    return roles


def _plain_labels(column: Column, name: ColumnOption) -> Labels:
    opposites = ("declined", "denial") if name == "approved" else ("repaid",)
    is_opposite = any(says(column.header, meaning) for meaning in opposites)
    labels = word_labels(column, name) if is_opposite else own_labels(column, name)
    if not covers(labels, column):
        values = listed(map(quoted, column.spellings))
        advice = labelling.advice_for("To say which", name, column, ["VALUE"])
        raise Invalid(
            "bad_option", f"It is not clear which of {values} mean {name}.", advice=[advice]
        )
    return labels


def _external_ids(columns: list[Column], found: Roles) -> Iterator[Role]:
    for column in columns:
        header = column.header
        is_of_application = says(header, "id", "application") and not words("id").are(header)
        if (is_of_application or words("plain_id").are(header)) and column.seldom_repeats:
            yield Role(column, "its header names the application, and its values differ")


def _subject_ids(columns: list[Column], found: Roles) -> Iterator[Role]:
    for column in columns:
        if says(column.header, "id", "person") and not says(column.header, "id"):
            yield Role(column, "its header names the person")


def _dates(columns: list[Column], found: Roles) -> Iterator[Role]:
    of_decision = words("approval", "approved")
    for column in sorted(columns, key=lambda column: not of_decision.occur_in(column.header)):
        is_named = says(column.header, "date", "approval", "approved")
        if (is_named or says(column.header, "approval")) and column.holds_dates:
            yield Role(column, "it holds the dates of the applications")


def _default_dates(columns: list[Column], found: Roles) -> Iterator[Role]:
    for column in columns:
        is_named = says(column.header, "default", "date") and not column.is_numeric
        # Dates beside good loans may be a bureau's, or those of defaults that were cured.
        status = found["defaulted"].sample[~np.isnan(column.sample)] if "defaulted" in found else 1
        if is_named and column.holds_dates and not np.any(status == 0):
            yield Role(column, "it holds the dates of the defaults")


def _decisions(columns: list[Column], found: Roles) -> Iterator[Role]:
    for column in columns:
        if says(column.header, "approved", "approval") or says(column.header, "approval"):
            yield Role(column, "its header names the decision", own_labels(column, "approved"))
    for column in columns:
        if says(column.header, "declined", "approval") or says(column.header, "denial"):
            labels = boolean_labels(column, inverted=True) | word_labels(column, "approved")
            yield Role(column, "its header names a refusal", labels)
    for column in columns:
        labels = own_labels(column, "approved")
        if says(column.header, "target"):
            yield Role(column, "its values are decisions", word_labels(column, "approved"))
        # Under such a header, 1 is an approval in one lender's file and a default in the next.
        elif says(column.header, "result") and not column.is_numeric:
            yield Role(column, "its header and its values fit a decision", labels)


def _outcomes(columns: list[Column], found: Roles) -> Iterator[Role]:
    for column in columns:
        if says(column.header, "default", "horizon"):
            yield Role(column, "its header names a default", own_labels(column, "defaulted"))
        elif says(column.header, "repaid"):
            labels = boolean_labels(column, inverted=True) | word_labels(column, "defaulted")
            yield Role(column, "its header names repayment", labels)
    for column in columns:
        if says(column.header, "result") or says(column.header, "target"):
            role = Role(column, "its values say who repaid", word_labels(column, "defaulted"))
            # Nobody defaults on a loan that was declined.
            if (
                "approved" not in found
                or not (role.sample[found["approved"].sample == 0] == 1).any()
            ):
                yield role


def share_of_declined_with(column: Column, found: Roles) -> float | None:
    """Returns the share of declined rows that have an amount here. None if no row is declined."""
    if "approved" not in found or not (declined := found["approved"].sample == 0).any():
        return None
    return float(np.mean(column.sample[declined] > 0))


def _credit_lines(columns: list[Column], found: Roles) -> Iterator[Role]:
    amounts = [x for x in columns if x.is_numeric and not covers(boolean_labels(x), x)]
    if granted := [x for x in amounts if says(x.header, "line")]:
        yield from (Role(column, "its header names what was granted") for column in granted)
        return
    may_be_target = any(is_target_like(x) and len(x.spellings) <= FEW_VALUES for x in columns)
    for column in (x for x in amounts if says(x.header, "loan_amount")):
        share = share_of_declined_with(column, found)
        if share is not None and share <= 0.05:
            yield Role(column, "declined rows have no such amount")
        elif share is None and not (found.keys() & {"defaulted", "default_date"} or may_be_target):
            yield Role(column, "no row is declined, so this is taken for the amount granted")


def is_target_like(column: Column) -> bool:
    """Whether the column's header or values refer to this loan's decision or repayment."""
    header = column.header
    if words("earlier").occur_in(header):
        return False
    is_named = any(says(header, meaning) for meaning in ("result", "target", "repaid"))
    has_word = words("approved", "approval", "declined", "denial", "default").occur_in(header)
    return is_named or has_word or has_target_values(column)


def has_target_values(column: Column) -> bool:
    # A credit history can be good or bad too.
    names = ("approved",) if words("fact").occur_in(column.header) else ("approved", "defaulted")
    counts = (sum(map(column.spellings.__getitem__, word_labels(column, name))) for name in names)
    return any(2 * count > column.filled for count in counts)


_SEARCHES: Mapping[str, Callable[[list[Column], Roles], Iterator[Role]]] = {
    "external_id": _external_ids,
    "subject_id": _subject_ids,
    "decided_at": _dates,
    "approved": _decisions,
    "defaulted": _outcomes,
    "default_date": _default_dates,
    "credit_line": _credit_lines,
}


def recognised_roles(columns: list[Column], given: Roles) -> tuple[Roles, dict[str, list[Role]]]:
    """Returns all the clear roles, and the candidates for each target that several columns fit."""
    found, candidates = dict(given), {}

    def free(name: str) -> list[Column]:
        taken = [role.column for other, role in found.items() if other != name]
        return [column for column in columns if column not in taken]

    for name in BOOK_NAMES:
        for column in free(name):
            labels = own_labels(column, name) if name in ("approved", "defaulted") else None
            # A lender's own "Defaulted" may count earlier defaults.
            fits = name != "defaulted" or not column.filled or covers(labels or {}, column)
            if name not in found and header_key(column.header) == header_key(name) and fits:
                found[name] = Role(column, "that is its name", labels)
    for name, search in _SEARCHES.items():
        fitting = {found[name].column: found[name]} if name in found else {}
        for role in () if name in given else search([x for x in free(name) if x.filled], found):
            if role.labels is None or covers(role.labels, role.column):
                fitting.setdefault(role.column, role)
        found.pop(name, None)
        if len(fitting) > 1 and name in _TARGETS:
            candidates[name] = list(fitting.values())
        elif fitting:
            found[name] = next(iter(fitting.values()))
    return found, candidates
