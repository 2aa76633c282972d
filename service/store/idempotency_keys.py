"""Idempotency keys, each with the result that a repeated request is answered from."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from service.domain.book.imports import ImportResult
from service.store.database import Connection
from service.store.tables import idempotency_keys

_c = idempotency_keys.c
_LIFETIME_SECONDS = 24 * 3600


class IdempotencyKey(NamedTuple):
    key_id: str
    idempotency_key: str
    request_hash: str


def claim(connection: Connection, key: IdempotencyKey, result: object, now: float) -> bool:
    """Stores the key with its result. Returns False if the key is already in use."""
    row = key._asdict() | {"result": result, "expires": now + _LIFETIME_SECONDS}
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    upsert = dialect.insert(idempotency_keys).values(row)
    upsert = upsert.on_conflict_do_update(
        index_elements=[_c.key_id, _c.idempotency_key], set_=row, where=_c.expires < now
    )
    return connection.execute(upsert.returning(_c.key_id)).first() is not None


def first_use(connection: Connection, key: IdempotencyKey, now: float) -> tuple[str, Any] | None:
    """Returns the hash and the result of the first request that used the key."""
    row = connection.execute(
        sa.select(_c.request_hash, _c.result).where(
            _c.key_id == key.key_id,
            _c.idempotency_key == key.idempotency_key,
            _c.expires >= now,
        )
    ).first()
    return (row[0], row[1]) if row else None


def reword_imports(
    connection: Connection, reworded: Callable[[ImportResult], ImportResult]
) -> None:
    """Rewrites the stored results of imports, the only results that quote what was sent."""
    of_imports = sa.type_coerce(_c.result, sa.Text).like('%"rejected":%')
    query = sa.select(_c.key_id, _c.idempotency_key, _c.result).where(of_imports)
    for key_id, key, result in connection.execute(query).all():
        own = idempotency_keys.update().where(_c.key_id == key_id, _c.idempotency_key == key)
        connection.execute(own.values(result=reworded(msgspec.convert(result, ImportResult))))


def drop_expired(connection: Connection) -> None:
    connection.execute(idempotency_keys.delete().where(_c.expires < time.time()))
