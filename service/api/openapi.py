"""The OpenAPI 3.1 document, written from the routes and their types, and its page."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from http import HTTPStatus
from importlib.resources import files
from types import NoneType
from typing import Any, get_type_hints

import flask
import msgspec

from service import __version__
from service.api import problems, uploads
from service.api.call import BYTES, JSON, json_reply
from service.api.routes import ANY_KEY, NO_KEY, Route, Routes, response
from service.domain.access import roles_with
from service.domain.structs import Json
from service.domain.validation import ValidationSchema

_PARAMETER = re.compile(r"<(?:(\w+)[^:>]*:)?(\w+)>")
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Creditline API</title>
<link rel="icon" href="data:,"><link rel="stylesheet" href="docs/assets/swagger-ui.css">
<div id="docs"></div>
<script src="docs/assets/swagger-ui-bundle.js"></script><script src="docs/start.js"></script>
"""
_START = 'SwaggerUIBundle({url: "openapi.json", dom_id: "#docs", validatorUrl: null});'
_COMPONENT = "#/components/schemas/{name}"
_WITH_THE_LENDERS_FIELDS = ("Applicant", "NewRecord", "Record")
_FILE: Json = {"type": "string", "format": "binary"}
_FORM: Json = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}


def _content(stated: object, schema_of: Callable[[object], object]) -> Json:
    alternatives = stated if isinstance(stated, tuple) else (stated,)
    schemas = [schema_of(kind) for kind in alternatives if not isinstance(kind, str)]
    content: Json = {JSON: {"anyOf": schemas} if schemas[1:] else schemas[0]} if schemas else {}
    for media_type in (kind for kind in alternatives if isinstance(kind, str)):
        content[media_type] = _FILE if media_type == BYTES else {"type": "string"}
    return {media_type: {"schema": schema} for media_type, schema in content.items()}


def _operation(route: Route, tag: str, schema_of: Callable[[object], object]) -> Json:
    parameters: list[Json] = [
        {"in": "path", "name": name, "required": True, "schema": schema_of(int if kind else str)}
        for kind, name in _PARAMETER.findall(route.path)
    ]
    parameters += [
        {"in": "header", "name": name, "description": text, "schema": schema_of(str)}
        for name, text in route.headers.items()
    ]
    parameters.append({"in": "query", "schema": route.query})
    returned = get_type_hints(route.view, include_extras=True)["return"]
    replies = route.replies or ({204: None} if returned is NoneType else {200: returned})
    responses: Json = {
        str(status): {"description": HTTPStatus(status).phrase}
        | ({"content": _content(kind, schema_of)} if kind else {})
        for status, kind in replies.items()
    }
    if route.path.startswith("/v2"):
        refusal = _content(problems.InferenceError, schema_of)
    else:
        refusal = {problems.MEDIA_TYPE: {"schema": schema_of(problems.ProblemDocument)}}
    responses["4XX"] = {"description": "Refused, with the cause", "content": refusal}
    responses["503"] = {"description": "The database is unavailable or busy", "content": refusal}
    operation: Json = {
        "operationId": route.view.__name__ + "_of_version" * ("/versions/" in route.path),
        "summary": route.view.__doc__,
        "tags": [tag.replace("_", " ")],
        "parameters": parameters,
        "responses": responses,
    }
    if route.permission != NO_KEY:
        roles = "any" if route.permission == ANY_KEY else ", ".join(roles_with(route.permission))
        operation |= {"security": [{"key": []}], "description": f"Roles: {roles}."}
    if route.takes_file:
        content = {media_type: {"schema": _FILE} for media_type in uploads.FILE_TYPES}
        content |= {uploads.FORM: {"schema": _FORM}}
        operation["requestBody"] = {"required": True, "content": content}
    elif route.body:
        content = _content(route.body, schema_of)
        operation["requestBody"] = {"required": not route.body_is_optional, "content": content}
    return operation


def document(groups: Sequence[Routes]) -> Json:
    # Loaded here, because most processes never serve the document.
    from apispec import APISpec
    from apispec.ext.marshmallow import MarshmallowPlugin

    spec = APISpec("Creditline", __version__, "3.1.0", [MarshmallowPlugin()])
    spec.components.security_scheme("key", {"type": "http", "scheme": "bearer"})
    components: Json = {}

    def schema_of(kind: object) -> object:
        """apispec reads validation schemas itself, and msgspec describes the other types."""
        if isinstance(kind, type) and issubclass(kind, ValidationSchema):
            return kind
        [schema], found = msgspec.json.schema_components([kind], ref_template=_COMPONENT)
        components.update(found)
        return schema

    for group in groups:
        for route in group.declared:
            operations = {route.method.lower(): _operation(route, group.name, schema_of)}
            spec.path(_PARAMETER.sub(r"{\2}", route.path), operations=operations)
    written = spec.to_dict()
    # Some generators drop the keys that a schema does not name, unless it says that it has more.
    for name in _WITH_THE_LENDERS_FIELDS:
        components[name]["additionalProperties"] = True
    written["components"]["schemas"] |= _for_generators(components)
    return written


def _for_generators(part: Any) -> Any:
    """msgspec closes a tuple with `items: false`, which client generators refuse."""
    if isinstance(part, dict):
        kept = (name for name in part if name != "items" or part[name] is not False)
        return {name: _for_generators(part[name]) for name in kept}
    return list(map(_for_generators, part)) if isinstance(part, list) else part


def documentation(groups: Sequence[Routes]) -> flask.Blueprint:
    assets = str(files("flask_swagger_ui") / "dist")
    pages = flask.Blueprint("docs", __name__, assets, "/docs/assets")
    built = cache(lambda: json_reply(document(groups)))
    pages.add_url_rule("/openapi.json", "document", lambda: response(built()))
    pages.add_url_rule("/docs", "page", lambda: _PAGE)
    script = (_START, {"Content-Type": "text/javascript"})
    pages.add_url_rule("/docs/start.js", "start", lambda: script)
    return pages
