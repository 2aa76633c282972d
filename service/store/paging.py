"""Reads rows as domain types, and pages by cursor, so that a late page costs no more."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec
import sqlalchemy as sa

from service.store.database import Connection

Item = TypeVar("Item")


class Page(msgspec.Struct, Generic[Item], frozen=True):
    """`next` is the cursor of the following page, if there is one."""

    items: list[Item]
    next: str | None


def page_of(items: list[Item], limit: int, cursor_of: Callable[[Item], object]) -> Page[Item]:
    """`items` holds one more than the limit if there is a further page."""
    return Page(items[:limit], str(cursor_of(items[limit - 1])) if len(items) > limit else None)


def fetch(connection: Connection, query: sa.Executable, kind: type[Item]) -> list[Item]:
    """Converts each row to `kind`. Columns fill the fields of the same names."""
    return [msgspec.convert(row, kind) for row in connection.execute(query).mappings()]


def newest_first(
    query: sa.Select[*tuple[Any, ...]], key: sa.Column[Any], limit: int, cursor: int | str | None
) -> sa.Executable:
    """Orders and limits the query as `page_of` expects."""
    if cursor is not None:
        query = query.where(key < cursor)
    return query.order_by(key.desc()).limit(limit + 1)
