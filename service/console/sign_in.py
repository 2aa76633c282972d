"""Signing in with an API key, and out."""

import secrets

import flask
from flask import request

from service.console.pages import (
    COOKIE,
    Page,
    check_form,
    form_token,
    go,
    installation,
    needs,
    render,
)
from service.domain import limits
from service.domain.errors import Forbidden, Unauthorized
from service.workflows.access import sessions

pages = flask.Blueprint("sign_in", __name__)


def _with_cookie(page: Page, token: str) -> Page:
    reply = flask.make_response(page)
    secure = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
    reply.set_cookie(COOKIE, token, httponly=True, samesite="Lax", secure=secure)
    return reply


@pages.get("/sign-in")
def form() -> Page:
    cookie = request.cookies.get(COOKIE) or secrets.token_urlsafe(32)
    return _with_cookie(render("sign_in.html", form_token=form_token(cookie)), cookie)


@pages.post("/sign-in")
def enter() -> Page:
    check_form(limits.MEGABYTE)
    key = request.form.get("key", "").strip()
    try:
        token = sessions.sign_in(installation(), key)
    except (Unauthorized, Forbidden) as problem:
        return render("sign_in.html", problem.status, problem=problem)
    return _with_cookie(go("overview.home"), token)


@pages.post("/sign-out")
@needs("read")
def leave() -> Page:
    sessions.sign_out(installation(), request.cookies[COOKIE])
    return go("sign_in.form")
