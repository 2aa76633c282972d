"""Micro-batching: decides all the waiting prediction requests together, with one commit.

This is only for speed. Flask's work for a request costs more than a decision does, and so does a
commit. Other requests go to Flask, which gives the same replies by the same code.
"""

import asyncio
import io
import time
from bisect import bisect
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from operator import attrgetter
from typing import Any

from service.api import inference_protocol, predictions
from service.api.call import Call, Reply, as_reply
from service.api.prediction_calls import PredictionCall
from service.api.problems import problem_reply
from service.api.request_log import RequestLog
from service.domain import limits
from service.domain.decisioning.prediction import Prediction
from service.domain.errors import Problem, Unavailable
from service.server.asgi import AsgiApp, AsgiMessage, Receive, Send, messages_of
from service.store import timeouts
from service.workflows.installation import Installation
from service.workflows.scoring.predict import predict_many

_ONE_APPLICANT = "/v1/predictions"
_READERS: dict[str, Callable[[Call], PredictionCall[Any]]] = {
    _ONE_APPLICANT: predictions.read_one,
    "/v1/predictions/batch": predictions.read_batch,
    "/v2/models/creditline/infer": inference_protocol.read_tensors,
}
_ROUTES = {
    route.path: route
    for route in (*predictions.routes.declared, *inference_protocol.routes.declared)
    if route.method == "POST" and route.path in _READERS
}
# Larger bodies go to Flask. A body over the small size is decided alone, in a separate queue, so
# that it does not delay small requests.
_MAX_BYTES, _SMALL_BYTES = limits.MEGABYTE, 8192
_MAX_BATCH_SIZE = 64
_BLOCKING_SECONDS = 0.005
# A request with less time left than this is refused, because it would probably time out.
_MIN_SECONDS_LEFT = 2
# A batch this far past its deadline is stuck in a call that has no timeout, as on a hung disk.
_STUCK_SECONDS = 0.5

_Result = tuple[PredictionCall[Any], list[Prediction]] | Exception


@dataclass(slots=True)
class _Waiter:
    call: Call
    arrived: float
    future: asyncio.Future[Sequence[AsgiMessage]]
    # The time that earlier batches spent computing, which does not count towards the deadline.
    computing_seconds: float = 0

    @property
    def deadline(self) -> float:
        return self.arrived + self.computing_seconds + timeouts.DECISION_SECONDS


def _run_batch(
    installation: Installation, calls: Sequence[Call], deadline: float
) -> tuple[list[_Result], float]:
    """Returns a result for each call, and the seconds spent waiting for the database."""
    with timeouts.timeout_budget(seconds := deadline - time.monotonic()) as budget:
        try:
            results = _decide(installation, calls)
        except Exception as error:
            results = [error] * len(calls)
    return results, seconds - budget.seconds_left


def _timed_out() -> Unavailable:
    return Unavailable("database_unavailable", "No decision could be made in time. Try again.")


def _decide(installation: Installation, calls: Sequence[Call]) -> list[_Result]:
    results: dict[int, _Result] = {}
    valid: dict[int, PredictionCall[Any]] = {}
    for index, call in enumerate(calls):
        try:
            _ROUTES[call.log.route].admit(call)
            valid[index] = _READERS[call.log.route](call)
        except Unavailable:
            # The other calls would each wait for the database just as long, one after another.
            raise
        except Exception as error:
            results[index] = error
    predicted = predict_many(installation, [item.request for item in valid.values()])
    for (index, item), result in zip(valid.items(), predicted, strict=True):
        results[index] = result if isinstance(result, Exception) else (item, result)
    return [results[index] for index in range(len(calls))]


def _reply(result: _Result, log: RequestLog) -> Reply:
    try:
        if isinstance(result, Exception):
            raise result
        prediction_call, predicted = result
        return as_reply(prediction_call.reply(predicted))
    except Exception as error:
        return problem_reply(error, log.id, log.route)


