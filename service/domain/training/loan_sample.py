"""Which loans the risk model learns from and is measured on, and which cannot say yet."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from service.domain.book.arrays import Book, Loans
from service.domain.book.maturity import USUAL_MONTHS, maturity
from service.domain.training.holdout import held_out, holdout_start
from service.domain.training.options import TrainingOptions
from service.learning.arrays import Mask

LEAST_OF_AN_OUTCOME = 10


class Coverage(Struct, frozen=True):
    """How many applications of one kind have an outcome, and how many have none."""

    known: int
    unknown: int


class OutcomeData(Struct, frozen=True):
    """Whose outcomes were known at a training, and which of them it used."""

    approved: Coverage
    declined: Coverage
    # Records that do not say what was decided.
    undecided: Coverage
    # The service's own decisions that are no historical record, and its approvals with no outcome.
    by_service: Coverage
    loans: int
    defaults: int
    left_out_as_young: int
    left_out_as_declined: int
    holdout_from: str | None
    last_outcome_id: int
    fingerprint: str


class LoanSample(NamedTuple):
    # Those that count. `defaulted` says whether they did so within the horizon.
    loans: Loans
    holdout: Mask
    holdout_from: str | None
    # Defaults whose sound neighbours in time are too young to count.
    is_early_default: Mask
    # The sound loans that have not run for the horizon, or else for the usual time.
    young: int
    left_out_as_young: int
    left_out_as_declined: int
    # Those that came after the horizon, and so count as good loans.
    late_defaults: int

    @property
    def is_measured_in(self) -> Mask:
        """The training loans whose rate of default is known."""
        return ~self.holdout & ~self.is_early_default


def _may_be_loans(loans: Loans) -> Mask:
    """Exports often give the declined a 0 for defaulted, though they never had a loan."""
    declined = loans.approved == 0
    is_filler = declined.sum() >= LEAST_OF_AN_OUTCOME and not loans.defaulted[declined].any()
    return ~declined if is_filler else np.ones(len(loans), bool)


def loan_sample(loans: Loans, options: TrainingOptions) -> LoanSample:
    real, months = loans.where(_may_be_loans(loans)), options.risk.months
    is_late, is_young = maturity(
        real.decided_at, real.known_on, real.defaulted, months or USUAL_MONTHS
    )
    is_waiting = is_young & ~real.defaulted
    counted, is_early = real, np.zeros(len(real), bool)
    if months:
        counted = replace(real, defaulted=real.defaulted & ~is_late).where(~is_waiting)
        is_early = is_young[~is_waiting]
    # Outcomes take time, so the latest loans are older than the latest records.
    settled = counted.where(~is_early)
    can_split = len(np.unique(settled.decided_at[~np.isnat(settled.decided_at)])) > 1
    start = holdout_start(settled, options) if can_split else None
    return LoanSample(
        counted,
        held_out(counted, options, start) & ~is_early,
        start,
        is_early,
        young=int(is_waiting.sum()),
        left_out_as_young=len(real) - len(counted),
        left_out_as_declined=len(loans) - len(real),
        late_defaults=int(is_late.sum()) if months else 0,
    )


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
