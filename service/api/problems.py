"""Every failure as an RFC 9457 problem document."""

from http import HTTPStatus

import orjson
from werkzeug.exceptions import MethodNotAllowed

from service.api.call import Reply
from service.failures import as_problem

MEDIA_TYPE = "application/problem+json"
_HEADERS = {401: (("WWW-Authenticate", "Bearer"),), 503: (("Retry-After", "2"),)}


def problem_reply(error: Exception, request_id: str, path: str) -> Reply:
    problem = as_problem(error, request_id)
    status = problem.status
    body = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": problem.code,
        "detail": problem.detail,
        "errors": problem.errors,
    }
    if path.startswith("/v2"):
        # Where the inference protocol's clients look.
        body["error"] = problem.detail
    headers = _HEADERS.get(status, ())
    if isinstance(error, MethodNotAllowed):
        headers = (("Allow", ", ".join(error.valid_methods or ())),)
    return Reply(orjson.dumps(body), status, MEDIA_TYPE, headers)
