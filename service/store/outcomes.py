"""How loans turned out. They are written through `staging.OUTCOMES`."""

from collections.abc import Sequence

import sqlalchemy as sa

from service.domain.book.outcomes import ListedOutcome, Outcome, RecordDates, StoredOutcome
from service.domain.book.records import external_id_in, named_identity
from service.store.bulk import among
from service.store.database import Connection
from service.store.staging import OUTCOMES, RECORDS
from service.store.tables import applicants, outcomes

_c = outcomes.c
_RECORD_ID = (
    sa.select(applicants.c.id)
    .where(applicants.c.identity == _c.identity, RECORDS.visible)
    .scalar_subquery()
)
_LISTED = sa.select(
    _c.id, _c.identity, _c.defaulted, _c.as_of, _RECORD_ID, _c.prediction_id, _c.stored_at
).where(OUTCOMES.visible)
# One that was reported for a prediction stays with that, whatever becomes of the record.
_ONLY_A_RECORDS = _c.prediction_id.is_(None) | _c.from_book


def _listed(connection: Connection, query: sa.Executable) -> dict[str, ListedOutcome]:
    return {
        identity: ListedOutcome(outcome_id, external_id_in(identity), *rest)
        for outcome_id, identity, *rest in connection.execute(query)
    }


def _matching(external_id: str | None) -> list[sa.ColumnElement[bool]]:
    return [_c.identity == named_identity(external_id)] if external_id else []


def after(
    connection: Connection, cursor: int, limit: int, external_id: str | None = None
) -> dict[str, ListedOutcome]:
    """By identity, in the order of their ids."""
    query = _LISTED.where(_c.id > cursor, *_matching(external_id))
    return _listed(connection, query.order_by(_c.id).limit(limit))


def by_id(connection: Connection, ids: Sequence[int]) -> dict[str, ListedOutcome]:
    return _listed(connection, _LISTED.where(among(connection, _c.id, ids)))


def count(connection: Connection, external_id: str | None = None) -> int:
    query = sa.select(sa.func.count()).select_from(outcomes)
    return connection.scalar(query.where(OUTCOMES.visible, *_matching(external_id))) or 0


def by_identity(connection: Connection, identities: Sequence[str]) -> dict[str, StoredOutcome]:
    query = sa.select(_c.id, _c.identity, _c.stored_at, *OUTCOMES.content)
    query = query.where(OUTCOMES.visible, among(connection, _c.identity, identities))
    return {
        row[1]: StoredOutcome(row[0], row[1], row[2], Outcome(*row[3:]))
        for row in connection.execute(query)
    }


def record_dates(connection: Connection, identities: Sequence[str]) -> dict[str, RecordDates]:
    own = applicants.c
    query = sa.select(own.identity, own.decided_at, own.stored_at)
    query = query.where(RECORDS.visible, among(connection, own.identity, identities))
    return {row[0]: RecordDates(row[1], row[2]) for row in connection.execute(query)}


def follow_record(connection: Connection, identity: str, renamed: str) -> None:
    moved = outcomes.update().where(_c.identity == identity, _ONLY_A_RECORDS)
    connection.execute(moved.values(identity=renamed, prediction_id=None))


def delete_with_record(connection: Connection, identity: str) -> None:
    OUTCOMES.delete(connection, [identity], _ONLY_A_RECORDS)


def erase(connection: Connection, identities: Sequence[str], prediction_ids: Sequence[str]) -> int:
    linked = outcomes.delete().where(among(connection, _c.prediction_id, prediction_ids))
    return connection.execute(linked).rowcount + OUTCOMES.delete(connection, identities)
