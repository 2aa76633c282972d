"""The console: pages rendered on the server, with no script."""

import flask
import jinja2

from service.console import data, decisions, overview, policy, repayment, sign_in, trial, versions
from service.console.pages import error_page
from service.reports import wording
from service.reports.standalone import STYLES, TEMPLATES

_POLICY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)


def install(app: flask.Flask) -> None:
    console = flask.Blueprint("console", __name__, static_folder="static")
    for module in (sign_in, overview, trial, data, versions, policy, decisions, repayment):
        console.register_blueprint(module.pages)
    console.add_url_rule(
        "/static/report.css", "style", lambda: flask.send_file(str(STYLES / "report.css"))
    )
    console.register_error_handler(Exception, error_page)

    @console.after_request
    def secure(reply: flask.Response) -> flask.Response:
        reply.headers["Content-Security-Policy"] = _POLICY
        reply.headers["Referrer-Policy"] = "same-origin"
        reply.headers.setdefault("Cache-Control", "no-store")
        return reply

    app.register_blueprint(console)
    app.jinja_loader = jinja2.ChoiceLoader([jinja2.PackageLoader(__name__), TEMPLATES])
    app.jinja_env.trim_blocks = True
    for show in (
        wording.money,
        wording.moment,
        wording.percent,
        wording.rate,
        wording.decimal,
        wording.value,
    ):
        app.add_template_filter(show)
