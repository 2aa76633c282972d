"""Signing in with an API key, and signing out."""

import re

import flask
from flask import g, request

from service.console import cookies
from service.console.pages import (
    PageResponse,
    blueprint,
    held_form,
    installation,
    redirect,
    refusals,
    refuse_foreign_form,
    render,
    signed_in,
)
from service.workflows.access import sessions


def _next_address() -> str:
    """Allows only this site's addresses. Browsers read // and /\\ as the start of another site."""
    address = request.args.get("next", "")
    is_here = re.fullmatch(r"/(?![/\\])[^\x00-\x1f\x7f]*", address)
    return address if is_here else flask.url_for("console.overview")


@blueprint.get("/sign-in")
def sign_in_form() -> PageResponse:
    cookies.identify_browser()
    return render("sign_in.html", address=_next_address())


@blueprint.post("/sign-in")
def sign_in() -> PageResponse:
    held = held_form()
    with refusals() as form:
        refuse_foreign_form()
        earlier = cookies.read(cookies.SESSION)
        cookies.give(cookies.SESSION, sessions.sign_in(installation(), form.text("key"), earlier))
        if not held:
            return flask.redirect(_next_address(), 303)
        g.caller = signed_in()
        return render("resume.html", held=held, address=_next_address())
    return render("sign_in.html", held=held, address=_next_address())


@blueprint.post("/sign-out")
def sign_out() -> PageResponse:
    refuse_foreign_form()
    sessions.sign_out(installation(), cookies.read(cookies.SESSION))
    reply = flask.make_response(redirect("sign_in_form"))
    # The browser has cached the responses to forms, which may show an applicant.
    reply.headers["Clear-Site-Data"] = '"cache"'
    return reply
