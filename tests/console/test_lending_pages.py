"""Applications, loans, jobs and risk options, in the console."""

import pytest

from tests.support.api import APPLICANT
from tests.support.html_tables import tables_of
from tests.support.visitor import Visitor

A = APPLICANT | {"external_id": "A"}
REPORT, REVIEW = "Record the outcome", "Record the decision"


def finished(api, page):
    """Waits for the job that this page shows, and returns the job."""
    return api.finished({"id": page.url.path.rpartition("/")[2]})


def test_a_resent_application_shows_the_officers_earlier_decline(live):
    officer = live.key("officer", "north")
    live.review(first := live.predict(A), "decline", key=officer, note="Forged payslip")
    for _ in range(2):
        page = Visitor(live, officer).open(f"/decisions/{live.predict(A)['id']}")
        assert "Earlier review by north" in page.text
        assert "Forged payslip" in page.text
    assert first["id"] in page.follow("See that decision").url.path


def test_no_review_is_taken_of_a_trial_or_a_superseded_decision(lender, admin):
    stale = admin.open(f"/decisions/{(first := lender.predict(A))['id']}")
    lender.predict(A)
    assert stale.press(REVIEW, {"decision": "decline", "reasons": "No payslip"}).status == 409
    lender.retrain()
    for prediction, words in (
        (first, "sent again"),
        (lender.predict(A, "version=2"), "is a trial"),
    ):
        page = admin.open(f"/decisions/{prediction['id']}")
        assert (words in page.text, REVIEW in page.text) == (True, False)
    listed = admin.open("/decisions").text
    assert (listed.count(" trial "), listed.count(" superseded ")) == (1, 1)


def test_a_retired_version_is_allowed_from_its_page(live):
    live.retrain()
    admin, allow = Visitor(live), "Let clients pin it"
    assert allow not in admin.open("/versions/1").html
    assert allow not in Visitor(live, live.key("officer")).open("/versions/2").html
    page = admin.open("/versions/2").press(allow)
    assert live.predict(query="version=2")["trial"] is False
    assert "Allowed" in admin.open("/versions").text
    page.press("Stop letting clients pin it")
    assert live.predict(query="version=2")["trial"] is True


def test_a_tape_is_checked_imported_and_corrected(api):
    def checked(rows, **ticks):
        page = Visitor(api).upload(f"external_id,as_of,Late\n{rows}", "Check the outcomes")
        return page.press("Check again", {"days_past_due": "Late"} | ticks)

    api.post("/v1/applicants", A, 201)
    page = checked("A,2025-02-28,95\nA,2025-03-31,0")
    assert "tick “Correct the history”" in page.text
    finished(api, page.press("Import"))
    assert api.outcomes() == {"A": (True, "2025-02-28")}
    refused = checked("A,2025-02-28,9\nA,,0", correct="on").press("Import")
    assert ("row 3" in refused.text, list(refused.errors)) == (True, ["correct"])
    finished(api, checked("A,2025-02-28,9", correct="on").press("Import"))
    assert api.history("A") == [("2025-02-28", None, 9)]


def test_a_loan_with_no_id_is_reported_on_corrected_and_erased(lender, admin):
    prediction = lender.predict()
    page, day = admin.open(f"/decisions/{prediction['id']}"), prediction["created_at"][:10]
    assert list(page.press(REPORT, {"days_past_due": 95}).errors) == ["as_of"]
    page = page.press(REPORT, {"days_past_due": 95, "as_of": day})
    assert tables_of(page.html)["Performance reports"][day]["Days past due"] == "95"
    page = page.press(REPORT, {"defaulted": "no"})
    assert ("The loan defaulted" in page.text, "neither clear nor move" in page.text) == (
        True,
        True,
    )
    assert "The loan was good" in page.press(REPORT, {"defaulted": "no", "correct": "on"}).text
    admin.open("/data").press("Erase for good", {"prediction_id": prediction["id"], "force": "on"})
    lender.recorded(prediction, 410)


@pytest.mark.slow
def test_the_training_form_inherits_the_risk_options_until_a_box_is_emptied(new_api):
    api = new_api()

    def trained(page):
        return api.get(f"/v1/models/{finished(api, page)['model_version']}")["options"]["risk"]

    risk = {"months": 12, "days_past_due": 60, "base_rate": 0.125}
    admin = Visitor(api.with_dated_book(**risk))
    assert trained(admin.open("/data").press("Train a version")) == risk
    emptied = admin.open("/data").press(
        "Train a version", {"risk.months": "", "risk.base_rate": ""}
    )
    assert trained(emptied) == risk | {"months": None, "base_rate": None}
    changed = admin.open("/versions/3").follow("Compare with live").text
    assert "Performance window, in months 12 –" in changed
    imported = admin.upload("external_id,defaulted\nR0-1,no", "Check the outcomes").press("Import")
    finished(api, imported)
    assert trained(admin.open(imported.url).press("Train a version")) == risk


def test_a_job_is_cancelled_from_its_page(lender, admin):
    page = admin.open("/data").press("Train a version")
    for _ in range(2):
        assert "admin cancelled this job" in page.press("Cancel the job").text
    assert finished(lender, page)["problem"]["code"] == "cancelled"
