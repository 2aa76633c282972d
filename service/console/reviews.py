"""One decision's page, on which an officer reviews it and an admin records its outcome."""

from collections.abc import Sequence
from contextlib import suppress

import flask
from flask import g, request

from service.console import loans
from service.console.advice import advised
from service.console.forms import Form
from service.console.pages import (
    PageResponse,
    change_request,
    go,
    installation,
    needs,
    refusals,
    render,
    the_form,
)
from service.domain.book.records import named_identity, prediction_identity
from service.domain.decisioning.decision import FROM_A_MODEL
from service.domain.decisioning.prediction import RecordedPrediction
from service.domain.decisioning.review_validation import bounds_broken, parse_review
from service.domain.errors import Erased, NotFound
from service.domain.schema.fields import IDS, Schema, unmonitored
from service.domain.structs import Json
from service.reports import wording
from service.reports.model_charts import contribution_charts
from service.workflows.book import outcomes, schema
from service.workflows.scoring import decisions, reviews

pages = flask.Blueprint("reviews", __name__)

_BOUNDS = {
    "min": "under the smallest line",
    "max": "over the largest line",
    "caps": "over a cap",
    "grades": "over its grade's largest line",
}
# A line further than this factor from the proposed one may be a slip of the finger.
_FAR = 2
_ID_LABELS = {"external_id": "Application id", "subject_id": "Person id"}


def just_settled() -> RecordedPrediction | None:
    """The referral that the officer has come from."""
    if settled := request.args.get("settled"):
        with suppress(NotFound, Erased):
            return decisions.read(installation(), settled)
    return None


def _applicant_table(found: RecordedPrediction, own: Schema) -> wording.Table:
    current = schema.current(installation())
    hidden = (
        {*own.fields, *found.input} - {*IDS, *unmonitored(own, current)}
        if g.caller.may("review")
        else set()
    )
    labels = _ID_LABELS | {n: x.label for n, x in (current.fields | own.fields).items()}
    names = [name for name in dict.fromkeys([*own.fields, *found.input]) if name not in hidden]
    rows = [(labels.get(name, name), wording.value(found.input.get(name))) for name in names]
    note = "Monitored traits are hidden from those who review." if hidden else ""
    return wording.Table("Applicant", (), rows, note, text_columns=2)


def _next_waiting(after: str) -> str | None:
    """Officers who each go on from their own place are less likely to meet."""
    for cursor in (after, None):
        if found := [x.id for x in decisions.waiting(installation(), 1, cursor).items]:
            return found[0] if found[0] != after else None
    return None


def _earlier_review(found: RecordedPrediction) -> RecordedPrediction | None:
    """The application's latest reviewed prediction, if that is another one."""
    if not (found.supersedes and found.external_id) or found.superseded_by:
        return None
    return decisions.last_reviewed(installation(), found.external_id, other_than=found.id)


def _loan_identity(found: RecordedPrediction) -> str:
    return named_identity(name) if (name := found.external_id) else prediction_identity(found.id)


def _own_words(found: RecordedPrediction) -> str:
    given = found.review.reasons if found.review else ()
    return "; ".join(reason.text for reason in given if reason.code == "officer")


def _decision_page(
    prediction_id: str, remarks: Sequence[str] = (), doubt: Json | None = None
) -> PageResponse:
    opened, form = installation(), the_form()
    found = decisions.explained(opened, prediction_id)
    own, review = opened.cache.decider(found.model_version).schema, found.review
    given = review.reasons if review else ()
    if review:
        form.suggest(
            {"decision": review.decision, "credit_line": review.credit_line, "note": review.note}
            | {"reasons": _own_words(found)}
            | {f"reason.{x.code}": True for x in given}
        )
    offered = {x.code: x for x in (*given, *found.reasons) if x.kind in (*FROM_A_MODEL, "rule")}
    waits = not (found.final or found.superseded_by or found.trial)
    return render(
        "decision.html",
        answer=found,
        schema=own,
        offered=offered.values(),
        applicant=_applicant_table(found, own),
        charts=list(contribution_charts(own, found)),
        replay=decisions.replayed(opened, prediction_id),
        remarks=remarks,
        doubt=doubt,
        officer_decisions=form.kept("rulings", found.officer_decision_count),
        bounds=_BOUNDS,
        loan=found.external_id and decisions.loan_of(opened, found.external_id),
        earlier=_earlier_review(found),
        history=loans.shown_history(_loan_identity(found)),
        outcome_id=outcomes.id_of(opened, _loan_identity(found)),
        may_record=not review or reviews.may_correct(opened, g.caller, prediction_id),
        waiting=decisions.queue_length(opened) if waits else 0,
        next_id=_next_waiting(prediction_id) if waits else None,
        settled=just_settled(),
    )


