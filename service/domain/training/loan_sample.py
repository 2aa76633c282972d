"""Which loans the risk model learns from and is measured on, and how much each one counts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from service.domain.book.arrays import Book, Loans
from service.domain.book.seasoning import (
    LEAST_LOANS_PER_OUTCOME,
    USUAL_MONTHS,
    Ages,
    Seasoning,
    seasoning,
)
from service.domain.training.holdout import held_out, holdout_start
from service.domain.training.options import RiskOptions, TrainingOptions
from service.learning.arrays import Mask
from service.learning.survival import Censoring

_WEIGHTING_STEPS = 8


class Coverage(Struct, frozen=True):
    """How many applications of one kind have an outcome, and how many have none."""

    known: int
    unknown: int


class OutcomeData(Struct, frozen=True):
    """How many outcomes were known at a training, and how many of them the training used."""

    approved: Coverage
    declined: Coverage
    # Records that do not say what was decided.
    undecided: Coverage
    # The service's own loans that are not historical records, and its approvals with no outcome.
    by_service: Coverage
    loans: int
    defaults: int
    left_out_as_young: int
    left_out_as_declined: int
    holdout_from: str | None
    last_outcome_id: int
    fingerprint: str


class LoanSample(NamedTuple):
    # The loans that count. `defaulted` covers only the performance window.
    loans: Loans
    holdout: Mask
    holdout_from: str | None
    horizon_months: int | None
    # For each month on book, the share of the window's defaults that have happened by then.
    timing: tuple[float, ...]
    # How many of the lender's good loans each one here stands for.
    good_weight: float
    # The good loans that have not run for the window or, with no window, for `USUAL_MONTHS`.
    unseasoned: int
    left_out_as_young: int
    left_out_as_declined: int
    # The defaults that came after the window, and so count as good loans.
    late_defaults: int
    # Loans with no date, and defaults whose day is unknown.
    undated: int
    # The longest window that the loans have run for.
    months_reached: int

    @property
    def censoring(self) -> Censoring:
        return Censoring(self.loans.exposure, self.good_weight)


def _may_be_loans(loans: Loans) -> Mask:
    """Exports often give declined applications a 0 for defaulted, though they were never loans."""
    declined = loans.approved == 0
    is_filler = declined.sum() >= LEAST_LOANS_PER_OUTCOME and not loans.defaulted[declined].any()
    return ~declined if is_filler else np.ones(len(loans), bool)


def loan_sample(loans: Loans, options: TrainingOptions) -> LoanSample:
    real, months = loans.where(_may_be_loans(loans)), options.risk.months
    ages = real.ages()
    found, good_weight = _weighted_seasoning(ages, options.risk)
    horizon = found.horizon_months if found else months
    is_late = ages.is_late(horizon)
    defaulted = real.defaulted & ~is_late
    counted = replace(real, defaulted=defaulted, weights=np.where(defaulted, 1.0, good_weight))
    if found:
        counted = replace(counted, exposure=found.exposure)
    elif months:
        # The timing of defaults is unknown, so only a loan that has run the whole window can count.
        counted = counted.where(~(ages.follow_up < months))
    can_split = len(np.unique(counted.decided_at[~np.isnat(counted.decided_at)])) > 1
    start = holdout_start(counted, options, found and found.exposure) if can_split else None
    return LoanSample(
        counted,
        held_out(counted, options, start),
        start,
        None if np.isnat(counted.decided_at).all() else horizon,
        found.timing if found else (),
        good_weight,
        unseasoned=int((~real.defaulted & (ages.months < (horizon or USUAL_MONTHS))).sum()),
        left_out_as_young=len(real) - len(counted),
        left_out_as_declined=len(loans) - len(real),
        late_defaults=int(is_late.sum()),
        months_reached=ages.months_reached() if months else 0,
        undated=int((np.isnan(ages.months) | ages.is_upper_bound).sum()),
    )


def _weighted_seasoning(ages: Ages, risk: RiskOptions) -> tuple[Seasoning | None, float]:
    """Also returns the good loans' weight that gives the base rate. Each depends on the other."""
    found, weight = seasoning(ages, risk.months), 1.0
    bad = ages.defaulted & ~ages.is_late(found.horizon_months if found else risk.months)
    if not risk.base_rate or bad.all() or not bad.any():
        return found, weight
    for _ in range(_WEIGHTING_STEPS):
        exposure = found.exposure if found else np.ones(len(bad))
        weight = float((bad.sum() / risk.base_rate - exposure[bad].sum()) / exposure[~bad].sum())
        found = seasoning(ages, risk.months, weight)
    return found, weight


def outcome_data(book: Book, loans: Loans, sample: LoanSample, unreported: int) -> OutcomeData:
    """`unreported` counts the service's approvals that have no outcome."""
    is_known = np.isin(book.ids, loans.ids)
    is_approved = (book.approved == 1) | ~np.isnan(book.lines)
    kinds = is_approved, book.approved == 0, ~book.is_labelled
    approved, declined, undecided = (
        Coverage(int((rows & is_known).sum()), int((rows & ~is_known).sum())) for rows in kinds
    )
    return OutcomeData(
        approved,
        declined,
        undecided,
        by_service=Coverage(int((loans.ids == 0).sum()), unreported),
        loans=len(sample.loans),
        defaults=int(sample.loans.defaulted.sum()),
        left_out_as_young=sample.left_out_as_young,
        left_out_as_declined=sample.left_out_as_declined,
        holdout_from=sample.holdout_from,
        last_outcome_id=int(loans.outcome_ids.max()),
        fingerprint=sample.loans.fingerprint(sample.loans.defaulted.astype(float)),
    )
