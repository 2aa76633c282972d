"""Finds the reason, if there is one, to leave a column out of the models."""

import numpy as np

from service.domain.schema.vocabulary import (
    is_applicants_fact,
    is_later_event,
    is_understood,
    normalised_words,
    says,
    words,
)
from service.domain.training import leaks
from service.domain.validation import text_error
from service.files.proposal.column_summary import FEW_VALUES, MOST_CATEGORIES, Column
from service.files.proposal.field_specs import is_boolean, is_count
from service.files.proposal.roles import Roles, has_target_values, is_target_like

_MIN_ROWS_PER_DECISION = 5
_AN_ID = "it looks like an id or a name"


def why_unusable(column: Column) -> str | None:
    """Returns the reason why a column cannot be a field at all, even a monitored field."""
    if column.is_nested:
        return "it holds lists or objects"
    if not column.filled:
        return "it is empty"
    if column.is_numeric:
        return None
    if column.holds_dates:
        return "it holds dates, which the models cannot use"
    distinct = len(column.spellings)
    if distinct > MOST_CATEGORIES or distinct > max(FEW_VALUES, column.filled / 2):
        return "it has too many different values to be a category"
    return "it holds free text" if any(map(text_error, column.texts)) else None


def exclusion_reason(column: Column, roles: Roles) -> str | None:
    """Officers may decide by a bureau score alone, so an understood header is never a leak."""
    return (
        _later_event_reason(column, roles)
        or _identifier_reason(column)
        or why_unusable(column)
        or _filled_by_decision_reason(column, roles)
        or (None if is_understood(column.header) else leak_reason(column, roles))
    )


def _later_event_reason(column: Column, roles: Roles) -> str | None:
    header, has_label = column.header, bool(roles.keys() & {"approved", "defaulted"})
    # A bare Status may be that of a bank account, so it is left for a person to confirm.
    is_other_status = (
        has_label and normalised_words(header) == "status" and len(column.spellings) > 2
    )
    if is_target_like(column) and (has_target_values(column) or not is_other_status):
        return "it may reveal the decision or the repayment, which a new applicant does not have"
    if is_later_event(header):
        return "it is known only after the decision"
    if says(header, "loan_terms") or (column.is_numeric and says(header, "line")):
        return "the lender sets it with the decision, so a new applicant does not have it"
    if words("sample_weight").are(header):
        return "it holds sampling weights, which are not facts about the applicant"
    if says(header, "own_entry"):
        return "it is the lender's own entry, and not a fact about the applicant"
    return None


def _identifier_reason(column: Column) -> str | None:
    """Ids, counters and codes name something, and measure nothing."""
    header = column.header
    if words("personal_id").occur_in(header) or says(header, "name", "person"):
        return _AN_ID
    if words("place").occur_in(header) and not words("years").occur_in(header):
        return "where people live can stand in for race"
    if is_boolean(column) or is_count(header):
        return None
    if says(header, "row_counter") or words("id").are(header):
        return "it numbers the rows"
    if words("id").occur_in(header) and column.seldom_repeats:
        return _AN_ID
    is_a_kind = is_applicants_fact(header) and len(column.spellings) <= FEW_VALUES
    is_code = column.is_numeric and column.whole and words("code").occur_in(header)
    return "it holds codes, whose size means nothing" if is_code and not is_a_kind else None


def _filled_by_decision_reason(column: Column, roles: Roles) -> str | None:
    if "approved" not in roles:
        return None
    approved, is_filled = roles["approved"].sample, ~np.isnan(column.sample)
    for label, word in ((1, "approved"), (0, "declined")):
        own, others = is_filled[approved == label], is_filled[approved == 1 - label]
        is_enough = min(len(own), len(others)) >= _MIN_ROWS_PER_DECISION
        if is_enough and others.mean() <= 0.02 and own.mean() >= 0.5:
            return f"only {word} rows have it, so it is known only after the decision"
    return None


def leak_reason(column: Column, roles: Roles) -> str | None:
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
