"""Answers the prediction requests that are waiting in one round: one matrix, one commit.

This is only for speed. Flask's work for a request costs more than a decision does, and so does a
commit. Whatever is not taken here goes to Flask, which gives the same replies by the same code.
"""

import asyncio
import io
import time
from bisect import bisect
from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import dataclass
from itertools import product
from operator import attrgetter
from typing import Any

from service.api import inference_protocol, predictions
from service.api.call import Call, as_reply
from service.api.prediction_calls import PredictionCall
from service.api.problems import problem_reply
from service.api.request_log import RequestLog
from service.domain import limits
from service.domain.decisioning.prediction import Prediction
from service.domain.errors import Problem, Unavailable
from service.server.asgi import AsgiApp, AsgiMessage, Receive, Send, send_reply
from service.store import timeouts
from service.workflows.installation import Installation
from service.workflows.scoring.predict import predict_many

_READERS: dict[str, Callable[[Call], PredictionCall[Any]]] = {
    "/v1/predictions": predictions.read_one,
    "/v1/predictions/batch": predictions.read_batch,
    "/v2/models/creditline/infer": inference_protocol.read_tensors,
}
_ROUTES = {
    route.path: route
    for route in (*predictions.routes.declared, *inference_protocol.routes.declared)
    if route.method == "POST" and route.path in _READERS
}
# Larger bodies go to Flask. Those over the small size are taken one to a round, in a queue of their
# own, so that no small request waits long for its neighbours.
_MOST_BYTES, _SMALL_BYTES = limits.MEGABYTE, 8192
_MOST_SMALL_REQUESTS = 64
_STANDSTILL_SECONDS = 0.005
# A request with less time left than this is refused, and not begun only to be given up on.
_LEAST_SECONDS = 2
# By this long after its deadline, a round is stuck where it cannot notice, as in a hung disk.
_STUCK_SECONDS = 0.5

_Result = tuple[PredictionCall[Any], list[Prediction]] | Exception


@dataclass(slots=True)
class _Waiter:
    call: Call
    arrived: float
    turn: asyncio.Future[_Result]
    # The seconds for which rounds ahead of it were computing. Only their waits are held against it.
    excused: float = 0

    @property
    def deadline(self) -> float:
        return self.arrived + self.excused + timeouts.DECISION_SECONDS


def _run_round(
    installation: Installation, calls: Sequence[Call], deadline: float
) -> tuple[list[_Result], float]:
    """Also returns how long it waited for the database."""
    with timeouts.timeout_budget(seconds := deadline - time.monotonic()) as budget:
        try:
            results = _answers(installation, calls)
        except Exception as error:
            results = [error] * len(calls)
    return results, seconds - budget.seconds_left


def _too_late() -> Unavailable:
    return Unavailable("database_unavailable", "No decision could be made in time. Try again.")


def _answers(installation: Installation, calls: Sequence[Call]) -> list[_Result]:
    read: list[PredictionCall[Any] | Exception] = []
    for call in calls:
        try:
            _ROUTES[call.log.route].admit(call)
            read.append(_READERS[call.log.route](call))
        except Unavailable:
            # The others would each wait for the database just as long, one after another.
            raise
        except Exception as error:
            read.append(error)
    requests = [item.request for item in read if isinstance(item, PredictionCall)]
    outcomes = iter(predict_many(installation, requests))
    results: list[_Result] = []
    for item in read:
        if isinstance(item, Exception):
            results.append(item)
        else:
            outcome = next(outcomes)
            results.append(outcome if isinstance(outcome, Exception) else (item, outcome))
    return results


class _Queue:
    """Those who arrive during one round make up the next."""

    def __init__(self, installation: Installation, round_size: int) -> None:
        self._installation, self._round_size = installation, round_size
        self._waiting: list[_Waiter] = []
        self._running: asyncio.Task[None] | None = None
        # A round can wait for the database, so it stays off the loop that serves everyone.
        self._thread = futures.ThreadPoolExecutor(1)

    async def answer(self, call: Call) -> object:
        turn: asyncio.Future[_Result] = asyncio.Future()
        self._waiting.append(_Waiter(call, time.monotonic(), turn))
        self._running = self._running or asyncio.create_task(self._run_rounds())
        if isinstance(result := await turn, Exception):
            raise result
        prediction_call, found = result
        return prediction_call.reply(found)

    async def _run_rounds(self) -> None:
        while self._waiting:
            # A request that has arrived needs a few turns of the loop to get here.
            for _ in range(3):
                await asyncio.sleep(0)
            latest = time.monotonic() + _LEAST_SECONDS
            late = bisect(self._waiting, latest, key=attrgetter("deadline"))
            taken = self._waiting[: late or self._round_size]
            del self._waiting[: len(taken)]
            results = [_too_late()] * late if late else await self._results(taken)
            for waiter, result in zip(taken, results, strict=True):
                if not waiter.turn.cancelled():
                    waiter.turn.set_result(result)
        self._running = None

    async def _results(self, taken: list[_Waiter]) -> Sequence[_Result]:
        calls, deadline, begun = [x.call for x in taken], taken[0].deadline, time.monotonic()
        work = self._thread.submit(_run_round, self._installation, calls, deadline)
        # Two busy threads waste their time passing Python's lock to and fro, so the loop blocks
        # here for a moment. If the round takes longer, the loop serves others meanwhile.
        if futures.wait([work], _STANDSTILL_SECONDS).done:
            return work.result()[0]
        # A large batch may simply be computing.
        limit = deadline + _STUCK_SECONDS - begun if self._round_size > 1 else None
        try:
            results, waited = await asyncio.wait_for(asyncio.wrap_future(work), limit)
        except TimeoutError:
            return [_too_late()] * len(taken)
        ended = time.monotonic()
        for waiter in self._waiting:
            waiter.excused += max(ended - max(begun, waiter.arrived) - waited, 0)
        return results


class MicroBatcher:
    def __init__(self, installation: Installation, flask_app: AsgiApp) -> None:
        self._installation, self._flask_app = installation, flask_app
        # What-ifs have their own queues, so that none waits for a commit.
        self._queues = {
            (record, is_small): _Queue(installation, _MOST_SMALL_REQUESTS if is_small else 1)
            for record, is_small in product((False, True), repeat=2)
        }

    def _queue_for(self, scope: AsgiMessage, headers: dict[str, str], query: str) -> _Queue | None:
        size, has_repeats = (
            int(headers.get("content-length", 0)),
            len(headers) < len(scope["headers"]),
        )
        # The size of a compressed body says little of the work in it.
        if not 0 < size <= _MOST_BYTES or has_repeats or "content-encoding" in headers:
            return None
        try:
            asked = _ROUTES[scope["path"]].read_query(query)
        except Problem:
            return None
        # An explanation can take as long as hundreds of decisions.
        if asked.get("explain"):
            return None
        return self._queues[asked.get("record", True), size <= _SMALL_BYTES]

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
        try:
            reply = as_reply(await queue.answer(call))
        except Exception as error:
            reply = problem_reply(error, log.id, path)
        return await send_reply(send, reply, log)
