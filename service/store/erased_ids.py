"""Keyed hashes of erased ids, so that importing an old file cannot bring them back."""

import hmac
from collections.abc import Collection

import sqlalchemy as sa

from service.store import state
from service.store.bulk import among, insert_columns
from service.store.database import Connection
from service.store.tables import applicants, erased_ids, loans, predictions


def _by_digest(connection: Connection, identities: Collection[str]) -> dict[str, str]:
    key = state.read(connection).installation.encode()
    return {hmac.digest(key, x.encode(), "sha256").hex(): x for x in identities}


def add(connection: Connection, identities: Collection[str]) -> None:
    if digests := list(_by_digest(connection, identities)):
        insert_columns(connection, erased_ids, {"digest": digests}, "ON CONFLICT DO NOTHING")


def erased_among(connection: Connection, identities: Collection[str]) -> set[str]:
    if not (identities and connection.scalar(sa.select(erased_ids).limit(1))):
        return set()
    asked = _by_digest(connection, identities)
    query = sa.select(erased_ids).where(among(connection, erased_ids.c.digest, list(asked)))
    return {asked[digest] for digest in connection.scalars(query)}


def renew_statistics(connection: Connection) -> None:
    """Refreshes PostgreSQL's planner statistics, whose samples in pg_stats may hold erased ids."""
    if connection.dialect.name == "sqlite":
        return
    connection.exec_driver_sql(f"ANALYZE {predictions.name} (external_id, subject_id)")
    for table, columns, required in (
        (applicants, "identity, subject_id", {"fields": ""}),
        (loans, "identity", {"is_pinned": False, "reports": ""}),
    ):
        # An empty table would keep its old samples, so insert a blank row during the analysis.
        blank = {"id": 0, "added_in": 0, "identity": "", "stored_at": ""}
        connection.execute(table.insert().values(**blank, **required))
        connection.exec_driver_sql(f"ANALYZE {table.name} ({columns})")
        connection.execute(table.delete().where(table.c.id == 0))
