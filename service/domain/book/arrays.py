"""The historical records as arrays."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from service.domain.book.outcomes import Outcome
from service.domain.book.records import SYNTHETIC_PREFIX, subject_identity
from service.domain.book.seasoning import Ages
from service.domain.schema.fields import Schema
from service.domain.schema.matrix import matrix_of_texts
from service.learning.arrays import Floats, Ints, Mask, by_column, row_blocks


@dataclass(frozen=True)
class Book:
    """Historical records as columns, in an order that depends only on their identities."""

    ids: NDArray[np.int64]
    values: Floats
    # `approved` is 1, 0 or NaN. A line is NaN if it is not positive or the record was declined.
    approved: Floats
    lines: Floats
    decided_at: NDArray[np.datetime64]
    # Uniform on [0, 1), and the same for all of a person's records. A low draw is held out.
    draw: Floats
    synthetic: Mask
    # How many records have exactly these field values, and the draw that they all share.
    copies: Ints
    shared_draw: Floats

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Mask | Ints | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def by_column(self, rows: Mask) -> Self:
        """Like `take`, but in column-major order, for work on one field at a time."""
        others = replace(self, values=self.values[:, :0]).take(rows)
        return replace(others, values=by_column(self.values, rows))

    def where(self, rows: Mask) -> Self:
        """Like `take`, but makes no copy if every row is kept."""
        return self if rows.all() else self.take(rows)

    @property
    def is_labelled(self) -> Mask:
        """Marks the records that have an officer's decision or credit line."""
        return ~(np.isnan(self.approved) & np.isnan(self.lines))

    def newest(self, most: int) -> Self:
        return self.take(np.sort(np.argsort(self.ids)[-most:]))

    def fingerprint(self, *more: Floats) -> str:
        hashed = hashlib.sha256()
        for array in (self.values, self.approved, self.lines, self.draw, *more):
            for rows in row_blocks(len(array)):
                hashed.update(np.where(np.isnan(array[rows]), np.inf, array[rows]).tobytes())
        hashed.update(self.decided_at.tobytes())
        return "sha256:" + hashed.hexdigest()


@dataclass(frozen=True)
class Loans(Book):
    """The applications that have an outcome. The id is 0 if there is no historical record."""

    outcome_ids: NDArray[np.int64]
    # These four are the members of `Outcome`.
    defaulted: Mask
    known_on: NDArray[np.datetime64]
    is_dated: Mask
    first_known_on: NDArray[np.datetime64]
    # Both are 1 until `loan_sample` sets them. A weight is the number of the lender's loans that
    # the row stands for.
    exposure: Floats
    weights: Floats

    def ages(self) -> Ages:
        outcomes = (getattr(self, name) for name in Outcome._fields)
        return Ages.of(self.decided_at, *outcomes)

    @property
    def weighted_exposure(self) -> Floats:
        """The denominator that turns a count of defaults into a rate for the performance window."""
        return self.exposure * self.weights


AnyBook = TypeVar("AnyBook", bound=Book)
RowBlock = Sequence[Sequence[Any]]
# The index, in a page's row, of the fields' JSON text.
_FIELDS = 7
_LEAST_DISTINCT_RECORDS, _MOST_COPIES = 50, 20
_Columns = tuple[NDArray[Any], ...]


