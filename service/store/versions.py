"""Versions, which are never updated, and the history of which was live."""

import sqlalchemy as sa

from service.domain import clock
from service.domain.checks import Json
from service.domain.errors import NotFound
from service.store import state
from service.store.database import Connection
from service.store.paging import Page, fetch, newest_first
from service.store.tables import promotions, versions

_LARGEST_NUMBER = 2**31 - 1


def latest_number(connection: Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(versions.c.version))) or 0


def add(connection: Connection, document: Json, summary: Json) -> None:
    row = {"version": document["version"], "summary": summary, "document": document}
    connection.execute(versions.insert().values(row))


def read(connection: Connection, number: int) -> Json:
    query = sa.select(versions.c.document).where(versions.c.version == number)
    document: Json | None = connection.scalar(query) if number <= _LARGEST_NUMBER else None
    if document is None:
        raise NotFound("unknown_version", f"There is no version {number}.")
    return document


def summaries(connection: Connection, limit: int, cursor: int | None) -> Page:
    query = sa.select(versions.c.version, versions.c.summary)
    page = newest_first(connection, query, versions.c.version, limit, cursor)
    return Page([row["summary"] for row in page.items], page.next)


def was_live(connection: Connection, number: int) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(promotions.c.version == number))))


def promotion(connection: Connection, promotion_id: int | None = None) -> Json | None:
    """The given entry of the history, or the latest."""
    query = sa.select(promotions).order_by(promotions.c.id.desc()).limit(1)
    if promotion_id is not None:
        query = query.where(promotions.c.id == promotion_id)
    return next(iter(fetch(connection, query)), None)


def make_live(
    connection: Connection, number: int, action: str, actor: str, rolls_back_to: int | None
) -> None:
    connection.execute(
        promotions.insert().values(
            action=action,
            version=number,
            previous_version=state.read(connection).live_version,
            rolls_back_to=rolls_back_to,
            actor=actor,
            at=clock.now(),
        )
    )
    state.update(connection, live_version=number)


def history(connection: Connection, limit: int, cursor: int | None) -> Page:
    columns = [column for column in promotions.c if column.name != "rolls_back_to"]
    return newest_first(connection, sa.select(*columns), promotions.c.id, limit, cursor)
