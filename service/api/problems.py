"""Writes every failure as an RFC 9457 problem document."""

import re
from http import HTTPStatus

from msgspec import UNSET, Struct, UnsetType, json
from werkzeug.exceptions import MethodNotAllowed

from service.api.advice import worded
from service.api.call import JSON, Reply
from service.domain.advice import Advice, with_advice
from service.domain.structs import Json, copy_as
from service.error_mapping import as_problem

MEDIA_TYPE = "application/problem+json"
_HEADERS = {401: (("WWW-Authenticate", "Bearer"),), 503: (("Retry-After", "2"),)}
_MODEL_READY = re.compile(r"/v2/models/([^/]+)(?:/versions/[^/]+)?/ready")


class ProblemDocument(Struct, frozen=True):
    type: str
    title: str
    status: int
    code: str
    detail: str
    # Keyed by field, row or column.
    errors: Json
    # What `detail` advises, as data.
    advice: tuple[Advice, ...]


class InferenceError(ProblemDocument, frozen=True):
    """Under /v2, with the keys that the inference protocol's clients look for."""

    error: str
    # These two are only in the reply to a readiness check.
    name: str | UnsetType = UNSET
    ready: bool | UnsetType = UNSET


def problem_reply(error: Exception, request_id: str, path: str) -> Reply:
    problem = as_problem(error, request_id)
    status, detail = problem.status, with_advice(worded, problem.detail, problem.advice)
    body = ProblemDocument(
        "about:blank",
        HTTPStatus(status).phrase,
        status,
        problem.code,
        detail,
        problem.errors,
        problem.advice,
    )
    headers = _HEADERS.get(status, ())
    if isinstance(error, MethodNotAllowed):
        headers = (("Allow", ", ".join(error.valid_methods or ())),)
    if not path.startswith("/v2"):
        return Reply(json.encode(body), status, MEDIA_TYPE, headers)
    model = _MODEL_READY.fullmatch(path)
    readiness: Json = {"name": model[1]} if model else {}
    readiness |= {"ready": False} if path.endswith("/ready") else {}
    stated = copy_as(body, InferenceError, error=detail, **readiness)
    return Reply(json.encode(stated), status, JSON, headers)
