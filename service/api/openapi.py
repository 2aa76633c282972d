"""The OpenAPI 3.1 document, written from the routes, and a page that shows it."""

import re
from collections.abc import Sequence
from functools import cache
from http import HTTPStatus
from importlib.resources import files

import flask

from service import __version__
from service.api import problems, replies
from service.api.call import JSON, json_reply
from service.api.routes import ANY_KEY, NO_KEY, Route, Routes, response
from service.domain.checks import Json
from service.domain.roles import roles_with

_PARAMETER = re.compile(r"<(?:(\w+)[^:>]*:)?(\w+)>")
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Creditline API</title>
<link rel="icon" href="data:,"><link rel="stylesheet" href="docs/assets/swagger-ui.css">
<div id="docs"></div>
<script src="docs/assets/swagger-ui-bundle.js"></script><script src="docs/start.js"></script>
"""
_START = 'SwaggerUIBundle({url: "openapi.json", dom_id: "#docs", validatorUrl: null});'


def _operation(route: Route, tag: str) -> Json:
    parameters: list[Json] = [
        {
            "in": "path",
            "name": name,
            "required": True,
            "schema": replies.described(int if kind else str),
        }
        for kind, name in _PARAMETER.findall(route.path)
    ]
    parameters += [
        {"in": "header", "name": name, "description": text, "schema": {"type": "string"}}
        for name, text in route.headers.items()
    ]
    parameters.append({"in": "query", "schema": route.query})
    responses: Json = {
        str(status): {"description": HTTPStatus(status).phrase}
        | ({"content": {JSON: {"schema": schema}}} if schema else {})
        for status, schema in route.replies.items()
    }
    if "format" in route.query().fields:
        responses["200"]["content"] |= {"text/csv": {}, "text/plain": {}}
    refusal = {problems.MEDIA_TYPE: {"schema": "Problem"}}
    responses["4XX"] = {"description": "Refused, with the cause", "content": refusal}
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
    if content := route.content or (route.body and {JSON: route.body}):
        operation["requestBody"] = {"content": {k: {"schema": v} for k, v in content.items()}}
    return operation


def document(groups: Sequence[Routes]) -> Json:
    # Loaded here, because most processes never serve the document.
    from apispec import APISpec
    from apispec.ext.marshmallow import MarshmallowPlugin

    spec = APISpec("Creditline", __version__, "3.1.0", [MarshmallowPlugin()])
    spec.components.security_scheme("key", {"type": "http", "scheme": "bearer"})
    spec.components.schema("Problem", replies.PROBLEM)
    for group in groups:
        for route in group.declared:
            operations = {route.method.lower(): _operation(route, group.name)}
            spec.path(_PARAMETER.sub(r"{\2}", route.path), operations=operations)
    return spec.to_dict()


def documentation(groups: Sequence[Routes]) -> flask.Blueprint:
    assets = str(files("flask_swagger_ui") / "dist")
    pages = flask.Blueprint("docs", __name__, assets, "/docs/assets")
    built = cache(lambda: json_reply(document(groups)))
    pages.add_url_rule("/openapi.json", "document", lambda: response(built()))
    pages.add_url_rule("/docs", "page", lambda: _PAGE)
    script = (_START, {"Content-Type": "text/javascript"})
    pages.add_url_rule("/docs/start.js", "start", lambda: script)
    return pages
