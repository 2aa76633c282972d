"""What an analyst should know before trusting a risk model."""

from collections.abc import Iterator

import numpy as np

from service.domain.book.maturity import USUAL_MONTHS
from service.domain.notices import Notice, warning
from service.domain.schema.fields import Schema
from service.domain.training import leaks
from service.domain.training.loan_sample import LEAST_OF_AN_OUTCOME, LoanSample
from service.domain.training.metrics import RiskMetrics
from service.domain.training.warnings import OF_RISK, against_baseline, sample_of

_DEFAULTS_TO_A_FIELD, _LEAST_DEFAULTS = 10, 50


def why_no_risk_model(sample: LoanSample) -> Notice | None:
    if not (len(sample.loans) or sample.left_out_as_young or sample.left_out_as_declined):
        return warning("no_risk_model", "No outcomes are stored.", OF_RISK)
    bad = sample.loans.defaulted[sample.is_measured_in]
    if min(bad.sum(), (~bad).sum()) >= LEAST_OF_AN_OUTCOME:
        return None
    detail = (
        f"There is no risk model, which takes {LEAST_OF_AN_OUTCOME} defaults and as many sound "
        f"loans outside the holdout. There are {bad.sum():,} and {(~bad).sum():,}."
    )
    if waiting := sample.left_out_as_young + int(sample.is_early_default.sum()):
        detail += f" {waiting:,} more are too young."
    is_defaults = bad.sum() < LEAST_OF_AN_OUTCOME
    return warning("too_few_defaults" if is_defaults else "no_risk_model", detail, OF_RISK)


def about_outcomes(sample: LoanSample, months: int | None) -> Iterator[Notice]:
    loans = sample.loans
    if months and sample.young:
        detail = f"{sample.young:,} sound loans have not run for {months} months, and are left out."
        yield warning("young_outcomes", detail, OF_RISK)
    elif sample.young > (~loans.defaulted).sum() / 10:
        detail = (
            f"{sample.young:,} of the sound loans are known for under {USUAL_MONTHS} months and "
            "may yet default, so the risk may be understated. To leave them out, give "
            '--risk-months (over HTTP, "risk": {"months": N}).'
        )
        yield warning("young_outcomes", detail, OF_RISK)
    if sample.late_defaults > loans.defaulted.sum():
        detail = (
            f"{sample.late_defaults:,} defaults, which is most of them, came after {months} months "
            "and count as good loans. Check that as_of is the day of each default."
        )
        yield warning("late_defaults", detail, OF_RISK)
    if months and (undated := (np.isnat(loans.decided_at) | np.isnat(loans.known_on)).sum()):
        detail = (
            f"{undated:,} loans lack decided_at, or the as_of of their default. They count as "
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


def about_risk(schema: Schema, sample: LoanSample, metrics: RiskMetrics) -> Iterator[Notice]:
    inside, outside = metrics.training, metrics.holdout
    if inside.defaults < (
        wanted := max(_LEAST_DEFAULTS, _DEFAULTS_TO_A_FIELD * len(schema.scored))
    ):
        detail = (
            f"The risk model learned from {inside.defaults} defaults. "
            f"{len(schema.scored)} fields call for at least {wanted}."
        )
        yield warning("too_few_defaults", detail, OF_RISK)
    judged = outside if outside and outside.auc is not None else inside
    if outside and judged is inside:
        detail = "The risk model's holdout has no defaults, or nothing else."
        yield warning("one_class_holdout", detail, OF_RISK)
    yield from against_baseline("risk", judged, judged.default_rate, judged is outside, OF_RISK)
    training = sample_of(sample.loans.where(~sample.holdout))
    for name in schema.scored:
        column, field = training.values[:, schema.position[name]], schema.columns[name]
        defaulted = training.defaulted.astype(float)
        if found := leaks.of_defaults(name, column, defaulted, field.type == "category"):
            yield warning("leak", f"{found}. {leaks.ADVICE}", name)
