"""Validates applicants, decides and records. Every route, page and command that decides uses it."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any

from msgspec import json

from service.domain import clock, limits
from service.domain.decisioning.decision import Reason
from service.domain.decisioning.prediction import Prediction
from service.domain.errors import Conflict, Problem, TooLarge, Unavailable
from service.domain.ids import new_ids
from service.domain.schema.matrix import gathered
from service.domain.validation import normal_id
from service.store import applications, idempotency_keys, predictions
from service.store.database import Connection, Database
from service.store.idempotency_keys import IdempotencyKey
from service.workflows.cache import Cache
from service.workflows.installation import Installation
from service.workflows.scoring.decisions import with_horizon
from service.workflows.scoring.request import (
    PredictionRequest,
    StoredPredictions,
    first_use,
    idempotency_key_of,
)
from service.workflows.scoring.routing import Decided, Routing
from service.workflows.scoring.submissions import Submissions

PredictionResult = list[Prediction] | Exception

# NumPy releases the GIL at every step, so concurrent large batches only slow each other down.
_ONE_BATCH_AT_A_TIME = threading.Lock()
_LARGE_BATCH_ROWS = 32


@dataclass(slots=True)
class _Task:
    """A request on its way through `predict_many`."""

    request: PredictionRequest
    result: PredictionResult
    idempotency_key: IdempotencyKey | None = None
    is_trial: bool = False
    subjects: Sequence[str | None] = ()
    has_ids: bool = False
    test_id: int | None = None
    rows_to_store: list[predictions.PredictionRow] | None = None


def predict(installation: Installation, request: PredictionRequest) -> list[Prediction]:
    [result] = predict_many(installation, [request])
    if isinstance(result, Exception):
        raise result
    return result


def predict_many(
    installation: Installation, requests: Sequence[PredictionRequest]
) -> list[PredictionResult]:
    """Returns, for each of several independent requests, its predictions or its own error.

    The requests to one version are decided as one matrix, and all are recorded in one commit.
    If the database cannot even be read, this raises, so that the requests do not each wait for it.
    """
    tasks = [_Task(request, []) for request in requests]
    by_routing: dict[Routing, list[_Task]] = defaultdict(list)
    for task in tasks:
        try:
            _check_allowed(task.request)
            task.idempotency_key = idempotency_key_of(task.request)
            task.is_trial = _is_trial(installation.cache, task.request)
            by_routing[_routing(installation.cache, task.request)].append(task)
        except Unavailable:
            raise
        except Problem as problem:
            task.result = problem
    for routing, group in by_routing.items():
        _decide(installation.cache, routing, group)
    for task in tasks:
        # The version that decided the first time may have accepted what the live version refuses.
        if task.idempotency_key and isinstance(task.result, Problem):
            with installation.database.read() as connection:
                earlier = first_use(connection, task.idempotency_key, time.time())
            task.result = task.result if earlier is None else earlier
    if recorded := [task for task in tasks if task.rows_to_store is not None]:
        try:
            _record(installation.database, recorded)
        except Exception as error:
            for task in (x for x in recorded if x.rows_to_store is not None):
                task.result = error
    for task in tasks:
        if isinstance(task.result, StoredPredictions):
            task.result[:] = [with_horizon(x, installation.cache.decider) for x in task.result]
    return [task.result for task in tasks]


def _check_allowed(request: PredictionRequest) -> None:
    request.caller.require("score")
    if not request.record:
        request.caller.require("what_if", "A what-if")
    if len(request.applicants) > limits.BATCH_ROWS:
        raise TooLarge("too_large", f"A batch holds at most {limits.BATCH_ROWS:,} applicants.")


def _is_trial(cache: Cache, request: PredictionRequest) -> bool:
    """A retired version makes no real decision. A caller who may ask what-ifs gets a trial."""
    if request.is_trial is not None:
        return request.is_trial
    if not (request.record and request.version and cache.is_retired(request.version)):
        return False
    if request.caller.may("what_if"):
        return True
    if not cache.was_live(request.version):
        request.caller.require("what_if", "Pinning a version that was never live")
    raise Conflict(
        "version_retired",
        f"Version {request.version} is retired: it was rolled back, or its policy is not the live "
        "one. Pin no version, or ask an admin to allow this one.",
    )


def _routing(cache: Cache, request: PredictionRequest) -> Routing:
    if test := request.challenger_test:
        return Routing(test.champion_version, test)
    return Routing.of(cache, request.version)


def _decide(cache: Cache, routing: Routing, group: list[_Task]) -> None:
    try:
        _decide_together(cache, routing, group)
    except Unavailable:
        raise
    except Exception as error:
        if len(group) == 1:
            group[0].result, group[0].rows_to_store = error, None
        else:
            # Retry one at a time, so that only the invalid requests fail.
            for task in group:
                _decide(cache, routing, [task])


def _decide_together(cache: Cache, routing: Routing, group: list[_Task]) -> None:
    requests = [task.request for task in group]
    applicants = requests[0].applicants
    if len(group) > 1:
        applicants = [applicant for request in requests for applicant in request.applicants]
    is_large = any(len(request.applicants) > _LARGE_BATCH_ROWS for request in requests)
    with _ONE_BATCH_AT_A_TIME if is_large else nullcontext():
        single, with_reasons = requests[0].single, any(x.needs_reasons for x in requests)
        decided = routing.decide(cache, applicants, single and len(group) == 1, with_reasons)
    names = iter(external_ids := _ids(applicants, "external_id"))
    has_ids = any(external_ids)
    has_rules = is_large and any(cache.decider(x).underwriter.rules for x in routing.versions)
    for task in group:
        request, count = task.request, len(task.request.applicants)
        found = _predictions(decided, names, count, request.record, task.is_trial)
        if has_rules and count > _LARGE_BATCH_ROWS:
            _check_reasons_fit([x.reasons for x in found])
        if request.explain:
            found = routing.explained(cache, request.applicants, found)
        task.result = found
        if request.record:
            task.subjects, task.has_ids = _ids(request.applicants, "subject_id"), has_ids
            task.test_id = routing.test.id if routing.test else None
            task.rows_to_store = predictions.rows_of(
                found, request.applicants, task.subjects, request.caller.key_id, task.test_id
            )


def _ids(applicants: Sequence[Any], name: str) -> list[str | None]:
    given = gathered(applicants, [name])
    return [x and normal_id(x) for x in given] if any(given) else given


def _check_reasons_fit(reasons: list[tuple[Reason, ...]]) -> None:
    """Every rule that fires is a reason, so a small request can produce gigabytes."""
    counts = Counter(chain.from_iterable(reasons))
    size = sum(len(json.encode(reason)) * count for reason, count in counts.items())
    if size > limits.BATCH_REASONS_BYTES:
        most = limits.BATCH_REASONS_BYTES // limits.MEGABYTE
        detail = f"These applicants' reasons come to over {most} MB. Send them in smaller batches."
        raise TooLarge("too_large", detail)


def _predictions(
    decided: Decided, external_ids: Iterator[str | None], count: int, record: bool, trial: bool
) -> list[Prediction]:
    """Takes the next `count` decisions."""
    ids, created_at = new_ids(count) if record else (repeat(None), clock.now())
    columns, versions, horizons, arms = decided
    alike = map(repeat, (created_at, record, trial))
    found = map(Prediction, *columns, ids, external_ids, versions, *alike, horizons, arms)
    return list(islice(found, count))


def _record(database: Database, tasks: list[_Task]) -> None:
    """Stores all tasks in one commit. Retries after a lost race, or without a refused task."""
    while tasks := [task for task in tasks if task.rows_to_store is not None]:
        with suppress(applications.Raced, _Refused):
            with database.write() as connection:
                results = _store(connection, tasks)
            for task, result in zip(tasks, results, strict=True):
                task.result = result
            return


class _Refused(Exception):
    pass


def _store(connection: Connection, tasks: list[_Task]) -> list[PredictionResult]:
    """A task whose Idempotency-Key is taken stores nothing, and gets the first result instead."""
    now, repeated = time.time(), {}
    # Claiming in one order keeps two workers from each waiting on the other's key.
    for idempotency_key, at in sorted(
        (task.idempotency_key, at) for at, task in enumerate(tasks) if task.idempotency_key
    ):
        ids = [str(row[0]) for row in tasks[at].rows_to_store or ()]
        if not idempotency_keys.claim(connection, idempotency_key, ids, now):
            repeated[at] = idempotency_key
    fresh = {
        at: list(task.result)
        for at, task in enumerate(tasks)
        if at not in repeated and isinstance(task.result, list)
    }
    sent = (zip(repeat(tasks[at].request.caller), x, tasks[at].subjects) for at, x in fresh.items())
    if any(tasks[at].has_ids for at in fresh):
        submissions = Submissions(connection, chain.from_iterable(sent))
        submissions.store(
            [row for at, x in fresh.items() for row in _submit(submissions, tasks[at], x)]
        )
    else:
        predictions.add(connection, [x for at in fresh for x in tasks[at].rows_to_store or ()], {})
    return [
        fresh[at] if at in fresh else _first_result(connection, repeated[at], now)
        for at in range(len(tasks))
    ]


def _first_result(
    connection: Connection, idempotency_key: IdempotencyKey, now: float
) -> PredictionResult:
    earlier = first_use(connection, idempotency_key, now)
    assert earlier is not None
    return earlier


def _submit(
    submissions: Submissions, task: _Task, results: list[Prediction]
) -> list[predictions.PredictionRow]:
    """Returns the rows to store. A prediction that its application overrides is replaced."""
    request, rows = task.request, list(task.rows_to_store or ())
    for at, prediction in enumerate(results):
        if not prediction.external_id:
            continue
        subject = task.subjects[at]
        try:
            results[at] = submissions.add(
                request.caller, prediction, subject, None if request.single else at
            )
        except Conflict as conflict:
            task.result, task.rows_to_store = conflict, None
            raise _Refused from None
        if results[at] is not prediction:
            sent = [request.applicants[at]]
            [rows[at]] = predictions.rows_of(
                [results[at]], sent, [subject], request.caller.key_id, task.test_id
            )
    return rows
