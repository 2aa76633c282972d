"""Which of today's records and loans a version did not learn from.

Ids tell what came after its training only in the database where it was trained.
"""

import numpy as np
from msgspec.structs import replace

from service.domain.book.arrays import Book, Loans
from service.domain.training.holdout import held_out
from service.domain.training.loan_sample import loan_sample
from service.domain.training.train import TrainedScorecard
from service.learning.arrays import Mask


def _new_to_officers_models(version: TrainedScorecard, book: Book, trained_here: bool) -> Mask:
    data = version.data
    counts: Mask = ~book.synthetic | bool(data.synthetic_rows)
    if not (version.approval or version.line):
        return counts
    is_later = (book.ids > data.last_record_id) & trained_here
    is_no_lesson = (book.ids == 0) | ~book.is_labelled
    is_held_out = held_out(book, version.options, data.holdout_from, data.copies_together)
    return np.asarray(counts & (is_held_out | is_later | is_no_lesson))


def _new_to_risk_model(version: TrainedScorecard, loans: Loans, trained_here: bool) -> Mask:
    if not (version.risk and (data := version.data.outcomes)):
        return np.ones(len(loans), bool)
    is_later = (loans.outcome_ids > data.last_outcome_id) & trained_here
    together = version.data.copies_together
    return held_out(loans, version.options, data.holdout_from, together) | is_later


def unseen_records(version: TrainedScorecard, book: Book, loans: Loans, trained_here: bool) -> Book:
    taught_risk = np.isin(book.ids, loans.ids[~_new_to_risk_model(version, loans, trained_here)])
    return book.take(_new_to_officers_models(version, book, trained_here) & ~taught_risk)


def unseen_loans(version: TrainedScorecard, loans: Loans, trained_here: bool) -> Loans:
    """Their defaults and their exposure are those of the version's own horizon."""
    risk = replace(
        version.options.risk, months=version.horizon_months or version.options.risk.months
    )
    counted = loan_sample(loans, replace(version.options, risk=risk)).loans
    is_new = _new_to_officers_models(version, counted, trained_here)
    return counted.take(is_new & _new_to_risk_model(version, counted, trained_here))
