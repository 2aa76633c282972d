"""Check applicants, decide, and record: the one path behind every door."""

import hashlib
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import orjson

from service.domain import clock, limits
from service.domain.checks import Json
from service.domain.deciding.explanation import explain
from service.domain.errors import Conflict, Erased, Invalid, Problem, TooLarge
from service.domain.ids import new_ids
from service.domain.roles import Caller
from service.store import idempotency, predictions
from service.store.idempotency import Retry
from service.workflows.installation import Installation
from service.workflows.ledger import Entry

# NumPy gives up Python's lock at every step, so batches side by side only slow each other down.
_BATCH_TURN = threading.Lock()
_FEW = 32


class Ask(NamedTuple):
    version: int | None = None
    explain: bool = False
    record: bool = True
    idempotency_key: str | None = None
    # Whether errors are keyed by field alone, and not by row first.
    single: bool = False


def predict(
    installation: Installation,
    caller: Caller,
    applicants: Sequence[Any],
    ask: Ask,
    held: list[Entry] | None = None,
) -> list[Json]:
    """With `held`, the entry to record goes there, and the caller commits it before answering."""
    caller.require("score")
    if not ask.record:
        caller.require("what_if", "A what-if")
    if len(applicants) > limits.BATCH_ROWS:
        raise TooLarge("too_large", f"A batch holds at most {limits.BATCH_ROWS:,} applicants.")
    retry = _retry(caller, applicants, ask)
    try:
        number, answers = _decide(installation, caller, applicants, ask)
    except Problem:
        # The version that answered the first time may have accepted what today's refuses.
        if retry and (first := _first_answers(installation, retry)) is not None:
            return first
        raise
    ids, moment = new_ids(len(answers)) if ask.record else ([None] * len(answers), clock.now())
    rows = []
    for identity, applicant, answer in zip(ids, applicants, answers, strict=True):
        external_id = applicant.get("external_id")
        if identity:
            rows.append(
                (
                    identity,
                    moment,
                    number,
                    caller.key_id,
                    external_id,
                    applicant.get("subject_id"),
                    answer["decision"],
                    answer["decision"] == "refer" or None,
                    orjson.dumps(applicant).decode(),
                    orjson.dumps(answer).decode(),
                )
            )
        answer["id"] = identity
        answer["external_id"] = external_id
        answer["model_version"] = number
        answer["created_at"] = moment
        answer["recorded"] = ask.record
    if ask.record and held is not None:
        held.append(Entry(rows, retry))
    elif ask.record:
        while not installation.ledger.record(Entry(rows, retry)):
            if retry and (first := _first_answers(installation, retry)) is not None:
                return first
    return answers


def as_answered(row: Json) -> Json:
    """A stored prediction, as its caller received it."""
    if row["answer"] is None:
        raise Erased("erased", "This prediction's applicant has been erased.")
    heading = {name: row[name] for name in ("id", "external_id", "model_version", "created_at")}
    return {**row["answer"], **heading, "recorded": True}


def _decide(
    installation: Installation, caller: Caller, applicants: Sequence[Any], ask: Ask
) -> tuple[int, list[Json]]:
    live = installation.cache
    number = live.number(ask.version)
    decider = live.decider(number)
    if ask.version and not live.was_live(number):
        caller.require("what_if", "Pinning a version that was never live")
    reader = live.reader(number)
    with _BATCH_TURN if len(applicants) > _FEW else nullcontext():
        values = reader.read(applicants, ask.single)
        answers = decider.decide(values)
    if ask.explain:
        explain(decider, values, answers)
    return number, answers


def _retry(caller: Caller, applicants: Sequence[Any], ask: Ask) -> Retry | None:
    if ask.idempotency_key is None or not ask.record:
        return None
    try:
        request = orjson.dumps([applicants, tuple(ask)], option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        raise Invalid(
            "invalid_values", "An applicant is a flat object, not a nested one."
        ) from None
    # Clients use an application's id as the key, and that must not outlast an erasure.
    key = hashlib.sha256(ask.idempotency_key.encode()).hexdigest()
    return Retry(caller.key_id, key, hashlib.sha256(request).hexdigest())


def _first_answers(installation: Installation, retry: Retry) -> list[Json] | None:
    with installation.database.read() as connection:
        if not (first := idempotency.first_use(connection, retry)):
            return None
        request_hash, ids = first
        if request_hash != retry.request_hash:
            raise Conflict(
                "idempotency_conflict", "This Idempotency-Key was used for a different request."
            )
        return [as_answered(row) for row in predictions.read_many(connection, ids)]
