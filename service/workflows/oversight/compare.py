"""What would change if one version took the place of another."""

import numpy as np

from service.domain.book.arrays import Book, read_book
from service.domain.deciding.prediction import PredictionFilters
from service.domain.notices import CAVEAT
from service.domain.oversight.comparison import agreement, flips
from service.domain.oversight.groups import groups_under
from service.domain.schema.fields import Schema
from service.domain.schema.matrix import matrix_of
from service.domain.training.holdout import held_out
from service.domain.training.policy_effect import records_for_groups
from service.domain.versions.changes import Comparison, GroupsCompared, changes_with_weights
from service.domain.versions.version import ModelVersion
from service.learning.arrays import Floats
from service.store import applicants, state
from service.workflows.installation import Installation
from service.workflows.scoring import decisions

MOST_RECORDS = 50_000
MOST_REQUESTS = 5_000


def compare(installation: Installation, first: int | None, second: int | None) -> Comparison:
    before, after = map(installation.cache.version, (first, second))
    a, b = (installation.cache.decider(version.version) for version in (before, after))
    books, samples = zip(*(_books(installation, x) for x in (before, after)), strict=True)
    ids, *rows = np.intersect1d(books[0].ids, books[1].ids, return_indices=True)
    book_a, book_b = (book.take(own[-MOST_RECORDS:]) for book, own in zip(books, rows, strict=True))
    on_records = a.decide(book_a.values), b.decide(book_b.values)
    requests = decisions.search(installation, PredictionFilters(), MOST_REQUESTS).items
    inputs = [request.input for request in requests]
    asked_a, asked_b = matrix_of(a.schema, inputs), matrix_of(b.schema, inputs)
    on_requests = a.decide(asked_a), b.decide(asked_b)
    # An installation that only serves an imported version has requests, but no records.
    grouped_a, grouped_b = samples if all(map(len, samples)) else (asked_a, asked_b)
    return Comparison(
        a=before.version,
        b=after.version,
        currency=b.schema.currency,
        caveat=CAVEAT,
        metrics=agreement(*on_records, book_a.approved, book_a.lines),
        records=flips(*on_records, ids[-MOST_RECORDS:].tolist()),
        requests=flips(*on_requests, [request.id for request in requests]),
        changes=changes_with_weights(before, after),
        groups=GroupsCompared(groups_under(a, grouped_a), groups_under(b, grouped_b)),
        group_rows=len(grouped_b),
    )


def _books(installation: Installation, version: ModelVersion) -> tuple[Book, Floats]:
    """The stored records that a version did not train on, and those for its group figures."""
    data = version.data
    with installation.database.read() as connection:
        trained_here = data.installation == state.read(connection).installation
        book = read_book(Schema(version.schema), applicants.pages(connection))
    unseen = held_out(book, version.options, data.holdout_from)
    if trained_here:
        unseen |= book.ids > data.last_record_id
    unseen = unseen if data.synthetic_rows else unseen & ~book.synthetic
    return book.take(unseen), records_for_groups(version, book).values
