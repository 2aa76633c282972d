"""Loans that have an outcome, whether the service granted them or a record tells of them."""

from collections.abc import Sequence

import flask

from service.console.advice import advised
from service.console.forms import Form
from service.console.pages import (
    ON_A_PAGE,
    PageResponse,
    change_request,
    go,
    installation,
    needs,
    refusals,
    render,
    the_form,
)
from service.domain import limits
from service.domain.structs import Json
from service.domain.validation import Id, ValidationSchema, Whole, load
from service.reports import wording
from service.workflows.book import outcomes

pages = flask.Blueprint("loans", __name__)

_LOAN = f"/loans/<int(max={limits.NUMBER}):outcome_id>"


class _SearchValidationSchema(ValidationSchema):
    external_id = Id()
    cursor = Whole()


def shown_history(loan: int | str) -> Json:
    """What `pieces.repayment` draws, for an outcome's id or a loan's identity."""
    reports = outcomes.history(installation(), loan)
    rows = [tuple(map(wording.value, (x.as_of, x.defaulted, x.days_past_due))) for x in reports]
    headers = ("As of", "Defaulted", "Days past due")
    return {
        "reports": wording.Table("Performance reports", headers, rows, text_columns=2),
        "stamp": the_form().kept("stamp", outcomes.fingerprint_of(reports)),
    }


def record(
    form: Form, loan: int | str, external_id: str | None, prediction_id: str | None
) -> outcomes.AddedOutcomes:
    stated = form.texts("as_of") | form.numbers("days_past_due")
    if not (form.text("defaulted") or form.text("days_past_due")):
        form.error("defaulted", "Choose one, or give the days past due.")
    form.check()
    stated |= {"external_id": external_id} if external_id else {"prediction_id": prediction_id}
    stated["defaulted"] = {"yes": True, "no": False}.get(form.text("defaulted"))
    precondition = outcomes.reports_are(loan, form.text("stamp"))
    added = outcomes.add(change_request(precondition), [stated], True, **form.ticks("correct"))
    # A page that follows has an empty form, and knows of this report.
    form.entered.clear()
    return added


@pages.get("/loans")
@needs("read")
def search() -> PageResponse:
    with refusals() as form:
        filters = form.texts("external_id")
        asked = load(_SearchValidationSchema(), filters | form.numbers("cursor"))
        page, _ = outcomes.page(
            installation(), ON_A_PAGE, asked.get("cursor"), asked.get("external_id")
        )
        rows = [
            (x.external_id or f"Loan {x.id}", "Defaulted" if x.defaulted else "Good", x.as_of or "")
            for x in page.items
        ]
        return render(
            "loans.html",
            table=wording.Table("Loans", ("Application", "Outcome", "On"), rows, text_columns=3),
            links=[flask.url_for("console.loans.one", outcome_id=x.id) for x in page.items],
            filters=filters,
            cursor=page.next,
        )
    return render("loans.html")


@pages.get(_LOAN)
@needs("read")
def one(outcome_id: int) -> PageResponse:
    return _loan_page(outcome_id)


def _loan_page(outcome_id: int, remarks: Sequence[str] = ()) -> PageResponse:
    loan = outcomes.read(installation(), outcome_id)
    return render("loan.html", loan=loan, remarks=remarks, history=shown_history(outcome_id))


@pages.post(f"{_LOAN}/reports")
@needs("admin")
def report(outcome_id: int) -> PageResponse:
    remarks: Sequence[str] = ()
    loan = outcomes.read(installation(), outcome_id)
    with refusals() as form:
        added = record(form, outcome_id, loan.external_id, loan.prediction_id)
        if not (remarks := [advised(x.detail, x.advice) for x in added.warnings]):
            return go("loans.one", outcome_id=outcome_id)
    return _loan_page(outcome_id, remarks)


@pages.post(f"{_LOAN}/delete")
@needs("admin")
def delete(outcome_id: int) -> PageResponse:
    with refusals() as form:
        if not form.text("sure"):
            form.error("sure", "Tick this to delete the outcome.")
        form.check()
        precondition = outcomes.reports_are(outcome_id, form.text("stamp"))
        outcomes.delete(change_request(precondition), outcome_id)
        return go("loans.search", deleted="yes")
    return _loan_page(outcome_id)
