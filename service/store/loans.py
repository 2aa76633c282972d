"""Outcomes together with their applications, for training and for the back-test."""

from collections.abc import Iterator
from typing import Any

import msgspec
import orjson
import sqlalchemy as sa

from service.domain.book.arrays import Page
from service.domain.book.records import SYNTHETIC_PREFIX, named_identity
from service.domain.deciding.prediction import PredictionFilters
from service.domain.oversight.backtest import DecidedLoan, Forecast
from service.store import answers
from service.store.database import Connection
from service.store.predictions import of_version_and_period
from service.store.staging import OUTCOMES, RECORDS
from service.store.tables import applicants, outcomes, predictions, reviews

_o, _a, _p = outcomes.c, applicants.c, predictions.c
_IS_ITS_RECORD = (_a.identity == _o.identity) & RECORDS.visible
_IS_ITS_PREDICTION = _p.id == _o.prediction_id
# With no date, a loan was sound when that was reported. The day of such a default is unknown.
_KNOWN_ON = sa.func.coalesce(
    _o.as_of, sa.case((~_o.defaulted, sa.func.substr(_o.stored_at, 1, 10)))
)
_OUTCOME = (_o.id, _o.defaulted, _KNOWN_ON)
_ANSWER = sa.type_coerce(_p.answer, sa.Text)
_TOLD = sa.func.coalesce(reviews.c.decision, _p.decision)


def _forecast(answer: str) -> Forecast:
    return msgspec.convert(answers.members_of(orjson.loads(answer)), Forecast)


def _paged(connection: Connection, query: Any) -> Iterator[Page]:
    visible = query.where(OUTCOMES.visible).execution_options(yield_per=500)
    yield from connection.execute(visible).partitions()


def pages(connection: Connection) -> Iterator[Page]:
    """Every loan, in the rows that `read_loans` takes."""
    of_records = sa.select(
        *(_a.id, _a.identity, _a.external_id, _a.subject_id),
        *(sa.func.coalesce(_a.decided_at, _p.created_at), _a.approved, _a.credit_line, _a.fields),
        *(*_OUTCOME, _ANSWER),
    ).select_from(
        outcomes.join(applicants, _IS_ITS_RECORD).outerjoin(predictions, _IS_ITS_PREDICTION)
    )
    of_predictions = sa.select(
        *(sa.literal(0), _o.identity, _p.external_id, _p.subject_id, _p.created_at),
        *(sa.case((_TOLD != "refer", _TOLD == "approve")), reviews.c.credit_line),
        *(sa.type_coerce(_p.input, sa.Text), *_OUTCOME, _ANSWER),
    ).select_from(outcomes.join(predictions, _IS_ITS_PREDICTION).outerjoin(reviews))
    for query in (of_records, of_predictions.where(~sa.exists().where(_IS_ITS_RECORD))):
        for page in _paged(connection, query):
            yield list(map(_with_granted_line, page))


def _with_granted_line(row: Any) -> list[Any]:
    """Where no officer named a line, the one that the model proposed was granted."""
    cells, answer = list(row[:-1]), row[-1]
    if answer and cells[6] is None:
        cells[6] = _forecast(answer).credit_line
    return cells


def decided(
    connection: Connection, filters: PredictionFilters, with_synthetic: bool
) -> Iterator[DecidedLoan]:
    """The recorded predictions of a period and a version that have outcomes."""
    query = sa.select(_p.model_version, _p.created_at, _o.defaulted, _KNOWN_ON, _ANSWER, _TOLD)
    query = query.select_from(outcomes.join(predictions, _IS_ITS_PREDICTION).outerjoin(reviews))
    if not with_synthetic:
        query = query.where(~OUTCOMES.starting_with(named_identity(SYNTHETIC_PREFIX)))
    for page in _paged(connection, query.where(*of_version_and_period(filters))):
        for version, created_at, defaulted, known_on, answer, told in page:
            yield DecidedLoan(
                version,
                created_at[:10],
                defaulted,
                known_on,
                _forecast(answer),
                told == "approve",
            )
