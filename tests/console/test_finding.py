"""Searching for decisions, loans and audit entries."""

import pytest

from service.store import predictions
from tests.support.api import ADMIN_KEY, APPLICANT
from tests.support.visitor import Visitor

IDS = ["APP-01500", "App-01501", "APP-01600", "a%p", "ÉCO_1", "ÉCOx1"]
DELETE, REPORT = "Delete the outcome", "Record the outcome"


@pytest.mark.parametrize("most_sorted", [0, 100])
def test_an_ids_beginning_is_found_in_any_case(live, monkeypatch, most_sorted):
    monkeypatch.setattr(predictions, "_MOST_SORTED", most_sorted)
    sent = live.batch([APPLICANT | {"external_id": name} for name in IDS])
    search = Visitor(live).open("/decisions")
    for typed, expected in (
        ("app-015", IDS[:2]),
        ("A%", ["a%p"]),
        ("éco_", ["ÉCO_1"]),
        ("apq", []),
        (sent[2]["id"].upper(), ["APP-01600"]),
    ):
        text = search.press("Search", {"id_begins": typed}).text
        assert [x for x in IDS if f" {x} " in text] == expected
    assert live.everything("/v1/predictions", external_id="app-01500") == []


def test_a_period_that_ends_before_it_starts_is_an_error(admin):
    for path in ("/decisions", "/audit", "/monitoring", "/report", "/repayment"):
        page = admin.open(f"{path}?since=2025-03-02&until=2025-03-01")
        assert (page.status, list(page.errors)) == (422, ["until"]), path


def test_the_audit_log_links_to_a_reviewed_decision(lender, admin):
    lender.review(prediction := lender.predict(), "decline")
    assert admin.open("/audit").follow("prediction id").url.path == f"/decisions/{prediction['id']}"


def test_the_outcome_of_a_loan_with_only_a_record_is_corrected_and_deleted(api):
    api.post("/v1/applicants", APPLICANT | {"external_id": "OLD", "defaulted": True}, 201)
    found = Visitor(api).open("/repayment").follow("Find a loan")
    first = found.press("Search", {"external_id": "OLD"}).follow("OLD")
    page = first.press(REPORT, {"defaulted": "no", "as_of": "2025-01-31", "correct": "on"})
    assert api.outcomes() == {"OLD": (False, "2025-01-31")}
    for_officer = Visitor(api, api.key("officer")).open(first.url).text
    assert ("The loan was good" in for_officer, DELETE in for_officer) == (True, False)
    assert (first.press(DELETE, {"sure": "on"}).status, page.press(DELETE).status) == (409, 422)
    for _ in range(2):
        assert "The outcome is deleted" in page.press(DELETE, {"sure": "on"}).text
    assert (api.outcomes(), len(api.stored())) == ({}, 1)


def test_a_correction_does_not_replace_a_report_that_was_not_seen(lender, admin):
    prediction = lender.predict(APPLICANT | {"external_id": "A"})
    lender.report("A", True, day := prediction["created_at"][:10])
    page = admin.open(f"/decisions/{prediction['id']}")
    lender.post("/v1/outcomes", {"external_id": "A", "days_past_due": 120, "as_of": day}, 201)
    assert page.press(REPORT, {"defaulted": "no", "correct": "on"}).status == 409
    page.follow("See the loan").press(DELETE, {"sure": "on"})
    assert lender.outcomes() == {}


def test_signing_in_again_ends_the_browsers_earlier_session(api):
    browser, copy = Visitor(api, ADMIN_KEY), Visitor(api)
    copy.http.cookies = dict(browser.http.cookies)
    assert copy.open("/audit").url.path == "/audit"
    browser.open("/sign-in").press("Sign in", {"key": api.key("read")})
    assert copy.open("/audit").url.path == "/sign-in"
