"""A receipt for each Idempotency-Key, from which a retry is answered."""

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


def claim(connection: Connection, key: IdempotencyKey, receipt: object, now: float) -> bool:
    """False if the key is in use already."""
    row = key._asdict() | {"receipt": receipt, "expires": now + _LIFETIME_SECONDS}
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    upsert = dialect.insert(idempotency_keys).values(row)
    upsert = upsert.on_conflict_do_update(
        index_elements=[_c.key_id, _c.idempotency_key], set_=row, where=_c.expires < now
    )
    return connection.execute(upsert.returning(_c.key_id)).first() is not None


def first_use(connection: Connection, key: IdempotencyKey, now: float) -> tuple[str, Any] | None:
    """The hash of the first request, and its receipt."""
    row = connection.execute(
        sa.select(_c.request_hash, _c.receipt).where(
            _c.key_id == key.key_id,
            _c.idempotency_key == key.idempotency_key,
            _c.expires >= now,
        )
    ).first()
    return (row[0], row[1]) if row else None


def reword_imports(
    connection: Connection, reworded: Callable[[ImportResult], ImportResult]
) -> None:
    """An import's result is the one receipt that quotes what was sent."""
    of_imports = sa.type_coerce(_c.receipt, sa.Text).like('%"rejected":%')
    query = sa.select(_c.key_id, _c.idempotency_key, _c.receipt).where(of_imports)
    for key_id, key, receipt in connection.execute(query).all():
        own = idempotency_keys.update().where(_c.key_id == key_id, _c.idempotency_key == key)
        connection.execute(own.values(receipt=reworded(msgspec.convert(receipt, ImportResult))))


def drop_expired(connection: Connection) -> None:
    connection.execute(idempotency_keys.delete().where(_c.expires < time.time()))
