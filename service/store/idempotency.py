"""Which predictions answered each Idempotency-Key."""

import time
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from service.store.database import Connection
from service.store.tables import idempotency_keys

_c = idempotency_keys.c
_LIFETIME_SECONDS = 24 * 3600


class Retry(NamedTuple):
    key_id: str
    idempotency_key: str
    request_hash: str


def claim(connection: Connection, retry: Retry, prediction_ids: list[str], now: float) -> bool:
    """False if the key is in use already."""
    row = retry._asdict() | {"prediction_ids": prediction_ids, "expires": now + _LIFETIME_SECONDS}
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    upsert = dialect.insert(idempotency_keys).values(row)
    upsert = upsert.on_conflict_do_update(
        index_elements=[_c.key_id, _c.idempotency_key], set_=row, where=_c.expires < now
    )
    return connection.execute(upsert.returning(_c.key_id)).first() is not None


def first_use(connection: Connection, retry: Retry, now: float) -> tuple[str, list[str]] | None:
    """The hash of the first request, and the ids of its predictions."""
    row = connection.execute(
        sa.select(_c.request_hash, _c.prediction_ids).where(
            _c.key_id == retry.key_id,
            _c.idempotency_key == retry.idempotency_key,
            _c.expires >= now,
        )
    ).first()
    return (row.request_hash, row.prediction_ids) if row else None


def drop_expired(connection: Connection) -> None:
    connection.execute(idempotency_keys.delete().where(_c.expires < time.time()))
