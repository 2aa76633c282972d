"""The audit log. An entry's detail never holds an applicant's values or the lender's ids."""

from collections.abc import Collection

import sqlalchemy as sa

from service.domain import clock
from service.domain.access import ALL_ENTRIES, AuditEntry, AuditFilters, Caller
from service.store.database import Connection
from service.store.paging import Page, fetch, newest_first, page_of
from service.store.tables import audit


def add(connection: Connection, caller: Caller, action: str, **detail: object) -> None:
    connection.execute(
        audit.insert().values(
            at=clock.now(), actor=caller.name, key_id=caller.key_id, action=action, detail=detail
        )
    )


def last_id(connection: Connection, actions: Collection[str] = ()) -> int:
    """Returns the id of the latest entry, or of the latest with one of the `actions`."""
    query = sa.select(audit.c.id).order_by(audit.c.id.desc()).limit(1)
    return connection.scalar(query.where(audit.c.action.in_(actions)) if actions else query) or 0


def page(
    connection: Connection,
    limit: int,
    cursor: int | None = None,
    filters: AuditFilters = ALL_ENTRIES,
) -> Page[AuditEntry]:
    column = audit.c
    conditions = [column.id > filters.after]
    conditions += [column.actor == filters.actor] if filters.actor else []
    conditions += [column.action.in_(filters.actions)] if filters.actions else []
    conditions += [column.at >= filters.since] if filters.since else []
    conditions += [column.at < filters.until] if filters.until else []
    query = newest_first(sa.select(audit).where(*conditions), column.id, limit, cursor)
    return page_of(fetch(connection, query, AuditEntry), limit, lambda entry: entry.id)


def actors_and_actions(connection: Connection) -> tuple[list[str], list[str]]:
    pairs = connection.execute(sa.select(audit.c.actor, audit.c.action).distinct()).all()
    return sorted({actor for actor, _ in pairs}), sorted({action for _, action in pairs})
