"""A route states who may call it, what it takes and what it gives.

That one statement guards the view, checks its query and writes its part of the OpenAPI document.
"""

import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

import flask
import marshmallow

from service.api.call import Call, Reply, as_reply
from service.domain.errors import Malformed, Unauthorized
from service.domain.structs import Json
from service.domain.validation import ValidationSchema, invalid, load
from service.store import timeouts
from service.workflows.access.keys import authenticate

# A route needs one of these two, or a permission that a role grants.
NO_KEY, ANY_KEY = "no_key", "any_key"

View = Callable[..., object]

_MOST_PARAMETERS = 1_100


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    permission: str
    view: View
    query: type[ValidationSchema] = ValidationSchema
    # The validation schema that checks a JSON body, its type, the media type of any other body,
    # or a tuple of alternatives.
    body: object = None
    body_is_optional: bool = False
    takes_file: bool = False
    headers: dict[str, str] = field(default_factory=dict)
    # By status, each stated in the same way as `body`. A route that states no replies answers 200
    # with the type that its view returns, or 204 if that is None.
    replies: dict[int, object] = field(default_factory=dict)

    @property
    def is_urgent(self) -> bool:
        """Decisions and health checks go first, and wait the least."""
        return self.permission in ("score", NO_KEY)

    def admit(self, call: Call) -> None:
        """Checks the key and the query, and stores both on the call."""
        if self.permission == NO_KEY:
            return
        scheme, _, secret = call.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret:
            raise Unauthorized("no_key", "Send an API key in the header Authorization: Bearer KEY.")
        call.caller = authenticate(call.installation, secret.strip())
        call.log.key_id = call.caller.key_id
        if self.permission != ANY_KEY:
            call.caller.require(self.permission)
        call.query = self.read_query(call.query_string)

    def read_query(self, text: str) -> Json:
        # Clients send the same few queries when they ask for decisions, and checking one
        # takes longer than a decision does. Other queries can hold ids, and are not kept.
        return (_cached_query if self.permission == "score" else _query)(self.query, text)


class Routes(flask.Blueprint):
    def __init__(self, name: str) -> None:
        super().__init__(name, __name__)
        self.declared: list[Route] = []

    def on(self, method: str, path: str, permission: str, **details: Any) -> Callable[[View], View]:
        def declare(view: View) -> View:
            route = Route(method, path, permission, view, **details)

            def guarded(**path_values: Any) -> flask.Response:
                with (
                    timeouts.timeout_budget(timeouts.DECISION_SECONDS)
                    if route.is_urgent
                    else nullcontext()
                ):
                    route.admit(call := _current_call())
                    result = view(call, **path_values)
                return response(as_reply(result))

            self.declared.append(route)
            endpoint = f"{view.__name__}_{len(self.declared)}"
            self.add_url_rule(path, endpoint, guarded, methods=[method])
            return view

        return declare


def response(reply: Reply) -> flask.Response:
    return flask.Response(reply.content, reply.status, reply.headers, content_type=reply.media_type)


def _current_call() -> Call:
    request = flask.request
    return Call(
        flask.current_app.extensions["installation"],
        flask.g.request_log,
        {name.lower(): value for name, value in request.headers},
        request.query_string.decode(errors="replace"),
        request.input_stream,
    )


def parameters(validation_schema: type[ValidationSchema], pairs: list[tuple[str, str]]) -> Json:
    """Converts texts to the types that the validation schema declares, and validates them."""
    schema, given = validation_schema(), Json()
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
        elif isinstance(kind, marshmallow.fields.Integer) and re.fullmatch(r"-?\d{1,18}", text):
            given[name] = int(text)
        elif isinstance(kind, marshmallow.fields.Float) and re.fullmatch(r"-?\d*\.?\d+", text):
            given[name] = float(text)
        else:
            given[name] = text
    return load(schema, given)


def query_pairs(text: str) -> list[tuple[str, str]]:
    try:
        return parse_qsl(text, keep_blank_values=True, max_num_fields=_MOST_PARAMETERS)
    except ValueError:
        raise Malformed("bad_query", "The query has too many parameters.") from None


def _query(validation_schema: type[ValidationSchema], text: str) -> Json:
    return parameters(validation_schema, query_pairs(text))


_cached_query = lru_cache(256)(_query)
