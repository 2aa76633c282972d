"""Where the API, the console and one installation are wired together."""

import flask

from service import console
from service.api import (
    applicants,
    configuration,
    inference_protocol,
    models,
    operations,
    oversight,
    predictions,
)
from service.api.front import Front
from service.api.openapi import documentation
from service.api.problems import problem_reply
from service.api.routes import response
from service.workflows.installation import Installation

API = [
    module.routes
    for module in (
        predictions,
        applicants,
        configuration,
        models,
        oversight,
        inference_protocol,
        operations,
    )
]


def create_app(installation: Installation) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.extensions["installation"] = installation
    app.url_map.merge_slashes = False
    for blueprint in (*API, documentation(API)):
        app.register_blueprint(blueprint)
    console.install(app)

    @app.errorhandler(Exception)
    def as_problem_document(error: Exception) -> flask.Response:
        return response(problem_reply(error, flask.request.environ))

    @app.after_request
    def name_route(reply: flask.Response) -> flask.Response:
        flask.request.environ["creditline.route"] = str(flask.request.url_rule or "")
        reply.headers["X-Content-Type-Options"] = "nosniff"
        return reply

    routes = [route for group in API for route in group.declared]
    app.wsgi_app = Front(app.wsgi_app, installation, routes)  # type: ignore[method-assign]
    return app
