"""The historical records as arrays, and their split into training and holdout rows."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from service.domain.book.records import SYNTHETIC_PREFIX
from service.domain.checks import Json
from service.domain.errors import Invalid
from service.domain.schema.fields import Schema
from service.domain.schema.matrix import matrix_of
from service.learning.arrays import Floats, Mask


@dataclass(frozen=True)
class Book:
    """Labelled records, in an order that depends only on their identities."""

    ids: NDArray[np.int64]
    values: Floats
    # 1, 0 or NaN. A line is NaN unless it was positive and the application not declined.
    approved: Floats
    lines: Floats
    decided_at: NDArray[np.datetime64]
    # Uniform on [0, 1), and the same for all of a person's records.
    side: Floats
    synthetic: Mask

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Any) -> "Book":
        return Book(*(getattr(self, field.name)[rows] for field in fields(self)))

    def fingerprint(self) -> str:
        hashed = hashlib.sha256()
        for array in (self.values, self.approved, self.lines, self.side):
            hashed.update(np.where(np.isnan(array), np.inf, array).data)
        hashed.update(self.decided_at.tobytes())
        return "sha256:" + hashed.hexdigest()


def _hashes(texts: Iterable[str]) -> NDArray[np.uint64]:
    digests = b"".join([hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, dtype=">u8").astype(np.uint64)


def read_book(schema: Schema, pages: Iterable[Sequence[Sequence[Any]]]) -> Book:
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
    side = order.copy()
    side[[subject is not None for subject in subjects]] = _hashes(
        "subject:" + subject for subject in subjects if subject is not None
    )
    return (
        order,
        np.array(ids, np.int64),
        matrix_of(schema, orjson.loads(f"[{','.join(texts)}]")),
        approved,
        lines,
        np.array([moment and moment[:-1] for moment in moments], "datetime64[s]"),
        (side >> np.uint64(11)) / 2.0**53,
        np.array([bool(name and name.startswith(SYNTHETIC_PREFIX)) for name in external_ids], bool),
    )


def holdout_start(book: Book, options: Json) -> str | None:
    """For the `latest` split, the moment from which records are held out."""
    if options["split"] != "latest" or not options["holdout"]:
        return None
    moments = np.sort(book.decided_at[~np.isnat(book.decided_at)])
    later = moments[moments > moments[0]] if len(moments) else moments
    if not len(later):
        raise Invalid(
            "no_dates",
            "The latest split needs records with at least two different decided_at values. "
            "Import them, or use the hash split.",
        )
    wanted = min(max(round(options["holdout"] * len(moments)), 1), len(later))
    return f"{later[-wanted]}Z"


def held_out(book: Book, options: Json, start: str | None) -> Mask:
    if start:
        return np.asarray(book.decided_at >= np.datetime64(start[:-1]))
    return np.asarray(book.side < options["holdout"])
