"""Historical records. They are written through `staging.RECORDS`."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from service.domain.book.loans import RecordFacts
from service.domain.book.outcomes import outcome_of
from service.domain.book.records import (
    UNNAMED_PREFIX,
    Content,
    StoredRecord,
    content_identity,
    named_identity,
)
from service.store import versions
from service.store.bulk import among, looked_up
from service.store.database import Connection
from service.store.loans import reports_in
from service.store.staging import LOANS, RECORDS
from service.store.tables import applicants, loans

_c = applicants.c
_REPORTS = (
    sa.select(loans.c.reports)
    .where(loans.c.identity == _c.identity, LOANS.visible)
    .scalar_subquery()
)
_SELECT = sa.select(_c.id, _c.identity, _c.stored_at, _REPORTS, *RECORDS.content).where(
    RECORDS.visible
)
_SUBJECTS = f"SELECT external_id, subject_id FROM applicants WHERE {RECORDS.visible} AND identity"


def _stored(connection: Connection, query: sa.Executable) -> list[StoredRecord]:
    days, found = versions.live_risk_options(connection).days_past_due, []
    for record_id, identity, stored_at, reports, *content in connection.execute(query).all():
        defaulted = reports and outcome_of(reports_in(reports), days).defaulted
        found.append(StoredRecord(record_id, identity, stored_at, Content(*content), defaulted))
    return found


def _matching(external_id: str = "", subject_id: str = "") -> list[sa.ColumnElement[bool]]:
    conditions = [RECORDS.named(external_id)] if external_id else []
    return conditions + ([_c.subject_id == subject_id] if subject_id else [])


def after(connection: Connection, cursor: int, limit: int, **ids: str) -> list[StoredRecord]:
    query = _SELECT.where(_c.id > cursor, *_matching(**ids))
    return _stored(connection, query.order_by(_c.id).limit(limit))


def count(connection: Connection, /, **ids: str) -> int:
    return RECORDS.count(connection, *_matching(**ids))


def pages(
    connection: Connection, newest: int | None = None, ids: Sequence[int] | None = None
) -> Iterator[Sequence[Sequence[Any]]]:
    """Yields the id, identity and content of all records, the `newest`, or those with `ids`."""
    query = sa.select(_c.id, _c.identity, *RECORDS.content).where(RECORDS.visible)
    if ids is not None:
        query = query.where(among(connection, _c.id, ids))
    if newest is not None:
        query = query.order_by(_c.id.desc()).limit(newest)
    yield from connection.execute(query.execution_options(yield_per=500)).partitions()


def by_identity(connection: Connection, identities: Sequence[str]) -> dict[str, StoredRecord]:
    query = _SELECT.where(among(connection, _c.identity, identities))
    return {record.identity: record for record in _stored(connection, query)}


def by_id(connection: Connection, ids: Sequence[int]) -> dict[int, StoredRecord]:
    query = _SELECT.where(among(connection, _c.id, ids))
    return {record.id: record for record in _stored(connection, query)}


def matching(connection: Connection, **ids: str) -> list[StoredRecord]:
    return _stored(connection, _SELECT.where(*_matching(**ids)))


def facts(connection: Connection, identities: Sequence[str]) -> dict[str, RecordFacts]:
    query = sa.select(_c.identity, _c.decided_at, _c.stored_at, _c.approved)
    query = query.where(RECORDS.visible, among(connection, _c.identity, identities))
    return {row[0]: RecordFacts(*row[1:]) for row in connection.execute(query)}


def subjects(connection: Connection, external_ids: Sequence[str]) -> dict[str, str | None]:
    """Maps the external_id of each stored record to its subject_id."""
    return dict(looked_up(connection, _SUBJECTS, list(map(named_identity, external_ids))))


def last_occurrence(connection: Connection, digest: str) -> int:
    prefix = content_identity(digest, 0).removesuffix("0")
    found = connection.scalars(sa.select(_c.identity).where(RECORDS.starting_with(prefix)))
    return max((int(identity.removeprefix(prefix)) for identity in found), default=0)


def unnamed(connection: Connection) -> Iterator[tuple[str, Content]]:
    """Yields the records that have no id and are identified by their content, oldest first."""
    query = sa.select(_c.identity, *RECORDS.content).order_by(_c.id)
    query = query.where(RECORDS.visible, RECORDS.starting_with(UNNAMED_PREFIX))
    for identity, *content in connection.execute(query.execution_options(yield_per=500)):
        yield identity, Content(*content)


def count_unnamed(connection: Connection) -> int:
    return RECORDS.count(connection, RECORDS.starting_with(UNNAMED_PREFIX))


def lengths_of_ids(connection: Connection, prefix: str) -> list[int]:
    """Returns the distinct lengths of the stored ids that start with the prefix."""
    query = sa.select(sa.func.length(_c.external_id)).distinct()
    starting = RECORDS.starting_with(named_identity(prefix))
    return list(connection.scalars(query.where(RECORDS.visible, starting)))


def any_without_prefix(connection: Connection, prefix: str) -> bool:
    others = sa.exists().where(RECORDS.visible, ~RECORDS.starting_with(named_identity(prefix)))
    return bool(connection.scalar(sa.select(others)))