def _hashes(texts: Iterable[str]) -> NDArray[np.uint64]:
    digests = b"".join([hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, dtype=">u8").astype(np.uint64)


def read_book(schema: Schema, pages: Iterable[RowBlock]) -> Book:
    """Each row of a page is a record's id, its identity and then its `Content`."""
    return _read(Book, schema, pages)


def read_loans(schema: Schema, pages: Iterable[RowBlock]) -> Loans:
    """Each row is as for `read_book`, followed by the loan's id and its `Outcome`."""
    return _read(Loans, schema, pages)


def _read(kind: type[AnyBook], schema: Schema, pages: Iterable[RowBlock]) -> AnyBook:
    columns_of = _loan_columns if kind is Loans else _columns
    empty = columns_of(schema, [])
    # A buffer grows in place. Joining the pages' arrays would hold the book in memory twice.
    buffers = [bytearray() for _ in empty]
    for page in pages:
        for buffer, column in zip(buffers, columns_of(schema, page), strict=True):
            buffer += column.tobytes()
    order = np.argsort(np.frombuffer(buffers[0], np.uint64))
    book = kind(
        *(
            np.ndarray((len(order), *like.shape[1:]), like.dtype, buffer).take(order, axis=0)
            for buffer, like in zip(buffers[1:], empty[1:], strict=True)
        )
    )
    return _with_copies(book)


def _with_copies(book: AnyBook) -> AnyBook:
    """Counts duplicate records. In the argument, `copies` holds a hash of each record's fields."""
    _, group, sizes = np.unique(book.copies, return_inverse=True, return_counts=True)
    # If the fields take few values, records agree by chance and are not duplicates.
    most = max(_MOST_COPIES, len(book) // 100) if len(sizes) >= _LEAST_DISTINCT_RECORDS else 1
    copies = np.where(sizes[group] <= most, sizes[group], 1)
    rows, shared = np.flatnonzero(copies > 1), book.draw.copy()
    # The draw's last digits choose which draw is shared, so the holdout's share is unbiased.
    rows = rows[np.argsort(book.draw[rows] * 2**26 % 1)]
    _, first, own = np.unique(group[rows], return_index=True, return_inverse=True)
    shared[rows] = book.draw[rows[first]][own]
    return replace(book, copies=copies, shared_draw=shared)


def _loan_columns(schema: Schema, page: RowBlock) -> _Columns:
    outcomes = list(zip(*(row[-1] for row in page), strict=True)) or [()] * len(Outcome._fields)
    return (
        *_columns(schema, [row[:-2] for row in page]),
        np.array([row[-2] for row in page], np.int64),
        *(
            np.array(x, kind)
            for x, kind in zip(outcomes, ("bool", "datetime64[D]") * 2, strict=True)
        ),
        np.ones(len(page)),
        np.ones(len(page)),
    )


def _columns(schema: Schema, page: RowBlock) -> _Columns:
    columns: list[Sequence[Any]] = list(zip(*page, strict=True)) or [()] * 8
    ids, identities, external_ids, subjects, timestamps, labels, granted, texts = columns
    approved, lines = np.array(labels, float), np.array(granted, float)
    lines[(approved == 0) | (lines <= 0)] = np.nan
    order = _hashes(identities)
    draw = order.copy()
    draw[[subject is not None for subject in subjects]] = _hashes(
        subject_identity(subject) for subject in subjects if subject is not None
    )
    return (
        order,
        np.array(ids, np.int64),
        matrix_of_texts(schema, texts),
        approved,
        lines,
        np.array([at[:-1] if at else "NaT" for at in timestamps], "datetime64[s]"),
        (draw >> np.uint64(11)) / 2.0**53,
        np.array([bool(name and name.startswith(SYNTHETIC_PREFIX)) for name in external_ids], bool),
        np.array([hash((x, text)) for x, text in zip(subjects, texts, strict=True)], np.intp),
        np.zeros(len(ids)),
    )


def with_fields(rows: AnyBook, schema: Schema, pages: Iterable[RowBlock]) -> AnyBook:
    """Fills in the field values of rows that were read without them. Other rows are ignored."""
    ids, id_at = (rows.outcome_ids, -2) if isinstance(rows, Loans) else (rows.ids, 0)
    places = {row_id: place for place, row_id in enumerate(ids.tolist())}
    values = np.empty((len(rows), len(schema.columns)))
    for page in pages if places else ():
        wanted = [row for row in page if row[id_at] in places]
        texts = [row[_FIELDS] for row in wanted]
        values[[places[row[id_at]] for row in wanted]] = matrix_of_texts(schema, texts)
    return replace(rows, values=values)
