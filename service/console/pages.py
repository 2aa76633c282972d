"""What all pages share: who may see them, forms that other sites cannot send, and errors."""

import hashlib
import hmac
from collections.abc import Callable
from functools import wraps
from typing import Any

import flask
from flask import g, request
from flask.typing import ResponseReturnValue

from service.domain import limits
from service.domain.checks import Json
from service.domain.errors import Forbidden
from service.failures import as_problem
from service.workflows.access import sessions
from service.workflows.installation import Installation

COOKIE = "creditline_session"

Page = ResponseReturnValue
View = Callable[..., Page]


def installation() -> Installation:
    found: Installation = flask.current_app.extensions["installation"]
    return found


def form_token(cookie: str) -> str:
    """Another site can make a browser send the cookie, but cannot read it to work this out."""
    return hashlib.sha256(f"form:{cookie}".encode(errors="replace")).hexdigest()


def check_form(most_bytes: int) -> None:
    request.max_content_length = most_bytes
    request.max_form_memory_size = 4 * limits.MEGABYTE
    cookie, token = request.cookies.get(COOKIE), request.form.get("form_token", "")
    is_own = request.headers.get("Sec-Fetch-Site", "same-origin") in ("same-origin", "none")
    if not (cookie and is_own and hmac.compare_digest(token.encode(), form_token(cookie).encode())):
        raise Forbidden("foreign_form", "This form is stale, or came from another site. Reload it.")


def needs(permission: str, most_bytes: int = 4 * limits.MEGABYTE) -> Callable[[View], View]:
    def guard(view: View) -> View:
        @wraps(view)
        def guarded(**values: Any) -> Page:
            cookie = request.cookies.get(COOKIE)
            g.caller = sessions.signed_in(installation(), cookie) if cookie else None
            if not g.caller:
                return go("sign_in.form")
            g.caller.require(permission)
            if request.method == "POST":
                check_form(most_bytes)
            return view(**values)

        return guarded

    return guard


def go(endpoint: str, **values: Any) -> Page:
    return flask.redirect(flask.url_for(f"console.{endpoint}", **values), 303)


def render(template: str, status: int = 200, **context: Any) -> Page:
    shared = {"viewer": g.get("caller"), "form_token": form_token(request.cookies.get(COOKIE, ""))}
    return flask.render_template(template, **shared | context), status


def error_page(error: Exception) -> Page:
    problem = as_problem(error, g.request_log.id)
    return render("error.html", problem.status, problem=problem)


def filled(*names: str) -> Json:
    """These parameters of the request, as far as they are not blank."""
    return {name: text for name in names if (text := request.values.get(name, "").strip())}


def numbers(*names: str) -> Json:
    return {name: number(text) for name, text in filled(*names).items()}


def expected_live() -> int | None:
    """The version that was live when the form was shown."""
    return request.form.get("expect_live", type=int)


def number(text: str) -> float | str:
    """Text that is no number stays text, for the workflow to refuse in its own words."""
    try:
        return int(text) if text.isdecimal() and len(text) < 16 else float(text)
    except ValueError:
        return text
