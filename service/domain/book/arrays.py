"""The historical records as arrays."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from service.domain.book.records import SYNTHETIC_PREFIX
from service.domain.schema.fields import Schema
from service.domain.schema.matrix import matrix_of_texts
from service.learning.arrays import Floats, Ints, Mask, by_column, row_blocks


@dataclass(frozen=True)
class Book:
    """Records, in an order that depends only on their identities."""

    ids: NDArray[np.int64]
    values: Floats
    # 1, 0 or NaN. A line is NaN unless it was positive and the application not declined.
    approved: Floats
    lines: Floats
    decided_at: NDArray[np.datetime64]
    # Uniform on [0, 1), and the same for all of a person's records. A low draw is held out.
    draw: Floats
    synthetic: Mask

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Mask | Ints | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def by_column(self, rows: Mask) -> Self:
        """As `take`, for work that goes a field at a time."""
        others = replace(self, values=self.values[:, :0]).take(rows)
        return replace(others, values=by_column(self.values, rows))

    def where(self, rows: Mask) -> Self:
        """Makes no copy if it keeps every row."""
        return self if rows.all() else self.take(rows)

    @property
    def is_labelled(self) -> Mask:
        """Whether a record says what the officer did."""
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
    """The applications that have an outcome. One that only the service knows has the id 0."""

    outcome_ids: NDArray[np.int64]
    defaulted: Mask
    # The day of the default, or the last on which the loan was known to be sound.
    known_on: NDArray[np.datetime64]


AnyBook = TypeVar("AnyBook", bound=Book)
Page = Sequence[Sequence[Any]]
# Where a page's row has the fields, as JSON text.
_FIELDS = 7
_Columns = tuple[NDArray[Any], ...]


def _hashes(texts: Iterable[str]) -> NDArray[np.uint64]:
    digests = b"".join([hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, dtype=">u8").astype(np.uint64)


def read_book(schema: Schema, pages: Iterable[Page]) -> Book:
    """Each row of a page is a record's id, its identity and then its `Content`."""
    return _read(Book, _columns, schema, pages)


def read_loans(schema: Schema, pages: Iterable[Page]) -> Loans:
    """Each row is as for a book, and then has the outcome's id, `defaulted` and its day."""
    return _read(Loans, _loan_columns, schema, pages)


def _read(
    kind: type[AnyBook],
    columns_of: Callable[[Schema, Page], _Columns],
    schema: Schema,
    pages: Iterable[Page],
) -> AnyBook:
    empty = columns_of(schema, [])
    # A buffer grows in place, where joining the pages' arrays would hold the book twice.
    buffers = [bytearray() for _ in empty]
    for page in pages:
        for buffer, column in zip(buffers, columns_of(schema, page), strict=True):
            buffer += column.tobytes()
    order = np.argsort(np.frombuffer(buffers[0], np.uint64))
    return kind(
        *(
            np.ndarray((len(order), *like.shape[1:]), like.dtype, buffer).take(order, axis=0)
            for buffer, like in zip(buffers[1:], empty[1:], strict=True)
        )
    )


def _loan_columns(schema: Schema, page: Page) -> _Columns:
    return (
        *_columns(schema, [row[:-3] for row in page]),
        np.array([row[-3] for row in page], np.int64),
        np.array([row[-2] for row in page], bool),
        np.array([row[-1] for row in page], "datetime64[D]"),
    )


def _columns(schema: Schema, page: Page) -> _Columns:
    columns: list[Sequence[Any]] = list(zip(*page, strict=True)) or [()] * 8
    ids, identities, external_ids, subjects, moments, labels, granted, texts = columns
    approved, lines = np.array(labels, float), np.array(granted, float)
    lines[(approved == 0) | (lines <= 0)] = np.nan
    order = _hashes(identities)
    draw = order.copy()
    draw[[subject is not None for subject in subjects]] = _hashes(
        "subject:" + subject for subject in subjects if subject is not None
    )
    return (
        order,
        np.array(ids, np.int64),
        matrix_of_texts(schema, texts),
        approved,
        lines,
        np.array([moment[:-1] if moment else "NaT" for moment in moments], "datetime64[s]"),
        (draw >> np.uint64(11)) / 2.0**53,
        np.array([bool(name and name.startswith(SYNTHETIC_PREFIX)) for name in external_ids], bool),
    )


def without_fields(pages: Iterable[Page]) -> Iterator[Page]:
    """For choosing rows first, and reading only their fields with `with_fields`."""
    for page in pages:
        yield [(*row[:_FIELDS], "{}", *row[_FIELDS + 1 :]) for row in page]


def with_fields(rows: AnyBook, schema: Schema, pages: Iterable[Page]) -> AnyBook:
    """The pages hold these rows, and may hold others."""
    ids, id_at = (rows.outcome_ids, -3) if isinstance(rows, Loans) else (rows.ids, 0)
    places = {row_id: place for place, row_id in enumerate(ids.tolist())}
    values = np.empty((len(rows), len(schema.columns)))
    for page in pages if places else ():
        wanted = [row for row in page if row[id_at] in places]
        texts = [row[_FIELDS] for row in wanted]
        values[[places[row[id_at]] for row in wanted]] = matrix_of_texts(schema, texts)
    return replace(rows, values=values)
