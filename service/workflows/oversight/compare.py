"""Compares two versions on the records, loans and requests that are in the database."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from service.domain.book.arrays import AnyBook, Book, Loans, read_book, read_loans, with_fields
from service.domain.book.outcomes import DAYS_PAST_DUE
from service.domain.decisioning.prediction import PredictionFilters
from service.domain.oversight.comparison import repayment, swap_set
from service.domain.oversight.groups import groups_under
from service.domain.oversight.rule_effects import Sample, rule_effects
from service.domain.schema.fields import Schema
from service.domain.schema.matrix import matrix_of
from service.domain.training.agreement import agreement
from service.domain.training.out_of_sample import unseen_loans, unseen_records
from service.domain.training.policy_effect import records_for_groups
from service.domain.versions.changes import Comparison, GroupsCompared, changes_with_weights
from service.domain.versions.version import ModelVersion
from service.domain.warnings import CAVEAT
from service.learning.arrays import Floats
from service.store import applicants, predictions, repayments, state
from service.store.database import Connection
from service.workflows.installation import Installation
from service.workflows.worker_pools import WorkerPool, in_pool

MOST_RECORDS = 50_000
MOST_REQUESTS = 5_000


@in_pool(WorkerPool.REPORTS)
def compare(installation: Installation, first: int | None, second: int | None) -> Comparison:
    before, after = map(installation.cache.version, (first, second))
    a, b = (installation.cache.decider(version.version) for version in (before, after))
    with installation.database.snapshot() as connection:
        # Rows are chosen without their fields, so that a large book takes little memory.
        no_fields, own_id = a.schema.only([]), state.read(connection).installation
        book = read_book(no_fields, applicants.pages(connection))
        known = cache(lambda days: read_loans(no_fields, repayments.pages(connection, days)))
        of_risk = bool(before.risk or after.risk)
        (book_a, loans_a), (book_b, loans_b) = (
            _unseen(
                version,
                book if of_risk else book.where(book.is_labelled),
                known(version.options.risk.days_past_due),
                own_id,
            )
            for version in (before, after)
        )
        records = _shared(book_a, book_a.ids, book_b.ids)
        loans_a, loans_b = (
            with_fields(
                _shared(own, own.outcome_ids, other.outcome_ids),
                x.schema,
                repayments.pages(connection, DAYS_PAST_DUE),
            )
            for own, other, x in ((loans_a, loans_b, a), (loans_b, loans_a, b))
        )
        book_a, book_b = (_read(connection, records, x.schema) for x in (a, b))
        sample_a, sample_b = (
            _read(connection, records_for_groups(version, book), x.schema).values
            for version, x in ((before, a), (after, b))
        )
        requests = predictions.newest_ids(connection, PredictionFilters(), MOST_REQUESTS, None)
        asked_a, asked_b = _inputs(connection, requests, [a.schema, b.schema])
    on_records = a.decide(book_a.values), b.decide(book_b.values)
    on_loans = a.decide(loans_a.values), b.decide(loans_b.values)
    loans, record_ids = loans_b if after.risk else loans_a, book_a.ids.tolist()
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
        metrics=agreement(on_records, book_a, on_loans, loans),
        records=swap_set(*on_records, record_ids),
        requests=swap_set(*on_requests, requests),
        changes=changes_with_weights(before, after),
        groups=GroupsCompared(groups_under(a, grouped_a), groups_under(b, grouped_b)),
        group_rows=len(grouped_b),
        repayment=repayment(on_loans, loans),
        rules=rule_effects(
            (a, Sample(book_a.values, record_ids, asked_a, requests, loans_a)),
            (b, Sample(book_b.values, record_ids, asked_b, requests, loans_b)),
        ),
    )


def _unseen(version: ModelVersion, book: Book, known: Loans, own_id: str) -> tuple[Book, Loans]:
    """Returns the records and the loans that a version did not learn from."""
    trained_here = version.data.installation == own_id
    return (
        unseen_records(version, book, known, trained_here),
        unseen_loans(version, known, trained_here),
    )


def _shared(rows: AnyBook, ids: NDArray[np.int64], other_ids: NDArray[np.int64]) -> AnyBook:
    """Returns the newest rows that the other version has too, in the order of their ids."""
    _, places, _ = np.intersect1d(ids, other_ids, return_indices=True)
    return rows.take(places[-MOST_RECORDS:])


def _read(connection: Connection, records: Book, schema: Schema) -> Book:
    return with_fields(records, schema, applicants.pages(connection, ids=records.ids.tolist()))


def _inputs(connection: Connection, ids: list[str], schemas: list[Schema]) -> list[Floats]:
    matrices = [np.empty((len(ids), len(schema.columns))) for schema in schemas]
    end = 0
    for page in predictions.read_in_pages(connection, ids):
        inputs, block = [x.input for x in page], slice(end, end := end + len(page))
        for schema, matrix in zip(schemas, matrices, strict=True):
            matrix[block] = matrix_of(schema, inputs)
    return matrices
