"""Recorded predictions."""

import heapq
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, get_args

import msgspec
import orjson
import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from service.domain import limits
from service.domain.book.loans import PredictionFacts
from service.domain.book.outcomes import outcome_of
from service.domain.book.records import canonical, named_identity, prediction_identity
from service.domain.decisioning.decision import Verdict
from service.domain.decisioning.prediction import Prediction, PredictionFilters, RecordedPrediction
from service.domain.decisioning.review import final_of
from service.domain.ids import first_id_at
from service.domain.oversight.monitoring import DecisionCount
from service.domain.structs import Json
from service.learning.arrays import row_blocks
from service.store import decision_json, notices
from service.store.bulk import among, insert_columns
from service.store.database import Connection
from service.store.loans import reports_in
from service.store.paging import fetch
from service.store.reviews import COLUMNS as REVIEW_COLUMNS
from service.store.staging import LOANS
from service.store.tables import challenger_tests, loans, predictions, reviews, versions
from service.store.versions import live_risk_options

_c = predictions.c
_WITH_REVIEWS = predictions.outerjoin(reviews)
# The next three expressions need the join with reviews.
FINAL_DECISION = sa.func.coalesce(reviews.c.decision, _c.decision)
DECIDED_AT = sa.func.coalesce(reviews.c.decided_at, _c.created_at)
_next = predictions.alias("next")
_SUPERSEDED_BY = sa.case(
    (reviews.c.prediction_id.is_not(None), reviews.c.superseded_by),
    else_=sa.select(_next.c.id).where(_next.c.supersedes == _c.id).scalar_subquery(),
)
ARM = (
    sa.select(
        sa.case((challenger_tests.c.version == _c.model_version, "challenger"), else_="champion")
    )
    .where(challenger_tests.c.id == _c.challenger_test)
    .correlate(predictions)
    .scalar_subquery()
)
_QUEUED = _c.queued == sa.true()
_NOT_TRIAL = _c.trial.is_(None)
_REVIEWED = sa.select(reviews.c.decision).where(reviews.c.prediction_id == _c.id).scalar_subquery()

_HAS_LOAN = (loans.c.prediction_id == _c.id) & LOANS.visible
_IS_CURRENT = (
    _c.input.is_not(None) & _NOT_TRIAL & (_c.external_id.is_(None) | _SUPERSEDED_BY.is_(None))
)
_HEAD = ("id", "created_at", "model_version", "external_id", "subject_id", "input", "supersedes")
_REVIEW = tuple(str(column.name) for column in REVIEW_COLUMNS)
_SELECT = sa.select(
    _c.answer,
    *(_c[name] for name in _HEAD),
    _SUPERSEDED_BY,
    ARM,
    _c.trial,
    _c.notice_due,
    loans.c.reports,
    *REVIEW_COLUMNS,
).select_from(_WITH_REVIEWS.outerjoin(loans, _HAS_LOAN))
# With more matches than this, walking back from the newest beats sorting them all.
_MOST_SORTED = 20_000
_STORED_AT_ONCE = [column.name for column in _c if column is not _c.supersedes]

# A prediction's columns in the table's order, as the driver takes them. The id is first.
PredictionRow = tuple[object, ...]


class Ownership(Struct, frozen=True):
    """The ids and the time by which erasure and retention find a prediction."""

    id: str
    external_id: str | None
    subject_id: str | None
    # The time of the latest review, or else of the prediction.
    last_decided_at: str
    # The historical record that its review made.
    record_id: int | None


def rows_of(
    predicted: Sequence[Prediction],
    applicants: Sequence[Json],
    subjects: Sequence[str | None],
    key_id: str,
    test_id: int | None = None,
) -> list[PredictionRow]:
    """Builds one request's rows. Call this before the transaction, to keep it short."""
    return [
        (
            x.id,
            x.created_at,
            x.model_version,
            key_id,
            x.external_id,
            subject,
            x.decision,
            (x.decision == "refer" and not x.trial) or None,
            orjson.dumps(applicant).decode(),
            answer,
            x.trial or None,
            x.arm and test_id,
            ((x.decision == "decline" or x.counter_offer) and not x.trial) or None,
        )
        for x, applicant, subject, answer in zip(
            predicted, applicants, subjects, decision_json.texts_of(predicted), strict=True
        )
    ]


