"""Recognising a request for predictions that comes again under its Idempotency-Key."""

from service.domain.deciding.prediction import Prediction
from service.domain.errors import Conflict, Problem
from service.domain.structs import recast
from service.store import predictions
from service.store.database import Connection
from service.store.idempotency import Retry
from service.workflows import once
from service.workflows.scoring.decisions import erased
from service.workflows.scoring.request import PredictionRequest


class FirstAnswer(list[Prediction]):
    """Predictions that a retry is given again."""


def retry_of(request: PredictionRequest) -> Retry | None:
    if (key := request.idempotency_key) is None or not request.record:
        return None
    # Append a new option only when the request sets it, so that stored hashes still match.
    options = [request.version, request.explain, request.record, key, request.single]
    return once.retry_of(request.caller, key, [list(request.applicants), options])


def first_use(connection: Connection, retry: Retry, now: float) -> FirstAnswer | Problem | None:
    """The first answer under this key, or why it cannot be given again. None if there was none."""
    try:
        ids = once.earlier(connection, retry, list[str], now)
    except Conflict as conflict:
        return conflict
    if ids is None:
        return None
    found = predictions.read_many(connection, ids)
    if None in found:
        return erased()
    return FirstAnswer(recast(prediction, Prediction) for prediction in found if prediction)
