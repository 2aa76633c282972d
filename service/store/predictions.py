"""The record of decisions, and officers' reviews of them."""

import heapq
from collections.abc import Sequence
from itertools import islice
from typing import Any, get_args

import msgspec
import orjson
import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import asdict

from service.domain.checks import Json
from service.domain.deciding.decision import Decision, Verdict
from service.domain.deciding.prediction import (
    Prediction,
    PredictionFilters,
    RecordedPrediction,
    Review,
)
from service.domain.ids import first_id_at
from service.domain.oversight.monitoring import Tally
from service.store.bulk import among, insert_rows
from service.store.database import Connection
from service.store.paging import fetch, named_rows
from service.store.tables import predictions, reviews, versions

_c = predictions.c
COLUMNS = tuple(column.name for column in _c)


# A prediction's columns in the table's order, as the driver takes them. The id is first.
Row = tuple[object, ...]


class Ownership(Struct, frozen=True):
    """Whose a prediction is, and how old."""

    id: str
    external_id: str | None
    subject_id: str | None
    created_at: str


def row_of(prediction: Prediction, decision: Decision, applicant: Json, key_id: str) -> Row:
    """Made ahead of the transaction, to keep that short."""
    return (
        prediction.id,
        prediction.created_at,
        prediction.model_version,
        key_id,
        prediction.external_id,
        applicant.get("subject_id"),
        decision.decision,
        decision.decision == "refer" or None,
        orjson.dumps(applicant).decode(),
        msgspec.json.encode(decision).decode(),
    )


def add(connection: Connection, rows: Sequence[Row]) -> None:
    insert_rows(connection, predictions, COLUMNS, rows)


def read_many(connection: Connection, ids: Sequence[str]) -> list[RecordedPrediction | None]:
    """Those that exist, in the order asked. None stands for one whose applicant was erased."""
    reviewed = sa.select(reviews).where(among(connection, reviews.c.prediction_id, ids))
    review_of = {review["prediction_id"]: review for review in named_rows(connection, reviewed)}
    found = {}
    for row in named_rows(connection, sa.select(predictions).where(among(connection, _c.id, ids))):
        row |= {"recorded": True, "review": review_of.get(row["id"])}
        found[row["id"]] = row["answer"] and msgspec.convert(
            row | row["answer"], RecordedPrediction
        )
    return [found[identity] for identity in ids if identity in found]


def _within(since: str | None, until: str | None) -> list[sa.ColumnElement[bool]]:
    conditions = [_c.id >= first_id_at(since)] if since else []
    return conditions + ([_c.id < first_id_at(until)] if until else [])


def newest_ids(
    connection: Connection, filters: PredictionFilters, limit: int, cursor: str | None
) -> list[str]:
    """Each case reads an index in order, so the size of the table does not matter."""
    query = sa.select(_c.id).where(_c.input.is_not(None), *_within(filters.since, filters.until))
    if cursor:
        query = query.where(_c.id < cursor)
    own_ids = ((_c.external_id, filters.external_id), (_c.subject_id, filters.subject_id))
    narrow = [column == wanted for column, wanted in own_ids if wanted]
    if filters.awaiting_review:
        narrow.append(_c.queued == sa.true())
    query = query.where(*narrow).limit(limit)
    version, decision = filters.version, filters.decision
    if narrow or not (version or decision):
        # Adding 0 or "" hides a column's index, so that the planner keeps to the narrow one.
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
        for outcome in ([decision] if decision else get_args(Verdict))
    ]
    return list(islice(heapq.merge(*runs, reverse=True), limit))


def _of_version(connection: Connection, query: Any, number: int) -> Any:
    if connection.dialect.name == "sqlite":
        return query.where(_c.model_version == number).order_by(_c.id.desc())
    # PostgreSQL would walk the primary key past every newer version's rows. To stop that, ask
    # for an order that only the index by version has, and forbid it to sort.
    connection.exec_driver_sql("SET LOCAL enable_sort = off")
    query = query.where(_c.model_version.in_([number, number]))
    return query.order_by(_c.model_version.desc(), _c.id.desc())


def versions_used(connection: Connection) -> Sequence[int]:
    used = sa.select(_c.id).where(_c.model_version == versions.c.version)
    first = used.order_by(_c.decision, _c.id).limit(1).scalar_subquery()
    return connection.scalars(sa.select(versions.c.version).where(first.is_not(None))).all()


def tallies(connection: Connection, since: str | None, until: str | None) -> list[Tally]:
    keys = (_c.model_version, _c.decision, reviews.c.decision)
    query = sa.select(*keys, sa.func.count())
    query = query.select_from(predictions.outerjoin(reviews)).where(*_within(since, until))
    return list(map(Tally._make, connection.execute(query.group_by(*keys))))


def queue_length(connection: Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(_c.queued == sa.true())) or 0


def add_review(connection: Connection, prediction_id: str, review: Review) -> None:
    connection.execute(reviews.insert().values(prediction_id=prediction_id, **asdict(review)))
    connection.execute(predictions.update().where(_c.id == prediction_id).values(queued=None))


def belonging_to(connection: Connection, name: str, values: Sequence[str]) -> list[Ownership]:
    query = sa.select(_c.id, _c.external_id, _c.subject_id, _c.created_at)
    return fetch(connection, query.where(among(connection, _c[name], values)), Ownership)


def erase(connection: Connection, ids: Sequence[str]) -> int:
    """Returns the number of reviews that went with them."""
    emptied = dict.fromkeys(("external_id", "subject_id", "queued", "input", "answer"))
    connection.execute(predictions.update().where(among(connection, _c.id, ids)).values(emptied))
    gone = reviews.delete().where(among(connection, reviews.c.prediction_id, ids))
    return connection.execute(gone).rowcount