def add(
    connection: Connection, rows: Sequence[PredictionRow], supersedes: Mapping[Any, str]
) -> None:
    """`supersedes` maps a new prediction's id to the earlier one's, which waits no more."""
    if not rows:
        return
    columns: dict[str, Sequence[Any]] = dict(
        zip(_STORED_AT_ONCE, zip(*rows, strict=True), strict=True)
    )
    if supersedes:
        columns["supersedes"] = list(map(supersedes.get, columns["id"]))
    insert_columns(connection, predictions, columns)
    if supersedes:
        earlier = among(connection, _c.id, list(supersedes.values()))
        # Only a final decision supersedes a review, and `reviews.supersede` sees to that.
        waits = sa.func.coalesce(_c.queued, _c.notice_due).is_not(None) & _REVIEWED.is_(None)
        connection.execute(
            predictions.update().where(earlier, waits).values(queued=None, notice_due=None)
        )


def _recorded(row: Sequence[Any], days_past_due: int) -> RecordedPrediction | None:
    if row[0] is None:
        return None
    answer = decision_json.members_of(row[0])
    answer.update(zip(_HEAD, row[1:], strict=False), recorded=True, review=None, final=None)
    answer["superseded_by"], answer["arm"], trial, is_due, reports, *reviewed = row[
        1 + len(_HEAD) :
    ]
    answer["notice_due"] = bool(is_due)
    if reviewed[0]:
        answer["review"] = dict(zip(_REVIEW, map(canonical, reviewed), strict=True))
    outcome = reports and outcome_of(reports_in(reports), days_past_due)
    answer["outcome"] = outcome and {"defaulted": outcome.defaulted, "as_of": outcome.as_of}
    item = msgspec.convert(answer, RecordedPrediction)
    if trial:
        return replace(item, trial=True)
    return replace(item, final=final_of(item, item.created_at, item.review))


def read_many(
    connection: Connection, ids: Sequence[str], key_id: str | None = None
) -> list[RecordedPrediction | None]:
    """Returns the predictions that exist, in the order of `ids`. An erased prediction is None."""
    query = _SELECT.where(among(connection, _c.id, ids), *_made_by(key_id))
    days = live_risk_options(connection).days_past_due
    found = {row.id: _recorded(row, days) for row in connection.execute(query)}
    return [found[identity] for identity in ids if identity in found]


def read_in_pages(connection: Connection, ids: Sequence[str]) -> Iterator[list[RecordedPrediction]]:
    """Yields the predictions in the order of `ids`, leaving out erased predictions."""
    for block in row_blocks(len(ids), limits.PAGE_ROWS):
        yield [item for item in read_many(connection, ids[block]) if item]


def pages(
    connection: Connection, since: str | None, until: str | None, test_id: int | None = None
) -> Iterator[list[RecordedPrediction | None]]:
    """Yields a period's predictions from one snapshot, oldest first."""
    query = _SELECT.where(*_within(since, until)).order_by(_c.id)
    query = query.where(_c.challenger_test == test_id) if test_id else query
    days = live_risk_options(connection).days_past_due
    for rows in connection.execute(query.execution_options(yield_per=1000)).partitions():
        yield [_recorded(row, days) for row in rows]


def _made_by(key_id: str | None) -> list[sa.ColumnElement[bool]]:
    # Adding 0 or "" hides a column's index, so that the planner keeps to a narrower one.
    return [_c.key_id + "" == key_id] if key_id else []


def _within(since: str | None, until: str | None) -> list[sa.ColumnElement[bool]]:
    conditions = [_c.id >= first_id_at(since)] if since else []
    return conditions + ([_c.id < first_id_at(until)] if until else [])


