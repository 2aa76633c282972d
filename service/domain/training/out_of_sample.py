"""Selects the stored records and loans that a version did not learn from.

A higher id shows that a row came after training only in the database that trained the version.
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
    is_counted: Mask = ~book.synthetic | bool(data.synthetic_rows)
    if not (version.approval or version.line):
        return is_counted
    is_later = (book.ids > data.last_record_id) & trained_here
    is_not_training_data = (book.ids == 0) | ~book.is_labelled
    is_held_out = held_out(book, version.options, data.holdout_from, data.copies_together)
    return np.asarray(is_counted & (is_held_out | is_later | is_not_training_data))


def _new_to_risk_model(version: TrainedScorecard, loans: Loans, trained_here: bool) -> Mask:
    if not (version.risk and (data := version.data.outcomes)):
        return np.ones(len(loans), bool)
    is_later = (loans.outcome_ids > data.last_outcome_id) & trained_here
    together = version.data.copies_together
    return held_out(loans, version.options, data.holdout_from, together) | is_later


def unseen_records(version: TrainedScorecard, book: Book, loans: Loans, trained_here: bool) -> Book:
    trained_risk = np.isin(book.ids, loans.ids[~_new_to_risk_model(version, loans, trained_here)])
    return book.take(_new_to_officers_models(version, book, trained_here) & ~trained_risk)


def unseen_loans(version: TrainedScorecard, loans: Loans, trained_here: bool) -> Loans:
    """Defaults and exposure are counted over the version's own performance window."""
    risk = replace(
        version.options.risk, months=version.horizon_months or version.options.risk.months
    )
    counted = loan_sample(loans, replace(version.options, risk=risk)).loans
    is_new = _new_to_officers_models(version, counted, trained_here)
    return counted.take(is_new & _new_to_risk_model(version, counted, trained_here))
