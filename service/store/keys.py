"""API keys and console sessions. Only hashes of their secrets are stored."""

import time

import sqlalchemy as sa
from msgspec.structs import asdict

from service.domain import clock
from service.domain.access import ApiKey
from service.store import state
from service.store.database import Connection
from service.store.paging import fetch
from service.store.tables import api_keys, sessions

_c = api_keys.c
_SHOWN = sa.select(_c.id, _c.name, _c.role, _c.created_at, _c.revoked_at)


def add(connection: Connection, key: ApiKey, secret_hash: str) -> None:
    state.invalidate_caches(connection)
    connection.execute(api_keys.insert().values(**asdict(key), secret_hash=secret_hash))


def every(connection: Connection) -> list[ApiKey]:
    return fetch(connection, _SHOWN.order_by(_c.created_at, _c.id), ApiKey)


def active(connection: Connection, secret_hash: str) -> ApiKey | None:
    query = _SHOWN.where(_c.secret_hash == secret_hash, _c.revoked_at.is_(None))
    return next(iter(fetch(connection, query, ApiKey)), None)


def revoke(connection: Connection, key_id: str) -> bool:
    revoked = api_keys.update().where(_c.id == key_id)
    revoked = revoked.values(revoked_at=sa.func.coalesce(_c.revoked_at, clock.now()))
    state.invalidate_caches(connection)
    return connection.execute(revoked).rowcount == 1


def add_session(connection: Connection, token_hash: str, secret_hash: str, seconds: float) -> None:
    connection.execute(sessions.delete().where(sessions.c.expires < time.time()))
    row = {"token_hash": token_hash, "secret_hash": secret_hash, "expires": time.time() + seconds}
    connection.execute(sessions.insert().values(row))


def session_secret_hash(connection: Connection, token_hash: str) -> str | None:
    query = sa.select(sessions.c.secret_hash).filter_by(token_hash=token_hash)
    secret_hash: str | None = connection.scalar(query.where(sessions.c.expires >= time.time()))
    return secret_hash


def drop_session(connection: Connection, token_hash: str) -> None:
    connection.execute(sessions.delete().filter_by(token_hash=token_hash))


def is_revoked(connection: Connection, key_id: str) -> bool:
    """Returns False for the key in the settings and for commands, which have no row."""
    return connection.scalar(sa.select(_c.revoked_at).where(_c.id == key_id)) is not None
