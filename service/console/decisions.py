"""The record of decisions, and the officers' queue."""

from collections.abc import Sequence

import flask
import msgspec
from flask import g, request

from service.console.pages import Page, filled, go, installation, needs, numbers, render
from service.domain.checks import Json, load
from service.domain.deciding.decision import FROM_A_MODEL
from service.domain.deciding.prediction import PredictionFilters
from service.domain.errors import Invalid
from service.reports import wording
from service.reports.model_charts import contribution_charts
from service.workflows.book import outcomes
from service.workflows.scoring import decisions
from service.workflows.scoring.reviews import record_review

pages = flask.Blueprint("decisions", __name__)

_ON_A_PAGE = 50


def _listing(template: str, filters: Json) -> Page:
    asked = load(decisions.SearchShape(), filters | filled("cursor"))
    wanted = msgspec.convert(asked, PredictionFilters)
    page = decisions.search(installation(), wanted, _ON_A_PAGE, asked.get("cursor"))
    older = page.next and flask.url_for(str(request.endpoint), **filters, cursor=page.next)
    return render(template, items=page.items, older=older, filtered=bool(filters))


@pages.get("/decisions")
@needs("read")
def search() -> Page:
    filters = filled("external_id", "subject_id", "decision", "final_decision", "since", "until")
    return _listing("decisions.html", filters | numbers("version"))


@pages.get("/referrals")
@needs("read")
def queue() -> Page:
    return _listing("referrals.html", {"awaiting_review": True})


def _decision_page(
    prediction_id: str, problem: Invalid | None = None, remarks: Sequence[str] = ()
) -> Page:
    found = decisions.explained(installation(), prediction_id)
    schema = installation().cache.decider(found.model_version).schema
    labels = {name: field.label for name, field in schema.fields.items()}
    rows = [(labels.get(name, name), wording.value(x)) for name, x in found.input.items()]
    given = found.review.reasons if found.review else ()
    own_words = [reason.text for reason in given if reason.code == "officer"]
    offered = {x.code: x for x in (*given, *found.reasons) if x.kind in (*FROM_A_MODEL, "rule")}
    return render(
        "decision.html",
        problem.status if problem else 200,
        answer=found,
        schema=schema,
        offered=offered.values(),
        ticked=request.form.getlist("reason")
        if "decision" in request.form
        else [x.code for x in given],
        own_reason="; ".join(own_words),
        applicant=wording.Table("Applicant", (), rows, text_columns=2),
        charts=list(contribution_charts(schema, found)),
        replay=decisions.replayed(installation(), prediction_id),
        problem=problem,
        remarks=remarks,
    )


@pages.get("/decisions/<prediction_id>")
@needs("read")
def one(prediction_id: str) -> Page:
    return _decision_page(prediction_id)


@pages.post("/decisions/<prediction_id>/review")
@needs("review")
def review(prediction_id: str) -> Page:
    verdict = filled("decision", "note")
    if verdict.get("decision") == "approve":
        verdict |= numbers("credit_line")
    else:
        verdict["reasons"] = [{"code": code} for code in request.form.getlist("reason")]
        verdict["reasons"] += [{"text": text} for text in filled("own_reason").values()]
    corrects = "corrects" in request.form
    try:
        record_review(installation(), g.caller, prediction_id, verdict, corrects=corrects)
    except Invalid as problem:
        return _decision_page(prediction_id, problem)
    return go("decisions.one", prediction_id=prediction_id)


@pages.post("/decisions/<prediction_id>/outcome")
@needs("admin")
def outcome(prediction_id: str) -> Page:
    stated = filled("as_of") | {
        "external_id": decisions.read(installation(), prediction_id).external_id
    }
    stated["defaulted"] = {"yes": True, "no": False}.get(request.form.get("defaulted", ""))
    try:
        added = outcomes.add(installation(), g.caller, [stated], single=True)
    except Invalid as problem:
        return _decision_page(prediction_id, problem)
    remarks = list(added.notes)
    if added.items[0].prediction_id != prediction_id:
        remarks.append("The outcome went to the record, or the other decision, that has this id.")
    if remarks:
        return _decision_page(prediction_id, remarks=remarks)
    return go("decisions.one", prediction_id=prediction_id)
