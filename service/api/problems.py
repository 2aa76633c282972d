"""Every failure as an RFC 9457 problem document."""

from http import HTTPStatus

from msgspec import UNSET, Struct, UnsetType, json
from werkzeug.exceptions import MethodNotAllowed

from service.api.call import Reply
from service.domain.checks import Json
from service.failures import as_problem

MEDIA_TYPE = "application/problem+json"
_HEADERS = {401: (("WWW-Authenticate", "Bearer"),), 503: (("Retry-After", "2"),)}


class ProblemDocument(Struct, frozen=True):
    type: str
    title: str
    status: int
    code: str
    detail: str
    # Keyed by field, row or column.
    errors: Json
    # Under /v2, the detail again, where the inference protocol's clients look.
    error: str | UnsetType = UNSET


def problem_reply(error: Exception, request_id: str, path: str) -> Reply:
    problem = as_problem(error, request_id)
    status, detail = problem.status, problem.detail
    body = ProblemDocument(
        "about:blank",
        HTTPStatus(status).phrase,
        status,
        problem.code,
        detail,
        problem.errors,
        detail if path.startswith("/v2") else UNSET,
    )
    headers = _HEADERS.get(status, ())
    if isinstance(error, MethodNotAllowed):
        headers = (("Allow", ", ".join(error.valid_methods or ())),)
    return Reply(json.encode(body), status, MEDIA_TYPE, headers)
