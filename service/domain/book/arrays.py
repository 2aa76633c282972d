"""The historical records as arrays."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from service.domain.book.records import SYNTHETIC_PREFIX
from service.domain.schema.fields import Schema
from service.domain.schema.matrix import matrix_of
from service.learning.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Book:
    """Labelled records, in an order that depends only on their identities."""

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

    def take(self, rows: Mask | Ints | slice) -> "Book":
        return Book(*(getattr(self, field.name)[rows] for field in fields(self)))

    def newest(self, most: int) -> "Book":
        return self.take(np.sort(np.argsort(self.ids)[-most:]))

    def fingerprint(self) -> str:
        hashed = hashlib.sha256()
        for array in (self.values, self.approved, self.lines, self.draw):
            hashed.update(np.where(np.isnan(array), np.inf, array).data)
        hashed.update(self.decided_at.tobytes())
        return "sha256:" + hashed.hexdigest()


def _hashes(texts: Iterable[str]) -> NDArray[np.uint64]:
    digests = b"".join([hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, dtype=">u8").astype(np.uint64)


def read_book(schema: Schema, pages: Iterable[Sequence[Sequence[object]]]) -> Book:
    """Each row of a page is a record's id, its identity and then its `Content`."""
    parts = [_columns(schema, page) for page in pages] or [_columns(schema, [])]
    order, *columns = (np.concatenate(column) for column in zip(*parts, strict=True))
    parts.clear()
    book = Book(*columns)
    order = np.argsort(order)
    return book.take(order[~(np.isnan(book.approved) & np.isnan(book.lines))[order]])


def _columns(schema: Schema, page: Sequence[Sequence[Any]]) -> tuple[NDArray[Any], ...]:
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
        matrix_of(schema, orjson.loads(f"[{','.join(texts)}]")),
        approved,
        lines,
        np.array([moment and moment[:-1] for moment in moments], "datetime64[s]"),
        (draw >> np.uint64(11)) / 2.0**53,
        np.array([bool(name and name.startswith(SYNTHETIC_PREFIX)) for name in external_ids], bool),
    )
