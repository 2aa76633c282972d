"""The pages that search and export decisions, and the queue of referrals."""

from functools import partial

import msgspec
from flask import g

from service.console.forms import Form
from service.console.pages import (
    PAGE_SIZE,
    PageResponse,
    current_form,
    installation,
    refusals,
    render,
    route,
    table_download,
)
from service.console.reviews import just_reviewed
from service.domain.decisioning.prediction import PredictionFilters
from service.domain.validation import load_as, validation_schema_for
from service.workflows.book import schema
from service.workflows.scoring import decisions

_TEXTS = ("id_begins", "external_id", "subject_id", "decision", "final_decision", "since", "until")
_NUMBERS = ("version", "min_line", "max_line")


class _Search(PredictionFilters, frozen=True):
    cursor: str | None = None


def _search(form: Form) -> _Search:
    form.currency = schema.current(installation()).currency
    given = form.texts(*_TEXTS, "cursor") | form.numbers(*_NUMBERS) | form.ticks("awaiting_review")
    checked = form.validated(validation_schema_for(_Search)(), given | form.period())
    return msgspec.convert(checked, _Search)


@route("GET", "/decisions", "read")
def search_decisions() -> PageResponse:
    with refusals() as form:
        wanted = _search(form)
        page = decisions.search(installation(), wanted, PAGE_SIZE, wanted.cursor)
        return render("decisions.html", page=page, filters=form.texts(*_TEXTS, *_NUMBERS))
    return render("decisions.html")


@route("GET", "/decisions.csv", "read")
def export_decisions() -> PageResponse:
    export = partial(decisions.export, installation(), g.caller, _search(current_form()))
    return table_download("decisions", export)


@route("GET", "/referrals", "read")
def referrals() -> PageResponse:
    opened = installation()
    cursor = load_as(_Search, current_form().texts("cursor")).cursor
    return render(
        "referrals.html",
        page=decisions.waiting(opened, PAGE_SIZE, cursor),
        waiting=decisions.queue_length(opened),
        reviewed=just_reviewed(),
    )