class _Queue:
    """The requests that arrive while one batch runs make up the next batch."""

    def __init__(self, installation: Installation, batch_size: int, records: bool) -> None:
        self._installation, self._batch_size, self._records = installation, batch_size, records
        self._waiting: list[_Waiter] = []
        self._running: asyncio.Task[None] | None = None
        # A batch can wait for the database, so it must not run on the event loop.
        self._thread = futures.ThreadPoolExecutor(1)

    def submit(self, call: Call) -> asyncio.Future[Sequence[AsgiMessage]]:
        self._waiting.append(waiter := _Waiter(call, time.monotonic(), asyncio.Future()))
        self._running = self._running or asyncio.create_task(self._run_batches())
        return waiter.future

    async def _run_batches(self) -> None:
        while self._waiting:
            # A request that has arrived needs a few iterations of the event loop to get here.
            for _ in range(3):
                await asyncio.sleep(0)
            latest = time.monotonic() + _MIN_SECONDS_LEFT
            late = bisect(self._waiting, latest, key=attrgetter("deadline"))
            batch = self._waiting[: late or self._batch_size]
            del self._waiting[: len(batch)]
            results = [_timed_out()] * late if late else await self._results(batch)
            # Building all the replies before any is sent keeps the code in the processor's cache.
            for waiter, result in zip(batch, results, strict=True):
                if not waiter.future.cancelled():
                    log = waiter.call.log
                    waiter.future.set_result(messages_of(_reply(result, log), log))
        self._running = None

    async def _results(self, batch: list[_Waiter]) -> Sequence[_Result]:
        calls, deadline, started = [x.call for x in batch], batch[0].deadline, time.monotonic()
        if not self._records and all(call.log.route == _ONE_APPLICANT for call in calls):
            # These seldom need the database, and a thread costs more than they do. With no time
            # for waiting, they fail at once if they do need the database.
            results, _ = _run_batch(self._installation, calls, deadline=0)
            if not any(isinstance(result, Unavailable) for result in results):
                return results
            for call in calls:
                call.body.seek(0)
        work = self._thread.submit(_run_batch, self._installation, calls, deadline)
        # Two busy threads waste time competing for the GIL, so the event loop blocks here briefly.
        # If the batch takes longer, the loop serves other requests meanwhile.
        with suppress(TimeoutError):
            return work.result(_BLOCKING_SECONDS)[0]
        # A large request gets no limit, because it may simply be computing.
        limit = deadline + _STUCK_SECONDS - started if self._batch_size > 1 else None
        try:
            results, waited = await asyncio.wait_for(asyncio.wrap_future(work), limit)
        except TimeoutError:
            return [_timed_out()] * len(batch)
        ended = time.monotonic()
        for waiter in self._waiting:
            waiter.computing_seconds += max(ended - max(started, waiter.arrived) - waited, 0)
        return results


class MicroBatcher:
    def __init__(self, installation: Installation, flask_app: AsgiApp) -> None:
        self._installation, self._flask_app = installation, flask_app
        # What-ifs have their own queues, so that none waits for a commit.
        self._queues = {
            (record, is_small): _Queue(installation, _MAX_BATCH_SIZE if is_small else 1, record)
            for record, is_small in product((False, True), repeat=2)
        }

    def _queue_for(self, scope: AsgiMessage, headers: dict[str, str], query: str) -> _Queue | None:
        size = int(headers.get("content-length", 0))
        has_repeats = len(headers) < len(scope["headers"])
        # The size of a compressed body says little of the work in it.
        if not 0 < size <= _MAX_BYTES or has_repeats or "content-encoding" in headers:
            return None
        try:
            options = _ROUTES[scope["path"]].read_query(query)
        except Problem:
            return None
        # An explanation can take as long as hundreds of decisions.
        if options.get("explain"):
            return None
        return self._queues[options.get("record", True), size <= _SMALL_BYTES]

    async def __call__(self, scope: AsgiMessage, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or (path := scope["path"]) not in _ROUTES:
            return await self._flask_app(scope, receive, send)
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        query = scope["query_string"].decode(errors="replace")
        if not (queue := self._queue_for(scope, headers, query)):
            return await self._flask_app(scope, receive, send)
        log, body = RequestLog("POST", path, headers.get("x-request-id")), b""
        # If the client breaks off, the route finds the body short and refuses it.
        while (message := await receive()).get("more_body"):
            body += message["body"]
        call = Call(
            self._installation, log, headers, query, io.BytesIO(body + message.get("body", b""))
        )
        for message in await queue.submit(call):
            await send(message)
        return None
