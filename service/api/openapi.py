"""The OpenAPI 3.1 document, written from the routes and their types, and its page."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from http import HTTPStatus
from importlib.resources import files
from typing import get_type_hints

import flask
import msgspec

from service import __version__
from service.api import problems, uploads
from service.api.call import JSON, json_reply
from service.api.routes import ANY_KEY, NO_KEY, Route, Routes, response
from service.domain.access import roles_with
from service.domain.checks import Json, Shape

_PARAMETER = re.compile(r"<(?:(\w+)[^:>]*:)?(\w+)>")
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Creditline API</title>
<link rel="icon" href="data:,"><link rel="stylesheet" href="docs/assets/swagger-ui.css">
<div id="docs"></div>
<script src="docs/assets/swagger-ui-bundle.js"></script><script src="docs/start.js"></script>
"""
_START = 'SwaggerUIBundle({url: "openapi.json", dom_id: "#docs", validatorUrl: null});'
_COMPONENT = "#/components/schemas/{name}"
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}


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
    replies = route.replies or {200: get_type_hints(route.view, include_extras=True)["return"]}
    responses: Json = {
        str(status): {"description": HTTPStatus(status).phrase}
        | ({"content": {JSON: {"schema": schema_of(kind)}}} if kind else {})
        for status, kind in replies.items()
    }
    if "format" in route.query().fields:
        responses["200"]["content"] |= {"text/csv": {}, "text/plain": {}}
    if "rejects" in route.query().fields:
        responses["200"]["content"] |= {"text/csv": {}}
    refusal = {problems.MEDIA_TYPE: {"schema": schema_of(problems.ProblemDocument)}}
    responses["4XX"] = {"description": "Refused, with the cause", "content": refusal}
    responses["414"] = {"description": "The address is too long", "content": {"text/plain": {}}}
    responses["503"] = {"description": "The database is away", "content": refusal}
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
        operation["requestBody"] = {"content": content | {uploads.FORM: {"schema": _FORM}}}
    elif route.body:
        operation["requestBody"] = {"content": {JSON: {"schema": schema_of(route.body)}}}
    return operation


def document(groups: Sequence[Routes]) -> Json:
    # Loaded here, because most processes never serve the document.
    from apispec import APISpec
    from apispec.ext.marshmallow import MarshmallowPlugin

    spec = APISpec("Creditline", __version__, "3.1.0", [MarshmallowPlugin()])
    spec.components.security_scheme("key", {"type": "http", "scheme": "bearer"})
    components: Json = {}

    def schema_of(kind: object) -> object:
        """apispec reads marshmallow's shapes itself, and msgspec describes the types."""
        if isinstance(kind, type) and issubclass(kind, Shape):
            return kind
        if isinstance(kind, tuple):
            return {"anyOf": list(map(schema_of, kind))}
        [schema], found = msgspec.json.schema_components([kind], ref_template=_COMPONENT)
        components.update(found)
        return schema

    for group in groups:
        for route in group.declared:
            operations = {route.method.lower(): _operation(route, group.name, schema_of)}
            spec.path(_PARAMETER.sub(r"{\2}", route.path), operations=operations)
    written = spec.to_dict()
    written["components"]["schemas"] |= components
    return written


def documentation(groups: Sequence[Routes]) -> flask.Blueprint:
    assets = str(files("flask_swagger_ui") / "dist")
    pages = flask.Blueprint("docs", __name__, assets, "/docs/assets")
    built = cache(lambda: json_reply(document(groups)))
    pages.add_url_rule("/openapi.json", "document", lambda: response(built()))
    pages.add_url_rule("/docs", "page", lambda: _PAGE)
    script = (_START, {"Content-Type": "text/javascript"})
    pages.add_url_rule("/docs/start.js", "start", lambda: script)
    return pages
