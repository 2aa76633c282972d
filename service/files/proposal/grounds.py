"""Why a column is no ground for a decision."""

import numpy as np

from service.domain.checks import text_fault
from service.domain.schema.vocabulary import (
    is_applicants_fact,
    is_later_event,
    says,
    spoken,
    words,
)
from service.domain.training import leaks
from service.files.proposal.roles import Roles, has_target_values, is_target_like
from service.files.proposal.specs import is_boolean, is_count
from service.files.proposal.survey import FEW_VALUES, Column

_MOST_CATEGORIES = 200
_LEAST_OF_A_DECISION = 5
_AN_ID = "it looks like an id or a name"


def why_unusable(column: Column) -> str | None:
    """What keeps it from being a field of any use."""
    if column.is_nested:
        return "it holds lists or objects"
    if not column.filled:
        return "it is empty"
    if column.is_numeric:
        return None
    if column.holds_dates:
        return "it holds dates, which the models cannot use"
    distinct = len(column.spellings)
    if distinct > _MOST_CATEGORIES or distinct > max(FEW_VALUES, column.filled / 2):
        return "it has too many different values to be a category"
    return "it holds free text" if any(map(text_fault, column.texts)) else None


def why_no_ground(column: Column, roles: Roles) -> str | None:
    return (
        _comes_later(column, roles)
        or _is_a_label(column)
        or why_unusable(column)
        or _only_if_approved(column, roles)
        or (None if _is_plainly_a_fact(column) else gives_away(column, roles))
    )


def _is_plainly_a_fact(column: Column) -> bool:
    """Officers may well go by a bureau's score or an income alone, so that is no sign of a leak."""
    is_measure = column.is_numeric and len(column.spellings) > 2
    return is_applicants_fact(column.header) and (is_measure or says(column.header, "fact"))


def _comes_later(column: Column, roles: Roles) -> str | None:
    header, has_label = column.header, bool(roles.keys() & {"approved", "defaulted"})
    # A bare Status may be that of a bank account. Its values are then tried like any others.
    is_other_status = has_label and spoken(header) == "status" and len(column.spellings) > 2
    if is_target_like(column) and (has_target_values(column) or not is_other_status):
        return "it may tell the decision or the repayment, which a new applicant does not have"
    if is_later_event(header):
        return "it is known only after the decision"
    if says(header, "loan_terms") or (column.is_numeric and says(header, "line")):
        return "the lender sets it with the decision, so a new applicant does not have it"
    if words("sample_weight").are(header):
        return "it holds sampling weights, which are no fact about the applicant"
    if says(header, "own_entry"):
        return "it is the lender's own entry, and no fact about the applicant"
    return None


def _is_a_label(column: Column) -> str | None:
    """Ids, counters and codes name something, and measure nothing."""
    header = column.header
    if words("personal_id").occur_in(header) or says(header, "name", "person"):
        return _AN_ID
    if words("place").occur_in(header) and not words("years").occur_in(header):
        return "where people live can stand in for race"
    if is_boolean(column):
        return None
    if says(header, "row_counter") or words("id").are(header):
        return "it numbers the rows"
    if is_count(header):
        return None
    is_varied = column.seldom_repeats or len(column.spellings) > _MOST_CATEGORIES
    if words("id", "phone").occur_in(header) and is_varied:
        return _AN_ID
    if not (column.is_numeric and column.whole):
        return None
    is_fact = is_applicants_fact(header)
    if words("code").occur_in(header) and not (is_fact and len(column.spellings) <= FEW_VALUES):
        return "it holds codes, whose size means nothing"
    if is_fact:
        return None
    if says(header, "years") and column.low > 1900:
        return "it holds dates, which the models cannot use"
    numbers = column.sample
    steps = np.diff(numbers)
    if (len(steps) >= 4 and (steps == 1).all()) or (len(steps) >= FEW_VALUES and (steps > 0).all()):
        return "it counts up from row to row"
    is_long = column.low >= 1e6 and len(f"{column.low:.0f}") == len(f"{column.high:.0f}")
    is_unique = len(np.unique(numbers)) > 0.98 * len(numbers) > FEW_VALUES
    return _AN_ID if is_long and is_unique and np.mean(numbers % 10 == 0) < 0.5 else None


def _only_if_approved(column: Column, roles: Roles) -> str | None:
    if "approved" not in roles:
        return None
    approved, values = roles["approved"].sample, column.sample
    is_filled, is_fact = ~np.isnan(values), _is_plainly_a_fact(column)
    # An amount that does not exist is often written as 0.
    if column.is_numeric and len(column.spellings) > 2:
        is_filled &= values != 0
    for label, word in ((1, "approved"), (0, "declined")):
        own, others = is_filled[approved == label], is_filled[approved == 1 - label]
        # Zero is an ordinary answer to a count, so for a known fact only empty cells tell.
        is_telling = not is_fact or np.isnan(values[approved == 1 - label]).all()
        is_enough = min(len(own), len(others)) >= _LEAST_OF_A_DECISION
        if is_enough and is_telling and others.mean() <= 0.02 and own.mean() >= 0.5:
            return f"only {word} rows have it, so it is known only after the decision"
    return None


def gives_away(column: Column, roles: Roles) -> str | None:
    is_category = not column.is_numeric
    for name, test in (
        ("approved", leaks.of_decisions),
        ("defaulted", leaks.of_defaults),
        ("credit_line", leaks.of_lines),
    ):
        if name in roles:
            target = roles[name].sample
            if name == "credit_line":
                target = np.where(target > 0, target, np.nan)
            if found := test("it", column.sample, target, is_category):
                return f"{found}, as if it were known only afterwards"
    return None
