"""What would change if one version took the place of another."""

import numpy as np

from service.domain.book.arrays import Book, held_out, read_book
from service.domain.checks import Json
from service.domain.deciding.decider import Decider
from service.domain.oversight.comparison import agreement, flips
from service.domain.schema.matrix import matrix_of
from service.domain.training.figures import CAVEAT
from service.domain.versions.changes import changes, weight_changes
from service.store import applicants, state
from service.workflows.installation import Installation
from service.workflows.scoring import decisions

MOST_RECORDS = 50_000
MOST_REQUESTS = 5_000


def compare(installation: Installation, first: int | None, second: int | None) -> Json:
    a, b = map(installation.cache.decider, (first, second))
    books = [_unseen(installation, decider) for decider in (a, b)]
    ids, *rows = np.intersect1d(books[0].ids, books[1].ids, return_indices=True)
    book_a, book_b = (book.take(own[-MOST_RECORDS:]) for book, own in zip(books, rows, strict=True))
    on_records = a.decide(book_a.values), b.decide(book_b.values)
    requests = decisions.search(installation, {}, MOST_REQUESTS).items
    inputs = [request["input"] for request in requests]
    on_requests = a.decide(matrix_of(a.schema, inputs)), b.decide(matrix_of(b.schema, inputs))
    return {
        "a": a.version["version"],
        "b": b.version["version"],
        "currency": b.schema.currency,
        "caveat": CAVEAT,
        "metrics": agreement(*on_records, book_a.approved, book_a.lines),
        "records": flips(*on_records, ids[-MOST_RECORDS:].tolist()),
        "requests": flips(*on_requests, [request["id"] for request in requests]),
        "changes": changes(a.version, b.version)
        | {"weights": weight_changes(a.version, b.version)},
    }


def _unseen(installation: Installation, decider: Decider) -> Book:
    """The stored records that a version did not train on."""
    data = decider.version["data"]
    with installation.database.read() as connection:
        trained_here = data["installation"] == state.read(connection).installation
        book = read_book(decider.schema, applicants.pages(connection))
    unseen = held_out(book, decider.version["options"], data["holdout_from"])
    if trained_here:
        unseen |= book.ids > data["last_record_id"]
    return book.take(unseen if data["synthetic_rows"] else unseen & ~book.synthetic)
