"""Who did what, and when. A detail never holds an applicant's values or the lender's ids."""

from typing import Any

import sqlalchemy as sa

from service.domain import clock
from service.domain.roles import Caller
from service.store.database import Connection
from service.store.paging import Page, newest_first
from service.store.tables import audit


def add(connection: Connection, caller: Caller, action: str, **detail: Any) -> None:
    connection.execute(
        audit.insert().values(
            at=clock.now(), actor=caller.name, key_id=caller.key_id, action=action, detail=detail
        )
    )


def last_id(connection: Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(audit.c.id))) or 0


def page(connection: Connection, limit: int, cursor: int | None) -> Page:
    return newest_first(connection, sa.select(audit), audit.c.id, limit, cursor)
