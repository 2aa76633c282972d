"""What every request passes first: its id, its log line, its timing, and the direct routes."""

import random
import re
import time
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from service.api import metrics
from service.api.problems import problem_reply
from service.api.routes import Route
from service.logs import log
from service.workflows.installation import Installation

_REQUEST_ID = re.compile(r"[\w.:-]{1,100}", re.ASCII)
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
_STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}


class Front:
    def __init__(
        self, flask_app: WSGIApplication, installation: Installation, routes: Iterable[Route]
    ) -> None:
        self._flask, self._installation = flask_app, installation
        self._direct = {(route.method, route.path): route for route in routes if route.direct}

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        started, method = time.perf_counter(), environ["REQUEST_METHOD"]
        request_id = environ.get("HTTP_X_REQUEST_ID")
        if not (request_id and _REQUEST_ID.fullmatch(request_id)):
            request_id = f"{random.getrandbits(64):016x}"
        environ["creditline.request_id"] = request_id

        def start(status: str, headers: list[tuple[str, str]], *failure: Any) -> Any:
            # The route's pattern stands in for the path and query, which can hold a lender's ids.
            route, seconds = environ.get("creditline.route", ""), time.perf_counter() - started
            known = method if method in _METHODS else "other"
            metrics.latency(known, route, status[:3]).observe(seconds)
            log.info(
                "request",
                request_id=request_id,
                method=known,
                route=route,
                status=int(status[:3]),
                ms=round(seconds * 1000, 2),
                key_id=environ.get("creditline.key_id"),
            )
            return start_response(status, [*headers, ("X-Request-ID", request_id)], *failure)

        if not (route := self._direct.get((method, environ["PATH_INFO"]))):
            return self._flask(environ, start)
        environ["creditline.route"] = route.path
        try:
            reply = route.answer(self._installation, environ)
        except Exception as error:
            reply = problem_reply(error, environ)
        assert isinstance(reply.content, bytes)
        length = ("Content-Length", str(len(reply.content)))
        start(
            _STATUS_LINES[reply.status],
            [("Content-Type", reply.media_type), length, *reply.headers],
        )
        return [reply.content]
