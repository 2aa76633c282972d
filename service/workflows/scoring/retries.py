"""Recognising a request that comes again under its Idempotency-Key."""

import hashlib

import orjson

from service.domain.deciding.prediction import Prediction
from service.domain.errors import Conflict, Invalid, Problem
from service.domain.structs import recast
from service.store import idempotency, predictions
from service.store.database import Connection
from service.store.idempotency import Retry
from service.workflows.scoring.decisions import erased
from service.workflows.scoring.request import PredictionRequest


def retry_of(request: PredictionRequest) -> Retry | None:
    if (key := request.idempotency_key) is None or not request.record:
        return None
    # Append a new option only when the request sets it, so that stored hashes still match.
    options = [request.version, request.explain, request.record, key, request.single]
    try:
        asked = orjson.dumps([request.applicants, options], option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        raise Invalid(
            "invalid_values", "An applicant is a flat object, not a nested one."
        ) from None
    # Clients use an application's id as the key, and that must not outlast an erasure.
    key_hash = hashlib.sha256(key.encode()).hexdigest()
    return Retry(request.caller.key_id, key_hash, hashlib.sha256(asked).hexdigest())


def first_use(
    connection: Connection, retry: Retry, now: float
) -> list[Prediction] | Problem | None:
    """The first answer under this key, or why it cannot be given again. None if there was none."""
    if not (first := idempotency.first_use(connection, retry, now)):
        return None
    request_hash, ids = first
    if request_hash != retry.request_hash:
        return Conflict(
            "idempotency_conflict", "This Idempotency-Key was used for a different request."
        )
    found = predictions.read_many(connection, ids)
    if None in found:
        return erased()
    return [recast(prediction, Prediction) for prediction in found if prediction]
