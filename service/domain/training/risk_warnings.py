"""Warnings about the loans and the outcomes that a risk model learns from."""

from collections.abc import Iterable, Iterator

import numpy as np

from service.domain.advice import Advice
from service.domain.book.arrays import Loans
from service.domain.book.seasoning import LEAST_LOANS_PER_OUTCOME, USUAL_MONTHS
from service.domain.schema.fields import Schema
from service.domain.schema.vocabulary import include_running_loans, words
from service.domain.text import quoted
from service.domain.training.loan_sample import LoanSample
from service.domain.training.warnings import OF_RISK
from service.domain.warnings import AS_OF_MISSING, GIVE_AS_OF, WarningMessage, warning

_RECENT_MONTHS = 3


def why_no_risk_model(sample: LoanSample) -> WarningMessage | None:
    if not (len(sample.loans) or sample.left_out_as_young or sample.left_out_as_declined):
        return warning("no_risk_model", "No outcomes are stored.", OF_RISK)
    bad = sample.loans.defaulted[~sample.holdout]
    if min(bad.sum(), (~bad).sum()) >= LEAST_LOANS_PER_OUTCOME:
        return None
    detail = (
        f"There is no risk model, which needs {LEAST_LOANS_PER_OUTCOME} defaults and as many good "
        f"loans outside the holdout. There are {bad.sum():,} and {(~bad).sum():,}."
    )
    if unseasoned := sample.left_out_as_young:
        detail += f" {unseasoned:,} more loans are unseasoned."
        detail += f" The loans allow a window of {sample.months_reached} months." * bool(
            sample.months_reached
        )
    is_defaults = bad.sum() < LEAST_LOANS_PER_OUTCOME
    return warning("too_few_defaults" if is_defaults else "no_risk_model", detail, OF_RISK)


def about_outcomes(sample: LoanSample, months: int | None) -> Iterator[WarningMessage]:
    loans = sample.loans
    if sample.left_out_as_young:
        count = sample.left_out_as_young
        detail = f"{count:,} loans have not run for {months} months, and are left out."
        yield warning("young_outcomes", detail, OF_RISK)
    elif sample.horizon_months and not months and sample.horizon_months < USUAL_MONTHS:
        detail = (
            f"Too few loans have run for longer, so the probability of default covers only their "
            f"first {sample.horizon_months} months. The lifetime risk is higher."
        )
        yield warning("young_outcomes", detail, OF_RISK)
    elif not sample.horizon_months and sample.unseasoned > (~loans.defaulted).sum() / 10:
        detail = (
            f"{sample.unseasoned:,} of the good loans are known for under {USUAL_MONTHS} months "
            "and may yet default, so the risk may be understated. Give each outcome its as_of, so "
            "that a loan can count for the time that it has run."
        )
        yield warning("young_outcomes", detail, OF_RISK)
    if sample.late_defaults > loans.defaulted.sum():
        detail = (
            f"{sample.late_defaults:,} defaults, which is most of them, came after "
            f"{sample.horizon_months} months and count as good loans. Check that as_of is the day "
            "of each default."
        )
        yield warning("late_defaults", detail, OF_RISK)
    if months and sample.undated:
        detail = (
            f"{sample.undated:,} loans lack decided_at, or the day of their default. They count as "
            f"they are, since no one can tell how they stood after {months} months."
        )
        yield warning("undated_outcomes", detail, OF_RISK)
    if left_out := sample.left_out_as_declined:
        detail = (
            f"{left_out:,} declined applications have an outcome, and none is a default. They "
            "are taken to have had no loan, and are left out."
        )
        yield warning("declined_with_outcome", detail, OF_RISK)
    elif declined := np.count_nonzero(loans.approved == 0):
        detail = f"{declined:,} declined applications have an outcome, and count as loans."
        yield warning("declined_with_outcome", detail, OF_RISK)


def about_stale_statuses(schema: Schema, loans: Loans) -> Iterator[WarningMessage]:
    """An undated status counts as today's, but a file with no recent loan is probably old."""
    maps = (x.values for x in schema.value_maps.values() if x.field == "defaulted")
    good = (status for values in maps for status, x in values.items() if x is False)
    if not (include_running_loans(good) or "default_date" in schema.headers.values()):
        return
    ages = loans.ages()
    months = ages.months[~ages.defaulted & ~ages.is_dated & ~np.isnan(ages.months)]
    if 2 * len(months) > (~ages.defaulted).sum() and months.min() > _RECENT_MONTHS:
        yield warning("as_of_missing", AS_OF_MISSING, OF_RISK, GIVE_AS_OF)


def about_weights(headers: Iterable[str]) -> Iterator[WarningMessage]:
    if header := next(filter(words("sample_weight").are, headers), None):
        detail = (
            f"The column {quoted(header)} looks like sampling weights, which training does not "
            "use. If the book keeps only some of the good loans, the risk comes out too high."
        )
        advice = Advice("To set the true default rate", "base_rate", "0.04")
        yield warning("weights_ignored", detail, OF_RISK, advice)
