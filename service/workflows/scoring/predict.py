"""Check applicants, decide and record. Every route, page and command that decides comes here."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from msgspec import json

from service.domain import clock, limits
from service.domain.deciding.decision import Reason
from service.domain.deciding.explanation import explain
from service.domain.deciding.prediction import Prediction
from service.domain.errors import Problem, TooLarge, Unavailable
from service.domain.ids import new_ids
from service.domain.schema.matrix import gathered
from service.store import idempotency, predictions
from service.store.database import Database
from service.store.idempotency import Retry
from service.workflows.cache import Cache
from service.workflows.installation import Installation
from service.workflows.scoring import retries
from service.workflows.scoring.request import PredictionRequest

Outcome = list[Prediction] | Exception

# NumPy gives up Python's lock at every step, so large batches side by side only slow each other
# down. They take turns.
_ONE_BATCH_AT_A_TIME = threading.Lock()
_LARGE_BATCH_ROWS = 32


@dataclass(slots=True)
class _Task:
    """A request on its way through `predict_many`."""

    request: PredictionRequest
    outcome: Outcome
    retry: Retry | None = None
    rows_to_store: list[predictions.Row] | None = None


def predict(installation: Installation, request: PredictionRequest) -> list[Prediction]:
    [outcome] = predict_many(installation, [request])
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def predict_many(
    installation: Installation, requests: Sequence[PredictionRequest]
) -> list[Outcome]:
    """For each of some independent requests, its predictions or its own error.

    The requests to one version are decided as one matrix, and all are recorded in one commit.
    If the database cannot even be read, this raises, so that they do not each wait for it.
    """
    tasks = [_Task(request, []) for request in requests]
    by_version: dict[int, list[_Task]] = defaultdict(list)
    for task in tasks:
        try:
            _check_allowed(task.request)
            task.retry = retries.retry_of(task.request)
            by_version[_version_for(installation.cache, task.request)].append(task)
        except Unavailable:
            raise
        except Problem as problem:
            task.outcome = problem
    for number, group in by_version.items():
        _decide(installation.cache, number, group)
    for task in tasks:
        # The version that answered the first time may have accepted what today's refuses.
        if task.retry and isinstance(task.outcome, Problem):
            with installation.database.read() as connection:
                earlier = retries.first_use(connection, task.retry, time.time())
            task.outcome = task.outcome if earlier is None else earlier
    if recorded := [task for task in tasks if task.rows_to_store is not None]:
        try:
            _record(installation.database, recorded)
        except Exception as error:
            for task in recorded:
                task.outcome = error
    return [task.outcome for task in tasks]


def _check_allowed(request: PredictionRequest) -> None:
    request.caller.require("score")
    if not request.record:
        request.caller.require("what_if", "A what-if")
    if len(request.applicants) > limits.BATCH_ROWS:
        raise TooLarge("too_large", f"A batch holds at most {limits.BATCH_ROWS:,} applicants.")


def _version_for(cache: Cache, request: PredictionRequest) -> int:
    number = cache.number(request.version)
    if request.version and not cache.was_live(number):
        # An unknown version is a 404, whoever asks.
        cache.decider(number)
        request.caller.require("what_if", "Pinning a version that was never live")
    return number


def _decide(cache: Cache, number: int, group: list[_Task]) -> None:
    try:
        _decide_together(cache, number, group)
    except Unavailable:
        raise
    except Exception as error:
        if len(group) == 1:
            group[0].outcome, group[0].rows_to_store = error, None
        else:
            # Taken one at a time, only the requests at fault fail.
            for task in group:
                _decide(cache, number, [task])


def _decide_together(cache: Cache, number: int, group: list[_Task]) -> None:
    decider, reader = cache.decider(number), cache.reader(number)
    requests = [task.request for task in group]
    applicants = requests[0].applicants
    if len(group) > 1:
        applicants = [applicant for request in requests for applicant in request.applicants]
    is_large = any(len(request.applicants) > _LARGE_BATCH_ROWS for request in requests)
    with _ONE_BATCH_AT_A_TIME if is_large else nullcontext():
        values = reader.read(applicants, single=len(group) == 1 and requests[0].single)
        decisions = decider.by_column(values, any(x.needs_reasons for x in requests))
    rows, start = zip(*decisions, gathered(applicants, ["external_id"]), strict=True), 0
    for task in group:
        request, count = task.request, len(task.request.applicants)
        own = slice(start, start := start + count)
        if decider.rules and count > _LARGE_BATCH_ROWS:
            _check_reasons_fit(decisions.reasons[own])
        found = _predictions(islice(rows, count), count, number, request.record)
        task.outcome = found = explain(decider, values[own], found) if request.explain else found
        if request.record:
            task.rows_to_store = predictions.rows_of(
                found, request.applicants, request.caller.key_id
            )


def _check_reasons_fit(reasons: list[tuple[Reason, ...]]) -> None:
    """Every rule that fires is a reason, so a small request can ask for gigabytes."""
    counts = Counter(chain.from_iterable(reasons))
    size = sum(len(json.encode(reason)) * count for reason, count in counts.items())
    if size > limits.BATCH_REASONS_BYTES:
        most = limits.BATCH_REASONS_BYTES // limits.MEGABYTE
        detail = f"These applicants' reasons come to over {most} MB. Send them in smaller batches."
        raise TooLarge("too_large", detail)


def _predictions(rows: Iterable[Any], count: int, version: int, record: bool) -> list[Prediction]:
    """Each row has the members of `Decisions`, and then the application's id."""
    ids, moment = new_ids(count) if record else ([None] * count, clock.now())
    # With a star, Python would build a dict of the keywords for each row.
    return [
        Prediction(
            verdict,
            line,
            currency,
            score,
            chance,
            estimate,
            reasons,
            notes,
            risk,
            grade,
            rate,
            id=identity,
            external_id=name,
            model_version=version,
            created_at=moment,
            recorded=record,
        )
        for identity, (
            verdict,
            line,
            currency,
            score,
            chance,
            estimate,
            reasons,
            notes,
            risk,
            grade,
            rate,
            name,
        ) in zip(ids, rows, strict=True)
    ]


def _record(database: Database, tasks: list[_Task]) -> None:
    """A task whose Idempotency-Key is taken stores nothing, and gets the first answer instead."""
    now, repeated = time.time(), []
    keyed = [(task.retry, task) for task in tasks if task.retry]
    with database.write() as connection:
        # Claiming in one order keeps two workers from each waiting on the other's key.
        for retry, task in sorted(keyed, key=lambda pair: pair[0]):
            ids = [str(row[0]) for row in task.rows_to_store or ()]
            if not idempotency.claim(connection, retry, ids, now):
                task.rows_to_store = None
                repeated.append((retry, task))
        predictions.add(connection, [row for task in tasks for row in task.rows_to_store or ()])
        for retry, task in repeated:
            earlier = retries.first_use(connection, retry, now)
            assert earlier is not None
            task.outcome = earlier
