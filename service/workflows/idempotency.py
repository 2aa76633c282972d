"""A change that is made once, however often it is sent under its Idempotency-Key."""

import hashlib
import time
from typing import Any, TypeVar

import msgspec
import orjson

from service.domain.access import Caller
from service.domain.errors import Conflict, Invalid
from service.domain.jobs import TrainingJob
from service.store import audit, idempotency_keys
from service.store.database import Connection
from service.store.idempotency_keys import IdempotencyKey

Receipt = TypeVar("Receipt")

_SECOND_CLICK_SECONDS = 10


class FormIdempotencyKey(IdempotencyKey):
    """A person's form. Only a second click gets the first one's receipt.

    A program that retries asks what became of its request. A person who goes back and sends a form
    again expects it to hold now, and an old receipt would pass for that.
    """


class _FormReceipt(msgspec.Struct):
    receipt: Any
    at: float
    last_audit_id: int


def idempotency_key_of(caller: Caller, key: str, asked: object) -> IdempotencyKey:
    try:
        text = orjson.dumps(asked, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        raise Invalid(
            "invalid_values", "This is nested too deeply. An applicant is a flat object."
        ) from None
    # Clients use an application's id as the key, and that must not outlast an erasure.
    key_hash = hashlib.sha256(key.encode()).hexdigest()
    return IdempotencyKey(caller.key_id, key_hash, hashlib.sha256(text).hexdigest())


def stored_result(
    connection: Connection, idempotency_key: IdempotencyKey | None, kind: type[Receipt], now: float
) -> Receipt | None:
    """The receipt of the first request under this key, if there was one."""
    if not (
        idempotency_key and (first := idempotency_keys.first_use(connection, idempotency_key, now))
    ):
        return None
    request_hash, receipt = first
    if request_hash != idempotency_key.request_hash:
        raise Conflict(
            "idempotency_conflict", "This Idempotency-Key was used for a different request."
        )
    if isinstance(idempotency_key, FormIdempotencyKey):
        form = msgspec.convert(receipt, _FormReceipt)
        # A quick job makes entries of its own in the audit log, and its page tells how it ended.
        is_outdated = kind is not TrainingJob and audit.last_id(connection) != form.last_audit_id
        receipt = _of_a_second_click(form, now, is_outdated)
    return msgspec.convert(receipt, kind)


def _of_a_second_click(first: _FormReceipt, now: float, is_outdated: bool) -> Any:
    if now - first.at > _SECOND_CLICK_SECONDS or is_outdated:
        raise Conflict(
            "changed_meanwhile",
            f"This form was carried out at {time.strftime('%H:%M', time.gmtime(first.at))} UTC. "
            "Nothing was done this time, since things may have changed. "
            "See how they stand now, and send it again if you still want it.",
        )
    return first.receipt


def store_result(
    connection: Connection, key: IdempotencyKey | None, result: object, now: float
) -> None:
    if isinstance(key, FormIdempotencyKey):
        result = _FormReceipt(result, time.time(), audit.last_id(connection))
    if key:
        idempotency_keys.claim(connection, key, result, now)
