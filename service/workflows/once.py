"""A change that is made once, however often it is sent under its Idempotency-Key."""

import hashlib
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec
import orjson

from service.domain.access import Caller
from service.domain.errors import Conflict, Invalid
from service.store import idempotency, state
from service.store.database import Connection
from service.store.idempotency import Retry

Receipt = TypeVar("Receipt")


def retry_of(caller: Caller, key: str, asked: object) -> Retry:
    try:
        text = orjson.dumps(asked, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        raise Invalid(
            "invalid_values", "This is nested too deeply. An applicant is a flat object."
        ) from None
    # Clients use an application's id as the key, and that must not outlast an erasure.
    key_hash = hashlib.sha256(key.encode()).hexdigest()
    return Retry(caller.key_id, key_hash, hashlib.sha256(text).hexdigest())


def earlier(
    connection: Connection, retry: Retry | None, kind: type[Receipt], now: float
) -> Receipt | None:
    """The receipt of the first request under this key, if there was one."""
    if not (retry and (first := idempotency.first_use(connection, retry, now))):
        return None
    request_hash, receipt = first
    if request_hash != retry.request_hash:
        raise Conflict(
            "idempotency_conflict", "This Idempotency-Key was used for a different request."
        )
    return msgspec.convert(receipt, kind)


def once(
    connection: Connection, retry: Retry | None, kind: type[Receipt], change: Callable[[], Receipt]
) -> Receipt:
    """Takes the lock on the state, and makes the change unless it was made before.

    What `change` returns is kept for a day, so it must hold no applicant's values.
    """
    state.lock(connection)
    now = time.time()
    if (receipt := earlier(connection, retry, kind, now)) is None:
        receipt = change()
        if retry:
            idempotency.claim(connection, retry, receipt, now)
    return receipt
