"""Who did what, and when. A detail never holds an applicant's values or the lender's ids."""

import sqlalchemy as sa

from service.domain import clock
from service.domain.access import AuditEntry, Caller
from service.store.database import Connection
from service.store.paging import Page, fetch, newest_first, page_of
from service.store.tables import audit


def add(connection: Connection, caller: Caller, action: str, **detail: object) -> None:
    connection.execute(
        audit.insert().values(
            at=clock.now(), actor=caller.name, key_id=caller.key_id, action=action, detail=detail
        )
    )


def last_id(connection: Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(audit.c.id))) or 0


def page(connection: Connection, limit: int, cursor: int | None) -> Page[AuditEntry]:
    query = newest_first(sa.select(audit), audit.c.id, limit, cursor)
    return page_of(fetch(connection, query, AuditEntry), limit, lambda entry: entry.id)
