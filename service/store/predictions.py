"""The record of decisions, and officers' reviews of them."""

import heapq
from collections.abc import Sequence
from itertools import islice
from typing import Any

import sqlalchemy as sa

from service.domain.checks import Json
from service.domain.ids import first_id_at
from service.store.bulk import among, insert_rows
from service.store.database import Connection
from service.store.paging import fetch
from service.store.tables import predictions, reviews, versions

_c = predictions.c
DECISIONS = ("approve", "decline", "refer")
COLUMNS = tuple(column.name for column in _c)


def add(connection: Connection, rows: Sequence[Sequence[Any]]) -> None:
    insert_rows(connection, predictions, COLUMNS, rows)


def read_many(connection: Connection, ids: Sequence[str]) -> list[Json]:
    """In the order asked, each with its review or None."""
    rows = fetch(connection, sa.select(predictions).where(among(connection, _c.id, ids)))
    wanted = sa.select(reviews).where(among(connection, reviews.c.prediction_id, ids))
    reviewed = {review.pop("prediction_id"): review for review in fetch(connection, wanted)}
    found = {row["id"]: row | {"review": reviewed.get(row["id"])} for row in rows}
    return [found[identity] for identity in ids if identity in found]


def _within(since: str | None, until: str | None) -> list[sa.ColumnElement[bool]]:
    conditions = [_c.id >= first_id_at(since)] if since else []
    return conditions + ([_c.id < first_id_at(until)] if until else [])


def newest_ids(connection: Connection, filters: Json, limit: int, cursor: str | None) -> list[str]:
    """Each case reads an index in order, so the size of the table does not matter."""
    query = sa.select(_c.id).where(
        _c.input.is_not(None), *_within(filters.get("since"), filters.get("until"))
    )
    if cursor:
        query = query.where(_c.id < cursor)
    narrow = [
        _c[name] == filters[name] for name in ("external_id", "subject_id") if name in filters
    ]
    if filters.get("awaiting_review"):
        narrow.append(_c.queued == sa.true())
    query = query.where(*narrow).limit(limit)
    version, decision = filters.get("version"), filters.get("decision")
    if narrow or not (version or decision):
        # As expressions, these two cannot lure the planner away from the narrow index.
        query = query.where(_c.model_version + 0 == version) if version else query
        query = query.where(_c.decision + "" == decision) if decision else query
        return list(connection.scalars(query.order_by(_c.id.desc())))
    # One index serves both filters, at the price of merging a few sorted runs here.
    numbers = [version] if version else versions_used(connection)
    runs = [
        connection.scalars(
            _of_version(connection, query, number).where(_c.decision == outcome)
        ).all()
        for number in numbers
        for outcome in ([decision] if decision else DECISIONS)
    ]
    return list(islice(heapq.merge(*runs, reverse=True), limit))


def _of_version(connection: Connection, query: Any, number: int) -> Any:
    if connection.dialect.name == "sqlite":
        return query.where(_c.model_version == number).order_by(_c.id.desc())
    # PostgreSQL would walk the primary key past every newer version's rows. An order that only
    # the right index has, and no leave to sort, keep it from that.
    connection.exec_driver_sql("SET LOCAL enable_sort = off")
    query = query.where(_c.model_version.in_([number, number]))
    return query.order_by(_c.model_version.desc(), _c.id.desc())


def versions_used(connection: Connection) -> Sequence[int]:
    used = sa.select(_c.id).where(_c.model_version == versions.c.version)
    first = used.order_by(_c.decision, _c.id).limit(1).scalar_subquery()
    return connection.scalars(sa.select(versions.c.version).where(first.is_not(None))).all()


def rates(connection: Connection, since: str | None, until: str | None) -> list[Json]:
    """Counts by version, the model's decision and the officer's, if there was one."""
    keys = (_c.model_version, _c.decision, reviews.c.decision.label("reviewed_as"))
    query = sa.select(*keys, sa.func.count().label("count"))
    query = query.select_from(predictions.outerjoin(reviews)).where(*_within(since, until))
    return fetch(connection, query.group_by(*keys))


def queue_length(connection: Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(_c.queued == sa.true())) or 0


def add_review(connection: Connection, prediction_id: str, review: Json) -> None:
    connection.execute(reviews.insert().values(prediction_id=prediction_id, **review))
    connection.execute(predictions.update().where(_c.id == prediction_id).values(queued=None))


def belonging_to(connection: Connection, name: str, values: Sequence[str]) -> list[Json]:
    query = sa.select(_c.id, _c.external_id, _c.subject_id, _c.created_at)
    return fetch(connection, query.where(among(connection, _c[name], values)))


def erase(connection: Connection, ids: Sequence[str]) -> int:
    """Returns the number of reviews that went with them."""
    emptied = dict.fromkeys(("external_id", "subject_id", "queued", "input", "answer"))
    connection.execute(predictions.update().where(among(connection, _c.id, ids)).values(emptied))
    gone = reviews.delete().where(among(connection, reviews.c.prediction_id, ids))
    return connection.execute(gone).rowcount
