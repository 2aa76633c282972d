"""The console: pages rendered on the server, with no script."""

from contextlib import suppress

import flask
import jinja2
from flask import g, request

from service.console import (
    data,
    decisions,
    loans,
    overview,
    policy,
    repayment,
    reviews,
    sign_in,
    uploads,
    versions,
    what_if,
)
from service.console.advice import advised
from service.console.pages import error_page, secured, signed_in
from service.domain.errors import Unavailable
from service.reports import wording
from service.reports.standalone import STYLES, TEMPLATES

_SECTIONS = (
    sign_in,
    overview,
    what_if,
    data,
    uploads,
    versions,
    policy,
    decisions,
    reviews,
    repayment,
    loans,
)


def install(app: flask.Flask) -> None:
    console = flask.Blueprint("console", __name__, static_folder="static")
    for module in _SECTIONS:
        console.register_blueprint(module.pages)
    console.add_url_rule(
        "/static/report.css", "style", lambda: flask.send_file(str(STYLES / "report.css"))
    )
    console.register_error_handler(Exception, error_page)
    console.after_request(secured)
    app.register_blueprint(console)
    app.jinja_loader = jinja2.ChoiceLoader([jinja2.PackageLoader(__name__), TEMPLATES])
    app.jinja_env.trim_blocks = True
    for show in (
        wording.money,
        wording.date_and_time,
        wording.percent,
        wording.period,
        wording.rate,
        wording.decimal,
        wording.value,
    ):
        app.add_template_filter(show)
    app.add_template_filter(advised, "advised")


def page_for_a_lost_browser(error: Exception) -> flask.Response | None:
    """None unless a browser asked for an address that is neither a page nor the API's."""
    is_browser = "text/html" in request.accept_mimetypes.values()
    if request.url_rule or not is_browser or request.path.startswith(("/v1/", "/v2/")):
        return None
    with suppress(Unavailable):
        g.caller = signed_in()
    return secured(flask.make_response(error_page(error)))
