"""Refuses a request whose URL or headers are over the limits, with a 414 or 431 problem.

The API promises these errors as JSON with a code. gunicorn's own limits answer only in plain text.
"""

from service.api.problems import problem_reply
from service.api.request_log import RequestLog
from service.domain import limits
from service.domain.errors import Problem
from service.server.asgi import AsgiApp, AsgiMessage, Receive, Send, messages_of

# These are set well above the API's limits, so that the checks below come first.
GUNICORN_LIMITS = {
    "limit_request_line": 16 * limits.ADDRESS_BYTES,
    "limit_request_fields": 3 * limits.HEADERS,
    "limit_request_field_size": 3 * limits.HEADER_BYTES,
}


def _error(scope: AsgiMessage) -> Problem | None:
    if len(scope["raw_path"]) + len(scope["query_string"]) > limits.ADDRESS_BYTES:
        detail = f"A path and its query hold at most {limits.ADDRESS_BYTES:,} bytes."
        return Problem("address_too_long", detail).with_status(414)
    sizes = [len(name) + len(value) for name, value in scope["headers"]]
    if len(sizes) > limits.HEADERS or max(sizes, default=0) > limits.HEADER_BYTES:
        detail = f"Send at most {limits.HEADERS} headers, of {limits.HEADER_BYTES:,} bytes each."
        return Problem("headers_too_large", detail).with_status(431)
    return None


def with_header_limits(app: AsgiApp) -> AsgiApp:
    async def serve(scope: AsgiMessage, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not (error := _error(scope)):
            return await app(scope, receive, send)
        log = RequestLog(scope["method"], "", None)
        for message in messages_of(problem_reply(error, log.id, scope["path"]), log):
            await send(message)
        return None

    return serve
