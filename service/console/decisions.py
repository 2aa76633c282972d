"""The record of decisions, its export, and the officers' queue."""

import flask
import msgspec
from flask import g

from service.console.forms import Form
from service.console.pages import (
    ON_A_PAGE,
    PageResponse,
    download,
    installation,
    needs,
    refusals,
    render,
    the_form,
)
from service.console.reviews import just_settled
from service.domain.decisioning.prediction import PredictionFilters
from service.domain.structs import Json
from service.domain.validation import Id, Number, load
from service.workflows.book import schema
from service.workflows.scoring import decisions

pages = flask.Blueprint("decisions", __name__)

_TEXTS = ("id_begins", "external_id", "subject_id", "decision", "final_decision", "since", "until")
_NUMBERS = ("version", "min_line", "max_line")


class _SearchValidationSchema(decisions.SearchValidationSchema):
    id_begins = Id()
    min_line = Number()
    max_line = Number()


def _asked(form: Form) -> Json:
    form.is_about(schema.current(installation()))
    given = form.texts(*_TEXTS, "cursor") | form.numbers(*_NUMBERS) | form.ticks("awaiting_review")
    given |= form.period()
    form.check()
    return load(_SearchValidationSchema(), given)


@pages.get("/decisions")
@needs("read")
def search() -> PageResponse:
    with refusals() as form:
        asked = _asked(form)
        wanted = msgspec.convert(asked, PredictionFilters)
        page = decisions.search(installation(), wanted, ON_A_PAGE, asked.get("cursor"))
        return render("decisions.html", page=page, filters=form.texts(*_TEXTS, *_NUMBERS))
    return render("decisions.html")


@pages.get("/decisions.csv")
@needs("read")
def export() -> PageResponse:
    wanted = msgspec.convert(_asked(the_form()), PredictionFilters)
    text = decisions.export(installation(), g.caller, wanted)
    return flask.Response(text, headers=download("decisions.csv"), mimetype="text/csv")


@pages.get("/referrals")
@needs("read")
def queue() -> PageResponse:
    opened = installation()
    cursor = load(decisions.SearchValidationSchema(), the_form().texts("cursor")).get("cursor")
    return render(
        "referrals.html",
        page=decisions.waiting(opened, ON_A_PAGE, cursor),
        waiting=decisions.queue_length(opened),
        settled=just_settled(),
    )
