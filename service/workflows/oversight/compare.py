"""What would change if one version took the place of another."""

import numpy as np
from numpy.typing import NDArray

from service.domain.book.arrays import AnyBook, Book, Loans, read_book, read_loans
from service.domain.deciding.prediction import PredictionFilters
from service.domain.notices import CAVEAT
from service.domain.oversight.comparison import agreement, flips, repayment
from service.domain.oversight.groups import groups_under
from service.domain.schema.fields import Schema
from service.domain.schema.matrix import matrix_of
from service.domain.training.policy_effect import records_for_groups
from service.domain.training.unseen import unseen_loans, unseen_records
from service.domain.versions.changes import Comparison, GroupsCompared, changes_with_weights
from service.domain.versions.version import ModelVersion
from service.learning.arrays import Floats
from service.store import applicants, loans, state
from service.store.database import Connection
from service.workflows.installation import Installation
from service.workflows.lanes import Lane, in_lane
from service.workflows.scoring import decisions

MOST_RECORDS = 50_000
MOST_REQUESTS = 5_000


@in_lane(Lane.REPORTS)
def compare(installation: Installation, first: int | None, second: int | None) -> Comparison:
    before, after = map(installation.cache.version, (first, second))
    a, b = (installation.cache.decider(version.version) for version in (before, after))
    with installation.database.snapshot() as connection:
        (book_a, loans_a, sample_a), (book_b, loans_b, sample_b) = (
            _unseen(connection, version, of_risk=bool(before.risk or after.risk))
            for version in (before, after)
        )
    book_a, book_b = _shared(book_a, book_b, book_a.ids, book_b.ids)
    loans_a, loans_b = _shared(loans_a, loans_b, loans_a.outcome_ids, loans_b.outcome_ids)
    on_records = a.decide(book_a.values), b.decide(book_b.values)
    on_loans = a.decide(loans_a.values), b.decide(loans_b.values)
    judged = loans_b if after.risk else loans_a
    requests = decisions.search(installation, PredictionFilters(), MOST_REQUESTS).items
    inputs = [request.input for request in requests]
    asked_a, asked_b = matrix_of(a.schema, inputs), matrix_of(b.schema, inputs)
    on_requests = a.decide(asked_a), b.decide(asked_b)
    # An installation that only serves an imported version has requests, but no records.
    grouped_a, grouped_b = (
        (sample_a, sample_b) if len(sample_a) and len(sample_b) else (asked_a, asked_b)
    )
    return Comparison(
        a=before.version,
        b=after.version,
        currency=b.schema.currency,
        caveat=CAVEAT,
        metrics=agreement(on_records, book_a, on_loans, judged),
        records=flips(*on_records, book_a.ids.tolist()),
        requests=flips(*on_requests, [request.id for request in requests]),
        changes=changes_with_weights(before, after),
        groups=GroupsCompared(groups_under(a, grouped_a), groups_under(b, grouped_b)),
        group_rows=len(grouped_b),
        repayment=repayment(on_loans, judged),
    )


def _shared(
    a: AnyBook, b: AnyBook, ids_a: NDArray[np.int64], ids_b: NDArray[np.int64]
) -> tuple[AnyBook, AnyBook]:
    """The newest rows that both have, in one order."""
    _, in_a, in_b = np.intersect1d(ids_a, ids_b, return_indices=True)
    return a.take(in_a[-MOST_RECORDS:]), b.take(in_b[-MOST_RECORDS:])


def _unseen(
    connection: Connection, version: ModelVersion, of_risk: bool
) -> tuple[Book, Loans, Floats]:
    """The records and the loans that a version did not learn from, and the rows for its groups."""
    schema = Schema(version.schema)
    trained_here = version.data.installation == state.read(connection).installation
    book = read_book(schema, applicants.pages(connection))
    known = read_loans(schema, loans.pages(connection))
    records = unseen_records(
        version, book if of_risk else book.where(book.is_labelled), known, trained_here
    )
    return (
        records,
        unseen_loans(version, known, trained_here),
        records_for_groups(version, book).values,
    )
