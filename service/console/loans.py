"""The pages that list the loans with an outcome, and that add or delete performance reports."""

from collections.abc import Sequence

import flask

from service.console.advice import advised
from service.console.forms import Form
from service.console.pages import (
    PAGE_SIZE,
    PageResponse,
    change_request,
    current_form,
    installation,
    redirect,
    refusals,
    render,
    route,
)
from service.domain import limits
from service.domain.structs import Json
from service.domain.validation import Id, ValidationSchema, Whole
from service.reports import wording
from service.workflows.book import outcomes

_LOAN = f"/loans/<int(max={limits.NUMBER}):outcome_id>"


class _SearchValidationSchema(ValidationSchema):
    external_id = Id()
    cursor = Whole()


def report_history(loan: int | str) -> Json:
    """Returns what `pieces.repayment` draws. `loan` is an outcome's id or a loan's identity."""
    reports = outcomes.history(installation(), loan)
    rows = [tuple(map(wording.value, (x.as_of, x.defaulted, x.days_past_due))) for x in reports]
    headers = ("As of", "Defaulted", "Days past due")
    return {
        "reports": wording.Table("Performance reports", headers, rows, text_columns=2),
        "fingerprint": current_form().kept("fingerprint", outcomes.fingerprint_of(reports)),
    }


def add_report(
    form: Form, loan: int | str, external_id: str | None, prediction_id: str | None
) -> outcomes.AddedOutcomes:
    report = form.texts("as_of") | form.numbers("days_past_due")
    if not (form.text("defaulted") or form.text("days_past_due")):
        form.error("defaulted", "Choose one, or give the days past due.")
    form.check()
    report |= {"external_id": external_id} if external_id else {"prediction_id": prediction_id}
    report["defaulted"] = {"yes": True, "no": False}.get(form.text("defaulted"))
    precondition = outcomes.reports_are(loan, form.text("fingerprint"))
    added = outcomes.add(change_request(precondition), [report], True, **form.ticks("correct"))
    # The next page gets an empty form, and a fingerprint that includes this report.
    form.entered.clear()
    return added


@route("GET", "/loans", "read")
def search_loans() -> PageResponse:
    with refusals() as form:
        filters = form.texts("external_id")
        query = form.validated(_SearchValidationSchema(), filters | form.numbers("cursor"))
        page, _ = outcomes.page(
            installation(), PAGE_SIZE, query.get("cursor"), query.get("external_id")
        )
        rows = [
            (x.external_id or f"Loan {x.id}", "Defaulted" if x.defaulted else "Good", x.as_of or "")
            for x in page.items
        ]
        return render(
            "loans.html",
            table=wording.Table("Loans", ("Application", "Outcome", "As of"), rows, text_columns=3),
            links=[flask.url_for("console.show_loan", outcome_id=x.id) for x in page.items],
            filters=filters,
            cursor=page.next,
        )
    return render("loans.html")


@route("GET", _LOAN, "read")
def show_loan(outcome_id: int, warnings: Sequence[str] = ()) -> PageResponse:
    loan = outcomes.read(installation(), outcome_id)
    return render("loan.html", loan=loan, warnings=warnings, history=report_history(outcome_id))


@route("POST", f"{_LOAN}/reports", "admin")
def report_on_loan(outcome_id: int) -> PageResponse:
    warnings: Sequence[str] = ()
    loan = outcomes.read(installation(), outcome_id)
    with refusals() as form:
        added = add_report(form, outcome_id, loan.external_id, loan.prediction_id)
        if not (warnings := [advised(x.detail, x.advice) for x in added.warnings]):
            return redirect("show_loan", outcome_id=outcome_id)
    return show_loan(outcome_id, warnings)


@route("POST", f"{_LOAN}/delete", "admin")
def delete_outcome(outcome_id: int) -> PageResponse:
    with refusals() as form:
        if not form.text("sure"):
            form.error("sure", "Tick this to delete the outcome.")
        form.check()
        precondition = outcomes.reports_are(outcome_id, form.text("fingerprint"))
        outcomes.delete(change_request(precondition), outcome_id)
        return redirect("search_loans", deleted="yes")
    return show_loan(outcome_id)
