"""Signing in with an API key, and out."""

import re

import flask
from flask import g, request

from service.console import cookies
from service.console.pages import (
    PageResponse,
    go,
    held_form,
    installation,
    refusals,
    refuse_foreign_form,
    render,
    signed_in,
)
from service.workflows.access import sessions

pages = flask.Blueprint("sign_in", __name__)


def _wanted() -> str:
    """The page that was asked for. Browsers take // and /\\ for the start of another site."""
    address = request.args.get("next", "")
    is_here = re.fullmatch(r"/(?![/\\])[^\x00-\x1f\x7f]*", address)
    return address if is_here else flask.url_for("console.overview.home")


@pages.get("/sign-in")
def form() -> PageResponse:
    cookies.name_browser()
    return render("sign_in.html", address=_wanted())


@pages.post("/sign-in")
def enter() -> PageResponse:
    held = held_form()
    with refusals() as entered:
        refuse_foreign_form()
        earlier = cookies.read(cookies.SESSION)
        cookies.give(
            cookies.SESSION, sessions.sign_in(installation(), entered.text("key"), earlier)
        )
        if not held:
            return flask.redirect(_wanted(), 303)
        g.caller = signed_in()
        return render("resume.html", held=held, address=_wanted())
    return render("sign_in.html", held=held, address=_wanted())


@pages.post("/sign-out")
def leave() -> PageResponse:
    refuse_foreign_form()
    sessions.sign_out(installation(), cookies.read(cookies.SESSION))
    reply = flask.make_response(go("sign_in.form"))
    # The browser has kept the answers to forms, which may show an applicant.
    reply.headers["Clear-Site-Data"] = '"cache"'
    return reply
