"""A route states who may call it, what it takes and what it gives.

That one statement guards the view, checks its query and writes its part of the OpenAPI document.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl
from wsgiref.types import WSGIEnvironment

import flask
import marshmallow

from service.api.call import Call, Reply, json_reply
from service.domain.checks import Json, Shape, invalid, load
from service.domain.errors import Malformed, Unauthorized
from service.domain.roles import Caller
from service.workflows.access.keys import authenticate
from service.workflows.installation import Installation

# Besides the permissions that roles grant.
NO_KEY, ANY_KEY = "no_key", "any_key"

View = Callable[..., Reply | Json]
Body = type[marshmallow.Schema] | Json

_ANONYMOUS = Caller("", "", "")
_MOST_PARAMETERS = 1_100


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    permission: str
    view: View
    query: type[Shape] = Shape
    body: Body | None = None
    # By media type, for a body that is not just JSON.
    content: Json = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    replies: dict[int, Json | None] = field(default_factory=dict)
    # Served ahead of Flask, whose work for each request costs more than a decision does.
    direct: bool = False

    def answer(self, installation: Installation, environ: WSGIEnvironment, **path: Any) -> Reply:
        caller, query = _ANONYMOUS, {}
        if self.permission != NO_KEY:
            caller = _caller(installation, environ)
            if self.permission != ANY_KEY:
                caller.require(self.permission)
            parse = _cached_query if self.direct else _query
            query = parse(self.query, environ.get("QUERY_STRING", ""))
        result = self.view(Call(installation, environ, caller, query), **path)
        return result if isinstance(result, Reply) else json_reply(result)


class Routes(flask.Blueprint):
    def __init__(self, name: str) -> None:
        super().__init__(name, __name__)
        self.declared: list[Route] = []

    def on(self, method: str, path: str, permission: str, **details: Any) -> Callable[[View], View]:
        def declare(view: View) -> View:
            route = Route(method, path, permission, view, **details)

            def through_flask(**values: Any) -> flask.Response:
                installation = flask.current_app.extensions["installation"]
                return response(route.answer(installation, flask.request.environ, **values))

            self.declared.append(route)
            endpoint = f"{view.__name__}_{len(self.declared)}"
            self.add_url_rule(path, endpoint, through_flask, methods=[method])
            return view

        return declare


def response(reply: Reply) -> flask.Response:
    return flask.Response(reply.content, reply.status, reply.headers, content_type=reply.media_type)


def _caller(installation: Installation, environ: WSGIEnvironment) -> Caller:
    scheme, _, secret = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer" or not secret:
        raise Unauthorized("no_key", "Send an API key in the header Authorization: Bearer KEY.")
    caller = authenticate(installation, secret.strip())
    environ["creditline.key_id"] = caller.key_id
    return caller


def parameters(shape: type[Shape], pairs: list[tuple[str, str]]) -> Json:
    """Named texts, as the values that `shape` declares. A misspelt name is refused."""
    schema, given = shape(), Json()
    for name, text in pairs:
        kind = schema.fields.get(name)
        if isinstance(kind, marshmallow.fields.List):
            given.setdefault(name, []).append(text)
        elif name in given:
            raise invalid({name: ["Is given twice."]})
        elif isinstance(kind, marshmallow.fields.Boolean):
            given[name] = {"true": True, "1": True, "false": False, "0": False}.get(
                text.lower(), text
            )
        elif isinstance(kind, marshmallow.fields.Integer) and text.isdecimal() and len(text) < 19:
            given[name] = int(text)
        else:
            given[name] = text
    return load(schema, given)


def query_pairs(text: str) -> list[tuple[str, str]]:
    try:
        return parse_qsl(text, keep_blank_values=True, max_num_fields=_MOST_PARAMETERS)
    except ValueError:
        raise Malformed("bad_query", "The query has too many parameters.") from None


def _query(shape: type[Shape], text: str) -> Json:
    return parameters(shape, query_pairs(text))


_cached_query = lru_cache(256)(_query)
