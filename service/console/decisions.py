"""The pages that search and export decisions, and the queue of referrals."""

import flask
import msgspec
from flask import g

from service.console.forms import Form
from service.console.pages import (
    PAGE_SIZE,
    PageResponse,
    current_form,
    download,
    installation,
    refusals,
    render,
    route,
)
from service.console.reviews import just_reviewed
from service.domain.decisioning.prediction import PredictionFilters
from service.domain.structs import Json
from service.domain.validation import Id, Number, load
from service.workflows.book import schema
from service.workflows.scoring import decisions

_TEXTS = ("id_begins", "external_id", "subject_id", "decision", "final_decision", "since", "until")
_NUMBERS = ("version", "min_line", "max_line")


class _SearchValidationSchema(decisions.SearchValidationSchema):
    id_begins = Id()
    min_line = Number()
    max_line = Number()


def _query(form: Form) -> Json:
    form.currency = schema.current(installation()).currency
    given = form.texts(*_TEXTS, "cursor") | form.numbers(*_NUMBERS) | form.ticks("awaiting_review")
    return form.validated(_SearchValidationSchema(), given | form.period())


@route("GET", "/decisions", "read")
def search_decisions() -> PageResponse:
    with refusals() as form:
        query = _query(form)
        wanted = msgspec.convert(query, PredictionFilters)
        page = decisions.search(installation(), wanted, PAGE_SIZE, query.get("cursor"))
        return render("decisions.html", page=page, filters=form.texts(*_TEXTS, *_NUMBERS))
    return render("decisions.html")


@route("GET", "/decisions.csv", "read")
def export_decisions() -> PageResponse:
    wanted = msgspec.convert(_query(current_form()), PredictionFilters)
    text = decisions.export(installation(), g.caller, wanted)
    return flask.Response(text, headers=download("decisions.csv"), mimetype="text/csv")


@route("GET", "/referrals", "read")
def referrals() -> PageResponse:
    opened = installation()
    cursor = load(decisions.SearchValidationSchema(), current_form().texts("cursor")).get("cursor")
    return render(
        "referrals.html",
        page=decisions.waiting(opened, PAGE_SIZE, cursor),
        waiting=decisions.queue_length(opened),
        reviewed=just_reviewed(),
    )
