"""Applications. Lock an application here before changing it or the status of its predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from msgspec.structs import astuple
from psycopg.errors import UniqueViolation

from service.domain.decisioning.application import Application
from service.store.bulk import among, insert_columns, looked_up
from service.store.database import Connection
from service.store.predictions import FINAL_DECISION
from service.store.tables import applications, predictions, reviews

_c = applications.c
_ID_LENGTH = 36
_FEW = 64
_NAMES = Application.__struct_fields__
_SELECT = f"SELECT {', '.join(_NAMES)} FROM {applications.name} WHERE external_id"
# Locking in one order keeps two replicas from each waiting for the other.
_LOCKING = "ORDER BY external_id FOR UPDATE"
_REPLACING = "ON CONFLICT (external_id) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in _NAMES[1:]
)


class Raced(Exception):
    """Another replica has just added or erased one of the applications. Retry the transaction."""


def read(
    connection: Connection, names: Sequence[str], lock: bool = False
) -> dict[str, Application]:
    return {x[0]: Application(*x) for x in looked_up(connection, _SELECT, names, _LOCKING * lock)}


def add_or_lock(
    connection: Connection, wanted: Mapping[str, Application]
) -> dict[str, Application]:
    """Stores the new applications. Locks the others, and returns them as they are stored."""
    names = sorted(wanted)
    if len(names) <= _FEW:
        # One statement does it all, unless an id is sent again.
        added = _write(connection, [wanted[x] for x in names], "ON CONFLICT DO NOTHING")
        names = names if added < len(names) else []
    else:
        # On PostgreSQL, looking first and copying the rest takes half the time.
        known = read(connection, names)
        try:
            _write(connection, [wanted[x] for x in names if x not in known])
        except UniqueViolation:
            raise Raced from None
        names = list(known)
    if len(found := read(connection, names, lock=True)) < len(names):
        raise Raced
    return {name: x for name, x in found.items() if x != wanted[name]}


def update(connection: Connection, locked: Sequence[Application]) -> None:
    _write(connection, locked, _REPLACING)


def _write(connection: Connection, rows: Sequence[Application], on_conflict: str = "") -> int:
    if not rows:
        return 0
    columns = dict(zip(_NAMES, zip(*map(astuple, rows), strict=True), strict=True))
    return insert_columns(connection, applications, columns, on_conflict)


def forget(connection: Connection, names: Sequence[str]) -> None:
    """Deletes applications after an erasure, or recomputes those that still have predictions."""
    # Predictions can remain because earlier releases let two people share an id.
    _p, named = predictions.c, among(connection, _c.external_id, names)
    left = _p.external_id == _c.external_id
    connection.execute(applications.delete().where(named, ~sa.exists().where(left)))

    def of_remaining(value: Any, *only: sa.ColumnElement[bool]) -> sa.ScalarSelect[Any]:
        query = sa.select(value).select_from(predictions.outerjoin(reviews))
        return query.where(left, *only).scalar_subquery()

    is_approved = _p.trial.is_(None) & (FINAL_DECISION == "approve")
    last_review = sa.func.substr(sa.func.max(_p.id + reviews.c.decision), _ID_LENGTH + 1)
    connection.execute(
        applications.update()
        .where(named)
        .values(
            subject_id=of_remaining(sa.func.max(_p.subject_id)),
            approval_id=of_remaining(sa.func.min(_p.id), is_approved),
            declined_by_officer=of_remaining(sa.func.coalesce(last_review, "") == "decline"),
        )
    )