@pages.get("/decisions/<prediction_id>")
@needs("read")
def one(prediction_id: str) -> PageResponse:
    return _decision_page(prediction_id)


def _verdict(form: Form, found: RecordedPrediction) -> Json:
    verdict = form.texts("decision", "note")
    if verdict.get("decision") == "approve":
        has_line_model = found.line_estimate is not None
        if has_line_model and not (found.credit_line or form.text("credit_line")):
            form.error("credit_line", "No line was proposed, so give one.")
        if form.text("reasons") not in ("", _own_words(found)):
            form.error("reasons", "An approval has no reason. Clear this, or move it to the note.")
        verdict |= form.numbers("credit_line")
    elif verdict.get("decision") == "decline":
        ticked = [x.removeprefix("reason.") for x in form.entered if x.startswith("reason.")]
        verdict["reasons"] = [{"code": code} for code in ticked]
        verdict["reasons"] += [{"text": text} for text in form.texts("reasons").values()]
        if not verdict["reasons"]:
            form.error("reasons", "A decline needs a reason. Tick one, or write one here.")
    else:
        form.error("decision", "Choose one.")
    form.check()
    return verdict


def _doubts_about(line: float, found: RecordedPrediction) -> list[str]:
    decider = installation().cache.decider(found.model_version)
    unfamiliar = [_BOUNDS[key] for key in bounds_broken(line, found, decider)]
    if (proposed := found.credit_line) and not proposed / _FAR <= line <= proposed * _FAR:
        unfamiliar.append(f"far from the proposed {wording.money(proposed, found.currency)}")
    return [] if found.review and found.review.credit_line == line else unfamiliar


@pages.post("/decisions/<prediction_id>/review")
@needs("review")
def review(prediction_id: str) -> PageResponse:
    opened, doubt = installation(), None
    found, officer_decisions = (
        decisions.read(opened, prediction_id),
        request.form.get("rulings", 0, type=int),
    )
    with refusals() as form:
        form.is_about(opened.cache.decider(found.model_version).schema)
        verdict = _verdict(form, found)
        if (line := parse_review(verdict).credit_line) and (
            unfamiliar := _doubts_about(line, found)
        ):
            # The tick is named after the amount, so it confirms no other.
            doubt = {"control": f"confirm.{line}", "amount": wording.money(line, found.currency)}
            if not form.text(doubt["control"]):
                advice = "Change it, or tick the box and record it again."
                form.error(doubt["control"], f"This line is {' and '.join(unfamiliar)}. {advice}")
        form.check()
        precondition = reviews.officer_decisions_are(prediction_id, officer_decisions)
        reviews.record_review(
            change_request(precondition), prediction_id, verdict, corrects=officer_decisions > 0
        )
        if officer_decisions or found.decision != "refer":
            return go("reviews.one", prediction_id=prediction_id)
        if following := _next_waiting(prediction_id):
            return go("reviews.one", prediction_id=following, settled=prediction_id)
        return go("decisions.queue", settled=prediction_id)
    return _decision_page(prediction_id, doubt=doubt)


@pages.post("/decisions/<prediction_id>/outcome")
@needs("admin")
def outcome(prediction_id: str) -> PageResponse:
    remarks, found = [], decisions.read(installation(), prediction_id)
    with refusals() as form:
        added = loans.record(form, _loan_identity(found), found.external_id, found.id)
        remarks = [advised(x.detail, x.advice) for x in added.warnings]
        if added.items[0].prediction_id != prediction_id:
            remarks.append(
                "The report went to the loan: this application's earliest approval, or its record."
            )
        if not remarks:
            return go("reviews.one", prediction_id=prediction_id)
    return _decision_page(prediction_id, remarks)
