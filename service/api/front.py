"""What every request passes first: its id, its log line, its timing, and the direct routes."""

import random
import re
import time
from collections.abc import Iterable, Sequence
from http import HTTPStatus
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from service.api import metrics
from service.api.call import Reply
from service.api.problems import problem_reply
from service.api.routes import Route
from service.logs import log
from service.workflows.installation import Installation
from service.workflows.ledger import Entry

Headers = list[tuple[str, str]]
Answer = tuple[str, Headers, bytes]

_REQUEST_ID = re.compile(r"[\w.:-]{1,100}", re.ASCII)
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
_STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}


def _begin(environ: WSGIEnvironment) -> None:
    request_id = environ.get("HTTP_X_REQUEST_ID")
    if not (request_id and _REQUEST_ID.fullmatch(request_id)):
        request_id = f"{random.getrandbits(64):016x}"
    environ["creditline.request_id"] = request_id
    environ["creditline.started"] = time.perf_counter()


def _end(environ: WSGIEnvironment, status: int) -> tuple[str, str]:
    """Counts and logs the request, and returns the header that names it."""
    seconds = time.perf_counter() - environ["creditline.started"]
    method = environ["REQUEST_METHOD"] if environ["REQUEST_METHOD"] in _METHODS else "other"
    # The route's pattern stands in for the path and query, which can hold a lender's ids.
    route, request_id = environ.get("creditline.route", ""), environ["creditline.request_id"]
    metrics.latency(method, route, status).observe(seconds)
    if status == 200:
        metrics.count_decisions(environ.get("creditline.answers", ()))
    log.info(
        "request",
        request_id=request_id,
        method=method,
        route=route,
        status=status,
        ms=int(seconds * 100_000) / 100,
        key_id=environ.get("creditline.key_id"),
    )
    return "X-Request-ID", request_id


def _answer(environ: WSGIEnvironment, reply: Reply) -> Answer:
    content, status, media_type, headers = reply
    assert isinstance(content, bytes)
    described = [("Content-Type", media_type), ("Content-Length", str(len(content)))]
    return _STATUS_LINES[status], [*described, *headers, _end(environ, status)], content


class Front:
    def __init__(
        self, flask_app: WSGIApplication, installation: Installation, routes: Iterable[Route]
    ) -> None:
        self._flask, self._installation = flask_app, installation
        self._direct = {route.path: route for route in routes if route.direct}

    def is_direct(self, environ: WSGIEnvironment) -> bool:
        return environ["REQUEST_METHOD"] == "POST" and environ["PATH_INFO"] in self._direct

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        _begin(environ)
        if self.is_direct(environ):
            status, headers, content = _answer(environ, self._reply(environ))
            start_response(status, headers)
            return [content]

        def start(status: str, headers: Headers, *failure: Any) -> Any:
            return start_response(status, [*headers, _end(environ, int(status[:3]))], *failure)

        return self._flask(environ, start)

    def _reply(self, environ: WSGIEnvironment) -> Reply:
        environ["creditline.route"] = path = environ["PATH_INFO"]
        try:
            return self._direct[path].answer(self._installation, environ)
        except Exception as error:
            return problem_reply(error, environ)

    def answer_together(self, requests: Sequence[WSGIEnvironment]) -> list[Answer]:
        """Direct requests whose bodies are in memory. One commit comes before all the answers."""
        drafts: list[tuple[Reply, list[Entry]]] = []
        for environ in requests:
            _begin(environ)
            held = environ["creditline.held"] = list[Entry]()
            drafts.append((self._reply(environ), held))
        self._installation.ledger.commit([entry for _, held in drafts for entry in held])
        answers = []
        for environ, (reply, held) in zip(requests, drafts, strict=True):
            outcome = held[0].outcome if held else True
            if isinstance(outcome, Exception):
                reply = problem_reply(outcome, environ)
            elif not outcome:
                # It is a retry. Taken alone, it finds its first answer.
                del environ["creditline.held"]
                environ["wsgi.input"].seek(0)
                reply = self._reply(environ)
            answers.append(_answer(environ, reply))
        return answers
