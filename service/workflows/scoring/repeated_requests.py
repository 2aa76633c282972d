"""Recognises a request for predictions that comes again under its Idempotency-Key."""

from service.domain.decisioning.prediction import Prediction
from service.domain.errors import Conflict, Problem
from service.domain.structs import copy_as
from service.store import predictions
from service.store.database import Connection
from service.store.idempotency_keys import IdempotencyKey
from service.workflows import idempotency
from service.workflows.scoring.decisions import erased
from service.workflows.scoring.request import PredictionRequest


class StoredPredictions(list[Prediction]):
    """The predictions of an earlier request, which a repeat of that request gets again."""


def idempotency_key_of(request: PredictionRequest) -> IdempotencyKey | None:
    if (key := request.idempotency_header) is None or not request.record:
        return None
    # Append a new option only when the request sets it, so that stored hashes still match.
    options = [request.version, request.explain, request.record, key, request.single]
    return idempotency.idempotency_key_of(request.caller, key, [list(request.applicants), options])


def first_use(
    connection: Connection, idempotency_key: IdempotencyKey, now: float
) -> StoredPredictions | Problem | None:
    """Returns the predictions under this key, or why they cannot be given. None if it is new."""
    try:
        ids = idempotency.stored_result(connection, idempotency_key, list[str], now)
    except Conflict as conflict:
        return conflict
    if ids is None:
        return None
    found = predictions.read_many(connection, ids)
    if None in found:
        return erased()
    return StoredPredictions(copy_as(prediction, Prediction) for prediction in found if prediction)
