"""Pages by cursor, which cost the same however deep they lie."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from service.domain.checks import Json
from service.store.database import Connection


class Page(NamedTuple):
    items: list[Json]
    next: str | None


def page_of(rows: list[Json], key: str, limit: int) -> Page:
    """`rows` holds one more than the limit if there is a further page."""
    return Page(rows[:limit], str(rows[limit - 1][key]) if len(rows) > limit else None)


def fetch(connection: Connection, query: sa.Executable) -> list[Json]:
    result = connection.execute(query)
    # SQLAlchemy's names are a subclass of str, which orjson refuses as a key.
    names = list(map(str, result.keys()))
    return [dict(zip(names, row, strict=True)) for row in result]


def newest_first(
    connection: Connection, query: Any, key: sa.Column[Any], limit: int, cursor: int | str | None
) -> Page:
    if cursor is not None:
        query = query.where(key < cursor)
    return page_of(fetch(connection, query.order_by(key.desc()).limit(limit + 1)), key.name, limit)