def newest_ids(
    connection: Connection, filters: PredictionFilters, limit: int, cursor: str | None
) -> list[str]:
    """Most filters use an index. A filter on the final decision or the line scans newest first."""
    query = sa.select(_c.id).where(_c.input.is_not(None), *_within(filters.since, filters.until))
    if cursor:
        query = query.where(_c.id < cursor)
    own_ids = ((_c.external_id, filters.external_id), (_c.subject_id, filters.subject_id))
    narrow = [column == wanted for column, wanted in own_ids if wanted]
    if start := filters.id_begins:
        narrow.append(_id_begins(connection, start))
    if filters.awaiting_review:
        narrow.append(_QUEUED)
    if filters.notice_due:
        narrow.append(notices.IS_DUE)
    if since := filters.reviewed_since:
        reviewed = sa.select(reviews.c.prediction_id).where(reviews.c.created_at >= since)
        narrow.append(_c.id.in_(reviewed))
    if filters.key_id:
        narrow += _made_by(filters.key_id) if narrow else [_c.key_id == filters.key_id]
    if filters.final_decision:
        query = query.where(
            sa.func.coalesce(_REVIEWED, _c.decision) == filters.final_decision, _NOT_TRIAL
        )
    if filters.min_line is not None or filters.max_line is not None:
        query = query.where(_granted_between(connection, filters.min_line, filters.max_line))
    query = query.where(*narrow).limit(limit)
    if not narrow and connection.dialect.name == "postgresql":
        # Until it has statistics, PostgreSQL would read and sort every row to find one page.
        connection.exec_driver_sql("SET LOCAL enable_sort = off")
    version, decision = filters.version, filters.decision
    if narrow or not (version or decision):
        query = query.where(_c.model_version + 0 == version) if version else query
        query = query.where(_c.decision + "" == decision) if decision else query
        return list(connection.scalars(query.order_by(_c.id.desc())))
    # One index serves both filters, at the price of merging a few sorted runs here.
    numbers = [version] if version else versions_used(connection)
    runs = [
        connection.scalars(
            _of_version(connection, query, number).where(_c.decision == verdict)
        ).all()
        for number in numbers
        for verdict in ([decision] if decision else get_args(Verdict))
    ]
    return list(islice(heapq.merge(*runs, reverse=True), limit))


def _id_begins(connection: Connection, start: str) -> sa.ColumnElement[bool]:
    """Matches the start of the prediction's id or its external_id, ignoring case."""
    starts = [("id", start.lower()), *(("external_id", x) for x in _spellings(connection, start))]
    own = predictions.alias().c
    matches = sa.union_all(*(sa.select(own.id).where(_begins(own[n], x)) for n, x in starts))
    if connection.execute(matches.offset(_MOST_SORTED).limit(1)).first():
        return sa.or_(*(_begins(_c[name] + "", x) for name, x in starts))
    return _c.id.in_(matches)


def _spellings(connection: Connection, start: str) -> list[str]:
    """Returns the stored upper- and lower-case spellings of `start`, by probing the index."""

    def is_used(text: str) -> bool:
        first = sa.select(_c.external_id).where(_begins(_c.external_id, text))
        return connection.scalar(first.order_by(_c.external_id).limit(1)) is not None

    found = [""]
    for letter in start:
        cases = {letter, letter.lower(), letter.upper()}
        found = [x + case for x in found for case in cases if len(cases) == 1 or is_used(x + case)]
    return found


def _begins(column: sa.ColumnElement[str], start: str) -> sa.ColumnElement[bool]:
    """Matches a prefix as a range, which uses the column's index and has no wildcards."""
    return (column >= start) & (column < start + chr(sys.maxunicode))


def _granted_between(
    connection: Connection, least: float | None, most: float | None
) -> sa.ColumnElement[bool]:
    is_sqlite = connection.dialect.name == "sqlite"
    answer = sa.type_coerce(_c.answer, sa.JSON) if is_sqlite else sa.cast(_c.answer, sa.JSON)
    stated = sa.select(reviews.c.credit_line).where(reviews.c.prediction_id == _c.id)
    line = sa.func.coalesce(stated.scalar_subquery(), decision_json.credit_line_in(answer))
    is_granted = sa.func.coalesce(_REVIEWED, _c.decision) == "approve"
    in_range = line.between(least or 0, limits.NUMBER if most is None else most)
    return _NOT_TRIAL & is_granted & in_range


def oldest_waiting(connection: Connection, limit: int, after: str | None) -> list[str]:
    query = sa.select(_c.id).where(_QUEUED, _c.id > (after or ""))
    return list(connection.scalars(query.order_by(_c.id).limit(limit)))


