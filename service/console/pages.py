"""What all pages share: routing, permissions, form submission, rendering and security headers."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from typing import Any

import flask
from flask import g, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from service.console import cookies
from service.console.forms import Form
from service.domain import limits
from service.domain.access import Caller
from service.domain.errors import Forbidden, Problem
from service.error_mapping import as_problem
from service.files.writer import MEDIA_TYPES, TableFormat
from service.workflows.access import sessions
from service.workflows.change_request import ChangeRequest
from service.workflows.idempotency import FormIdempotencyKey, idempotency_key_of
from service.workflows.installation import Installation
from service.workflows.oversight.audit import last_watched_id
from service.workflows.preconditions import Precondition, Subject, unchanged_since

PageResponse = ResponseReturnValue
PageView = Callable[..., PageResponse]

blueprint = flask.Blueprint("console", __name__, static_folder="static")

PAGE_SIZE = 50
FORM_BYTES = 4 * limits.MEGABYTE
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)


def installation() -> Installation:
    found: Installation = flask.current_app.extensions["installation"]
    return found


def signed_in() -> Caller | None:
    session = cookies.read(cookies.SESSION)
    return sessions.signed_in(installation(), session) if session else None


def refuse_foreign_form(most_bytes: int = FORM_BYTES) -> None:
    request.max_content_length, request.max_form_memory_size = most_bytes, FORM_BYTES
    if not cookies.form_is_from_this_browser():
        raise Forbidden("foreign_form", "This form is stale, or came from another site. Reload it.")


def route(
    methods: str, path: str, permission: str, most_bytes: int = FORM_BYTES
) -> Callable[[PageView], PageView]:
    """Adds a page that needs a permission. Its endpoint is `console.` and the view's name."""

    def register(view: PageView) -> PageView:
        @blueprint.route(path, methods=methods.split())
        @wraps(view)
        def guarded(**values: Any) -> PageResponse:
            if not (caller := signed_in()):
                return _to_sign_in()
            g.caller = caller
            caller.require(permission)
            if request.method == "POST":
                refuse_foreign_form(most_bytes)
                if not cookies.form_is_from_this_session():
                    return render("resume.html", 409, held=held_form(), address=own_address())
            return _up_to_date(partial(view, **values)) if caller.may("admin") else view(**values)

        return view

    return register


def _up_to_date(view: Callable[[], PageResponse]) -> PageResponse:
    # Read before the page's data, so that no change can slip between the two.
    g.last_change = last_watched_id(installation())
    page = view()
    if "form" in g and g.form.is_stale and last_watched_id(installation()) != g.last_change:
        # The colleague's change came during this request, so the page does not show it yet.
        del g.form
        return _up_to_date(view)
    return page


def own_address() -> str:
    return request.script_root + request.full_path.removesuffix("?")


def _to_sign_in() -> PageResponse:
    if request.method != "POST":
        return redirect("sign_in_form", next=own_address() if request.full_path != "/?" else None)
    if held := held_form():
        return render("sign_in.html", 401, held=held, address=own_address())
    return redirect("sign_in_form")


def held_form() -> dict[str, str]:
    """Returns the posted values, so that a page can send them again. It cannot hold a file."""
    if request.method == "POST" and request.mimetype != "multipart/form-data":
        with suppress(Forbidden, HTTPException):
            refuse_foreign_form()
            return {n: x for n, x in request.form.items() if n not in ("form_token", "key")}
    return {}


def current_form() -> Form:
    if "form" not in g:
        g.form = Form(request.form if request.method == "POST" else request.args)
    found: Form = g.form
    return found


@contextmanager
def refusals() -> Iterator[Form]:
    """Catches a problem and puts it on the form, so that the view can show its page again."""
    try:
        yield current_form()
    except Problem as problem:
        current_form().refuse(as_problem(problem, g.request_log.id))


def change_request(precondition: Precondition | None = None) -> ChangeRequest:
    """Both clicks of a double click get the same key, since each drawn form has its own id."""
    key = None
    if request.form.get("form_id"):
        sent = repr((request.full_path, sorted(request.form.items())))
        key = FormIdempotencyKey(*idempotency_key_of(g.caller, sent, None))
    return ChangeRequest(installation(), g.caller, key, precondition)


def unchanged(*subjects: Subject) -> Precondition:
    """Requires that no admin has changed a subject since this form was first shown."""
    seen = request.form.get("seen", 0, type=int)
    return unchanged_since(seen if 0 <= seen <= g.last_change else 0, *subjects)


def redirect(endpoint: str, **values: Any) -> PageResponse:
    return flask.redirect(flask.url_for(f"console.{endpoint}", **values), 303)


def table_download(name: str, write: Callable[[TableFormat], Iterable[bytes]]) -> flask.Response:
    form: TableFormat = "parquet" if request.values.get("format") == "parquet" else "csv"
    headers = download(f"{name}.{form}")
    return flask.Response(write(form), headers=headers, mimetype=MEDIA_TYPES[form])


def download(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def render(template: str, status: int | None = None, /, **context: Any) -> PageResponse:
    form = g.form if "form" in g else Form({})
    shared = {
        "viewer": g.get("caller"),
        "form": form,
        "form_token": cookies.form_token(),
        "form_id": secrets.token_urlsafe(16),
        "last_change": g.get("last_change", 0),
    }
    page = flask.render_template(template, **shared | context)
    return page, status or (form.problem.status if form.problem else 200)


@blueprint.errorhandler(Exception)
def error_page(error: Exception) -> PageResponse:
    g.form = Form({})
    g.form.problem = as_problem(error, g.request_log.id)
    held = held_form() if g.form.problem.status >= 500 else {}
    return render("error.html", held=held, address=own_address())


@blueprint.after_request
def secured(reply: flask.Response) -> flask.Response:
    reply.headers["Content-Security-Policy"] = _CONTENT_SECURITY_POLICY
    reply.headers["Referrer-Policy"] = "same-origin"
    # A browser cannot go back to the response to a form unless it may cache that response.
    caching = "private, no-cache" if request.method == "POST" else "no-store"
    reply.headers.setdefault("Cache-Control", caching)
    cookies.send(reply)
    return reply
