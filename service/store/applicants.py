"""Historical records.

An import stages rows in short transactions under the next import number, and publishes them all
by raising `state.published_import`. Callers that write must hold the lock on `state`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from service.domain import clock
from service.domain.book.records import Content, StoredRecord, content_identity, named_identity
from service.store import state
from service.store.bulk import among, insert_rows
from service.store.database import Connection
from service.store.tables import applicants
from service.store.tables import state as state_table

_c = applicants.c
_PUBLISHED = sa.select(state_table.c.published_import).scalar_subquery()
_VISIBLE = (_c.added_in <= _PUBLISHED) & (_c.replaced_in.is_(None) | (_c.replaced_in > _PUBLISHED))
_CONTENT = [_c[name] for name in Content._fields]
_SELECT = sa.select(_c.id, _c.identity, _c.stored_at, *_CONTENT).where(_VISIBLE)


def _stored(connection: Connection, query: sa.Executable) -> list[StoredRecord]:
    return [
        StoredRecord(row[0], row[1], row[2], Content(*row[3:])) for row in connection.execute(query)
    ]


def _matching(external_id: str | None, subject_id: str | None) -> list[sa.ColumnElement[bool]]:
    conditions = [_c.identity == named_identity(external_id)] if external_id else []
    return conditions + ([_c.subject_id == subject_id] if subject_id else [])


def read(connection: Connection, record_id: int) -> StoredRecord | None:
    return next(iter(_stored(connection, _SELECT.where(_c.id == record_id))), None)


def after(
    connection: Connection,
    cursor: int,
    limit: int,
    external_id: str | None = None,
    subject_id: str | None = None,
) -> list[StoredRecord]:
    query = _SELECT.where(_c.id > cursor, *_matching(external_id, subject_id))
    return _stored(connection, query.order_by(_c.id).limit(limit))


def count(
    connection: Connection, external_id: str | None = None, subject_id: str | None = None
) -> int:
    query = sa.select(sa.func.count()).select_from(applicants)
    return connection.scalar(query.where(_VISIBLE, *_matching(external_id, subject_id))) or 0


def pages(connection: Connection, newest: int | None = None) -> Iterator[Sequence[Sequence[Any]]]:
    """Every record, or the `newest`, as of one moment: its id, its identity and its content."""
    query = sa.select(_c.id, _c.identity, *_CONTENT).where(_VISIBLE)
    if newest is not None:
        query = query.order_by(_c.id.desc()).limit(newest)
    yield from connection.execute(query.execution_options(yield_per=500)).partitions()


def by_identity(connection: Connection, identities: Sequence[str]) -> dict[str, StoredRecord]:
    query = _SELECT.where(among(connection, _c.identity, identities))
    return {record.identity: record for record in _stored(connection, query)}


def by_id(connection: Connection, ids: Sequence[int]) -> dict[int, StoredRecord]:
    query = _SELECT.where(among(connection, _c.id, ids))
    return {record.id: record for record in _stored(connection, query)}


def of_subject(connection: Connection, subject_id: str) -> list[StoredRecord]:
    return _stored(connection, _SELECT.where(_c.subject_id == subject_id))


def _starting_with(prefix: str) -> sa.ColumnElement[bool]:
    return (_c.identity >= prefix) & (_c.identity < prefix + "~")


def last_occurrence(connection: Connection, digest: str) -> int:
    prefix = content_identity(digest, 0).removesuffix("0")
    found = connection.scalars(sa.select(_c.identity).where(_starting_with(prefix)))
    return max((int(identity.removeprefix(prefix)) for identity in found), default=0)


def insert(
    connection: Connection, records: Mapping[str, Content], ids: Mapping[str, int], staged: bool
) -> list[int]:
    """Records keep the id that `ids` has for their identity, and otherwise get a new one."""
    current, now = state.read(connection), clock.now()
    last_id, added_in = current.last_record_id, current.published_import + staged
    rows = [
        (ids.get(identity) or (last_id := last_id + 1), added_in, identity, now, *content)
        for identity, content in records.items()
    ]
    columns = ("id", "added_in", "identity", "stored_at", *Content._fields)
    insert_rows(connection, applicants, columns, rows)
    state.update(connection, last_record_id=last_id)
    return [row[0] for row in rows]


def mark_replaced(connection: Connection, ids: Sequence[int]) -> None:
    rows = applicants.update().where(among(connection, _c.id, ids), _VISIBLE)
    connection.execute(rows.values(replaced_in=_PUBLISHED + 1))


def delete(connection: Connection, identities: Sequence[str]) -> None:
    """Staged rows go too, so a change made during an import comes after it."""
    connection.execute(applicants.delete().where(among(connection, _c.identity, identities)))


def any_not_named(connection: Connection, prefix: str) -> bool:
    others = sa.exists().where(_VISIBLE, ~_starting_with(named_identity(prefix)))
    return bool(connection.scalar(sa.select(others)))


def delete_named(connection: Connection, prefix: str) -> int:
    rows = applicants.delete().where(_starting_with(named_identity(prefix)))
    return connection.execute(rows).rowcount


def sweep(connection: Connection, ids: range) -> None:
    """Drop rows that an import replaced, and undo all that an unpublished one staged."""
    within = _c.id.between(ids.start, ids.stop - 1)
    connection.execute(applicants.delete().where(within, ~_VISIBLE))
    marked = applicants.update().where(within, _c.replaced_in.is_not(None))
    connection.execute(marked.values(replaced_in=None))