def _of_version(connection: Connection, query: Any, number: int) -> Any:
    if connection.dialect.name == "sqlite":
        return query.where(_c.model_version == number).order_by(_c.id.desc())
    # PostgreSQL would walk the primary key past every newer version's rows. To stop that, ask
    # for an order that only the index by version has. `newest_ids` has forbidden it to sort.
    query = query.where(_c.model_version.in_([number, number]))
    return query.order_by(_c.model_version.desc(), _c.id.desc())


def versions_used(connection: Connection) -> Sequence[int]:
    used = sa.select(_c.id).where(_c.model_version == versions.c.version)
    first = used.order_by(_c.decision, _c.id).limit(1).scalar_subquery()
    return connection.scalars(sa.select(versions.c.version).where(first.is_not(None))).all()


def decision_counts(
    connection: Connection, since: str | None, until: str | None
) -> list[DecisionCount]:
    kinds = (
        _c.model_version,
        _c.decision,
        reviews.c.decision.label("ruled"),
        _IS_CURRENT.label("stands"),
        _c.input.is_(None).label("is_erased"),
    )
    rows = sa.select(*kinds).select_from(_WITH_REVIEWS).where(*_within(since, until))
    # Without the offset, SQLite merges the two queries, and sorts every applicant's input too.
    inner = rows.offset(0).subquery()
    counted = sa.select(*inner.c, sa.func.count()).group_by(*inner.c)
    return list(map(DecisionCount._make, connection.execute(counted)))


def queue_length(connection: Connection) -> int:
    query = sa.select(sa.func.count()).select_from(predictions).where(_QUEUED)
    return connection.scalar(query) or 0


def belonging_to(connection: Connection, name: str, values: Sequence[str | int]) -> list[Ownership]:
    """Returns the unerased predictions whose `name`, an id of `Ownership`, is among `values`."""
    last = sa.func.coalesce(reviews.c.created_at, _c.created_at).label("last_decided_at")
    query = sa.select(_c.id, _c.external_id, _c.subject_id, last, reviews.c.record_id)
    wanted = among(connection, reviews.c.record_id if name == "record_id" else _c[name], values)
    return fetch(
        connection, query.select_from(_WITH_REVIEWS).where(wanted, _c.input.is_not(None)), Ownership
    )


def sender_key_ids(
    connection: Connection, prediction_id: str, name: str | None = None
) -> list[str]:
    """Returns the key that sent this prediction or, given its `external_id`, its application."""
    own = _c.external_id == name if name else _c.id == prediction_id
    return list(connection.scalars(sa.select(_c.key_id).where(own).distinct()))


def facts(connection: Connection, name: str, values: Sequence[str]) -> dict[str, PredictionFacts]:
    """Finds the predictions that can have a loan. `name` is `id` or `external_id`."""
    if not values:
        return {}
    columns = _c.created_at, DECIDED_AT, FINAL_DECISION == "approve", _c.supersedes
    query: Any = sa.select(_c.id, _c.external_id, *columns).select_from(_WITH_REVIEWS)
    query = query.where(among(connection, _c[name], values), _NOT_TRIAL, _c.input.is_not(None))
    return {
        key: PredictionFacts(key, named_identity(own) if own else prediction_identity(key), *rest)
        for key, own, *rest in connection.execute(query)
    }


def of_version_and_period(filters: PredictionFilters) -> list[sa.ColumnElement[bool]]:
    of_version = [_c.model_version == filters.version] if filters.version else []
    return of_version + _within(filters.since, filters.until)


def delete_made_by(connection: Connection, key_id: str) -> list[str]:
    """Only for the demo's synthetic decisions. Returns the ids of their applications."""
    own = sa.select(_c.id).where(_c.key_id == key_id)
    connection.execute(reviews.delete().where(reviews.c.prediction_id.in_(own)))
    notices.erase(connection, connection.scalars(own).all())
    gone = predictions.delete().where(_c.key_id == key_id).returning(_c.external_id)
    return list(filter(None, connection.scalars(gone)))


def erase(connection: Connection, ids: Sequence[str]) -> int:
    """Returns the number of reviews that were deleted with the predictions."""
    emptied = dict.fromkeys(
        ("external_id", "subject_id", "queued", "notice_due", "input", "answer")
    )
    connection.execute(predictions.update().where(among(connection, _c.id, ids)).values(emptied))
    gone = reviews.delete().where(among(connection, reviews.c.prediction_id, ids))
    return connection.execute(gone).rowcount
