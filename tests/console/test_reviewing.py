import csv

import pytest

from service.domain.structs import as_json
from service.domain.versions.demo_policy import DEMO_SCHEMA
from service.workflows.oversight import monitoring
from tests.support.api import APPLICANT, WEAK
from tests.support.scorecards import rule
from tests.support.visitor import Visitor

RECORD = "Record the decision"


def referred(api, *names):
    api.set_policy({"refer_between": [0, 1], "line": {"max": 20_000}})
    return [api.predict(APPLICANT | {"external_id": name, "age": 77.25}) for name in names]


def final_of(api, prediction):
    return api.get(f"/v1/predictions/{prediction['id']}")["final"]


def test_the_queue_goes_from_the_oldest_to_the_last(live):
    first, *_ = referred(live, "A", "B", "C")
    queue = Visitor(live, live.key("officer")).open("/referrals")
    page = queue.follow("Start reviewing")
    assert ("3 in the queue" in queue.text, "Decision on A" in page.text) == (True, True)
    page = page.press(RECORD, {"decision": "approve"})
    assert all(words in page.text for words in ("A is approved", "Decision on B", "2 in the queue"))
    page = page.follow("Skip to the next").press(RECORD, {"decision": "approve"})
    assert "Decision on B" in page.text
    assert "The queue is empty" in page.press(RECORD, {"decision": "approve"}).text
    # The proposed line is granted, and not learned from.
    assert final_of(live, first)["credit_line"] == first["credit_line"]
    assert live.everything("/v1/applicants", external_id="A")[0]["credit_line"] is None


def test_monitored_traits_are_hidden_from_those_who_review(lender):
    [prediction] = referred(lender, "A")
    for role, sees in (("officer", False), ("read", True)):
        visitor = Visitor(lender, lender.key(role))
        for path in (f"/decisions/{prediction['id']}", "/decisions.csv"):
            assert ("77.25" in visitor.http.get(path).text) == sees


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ({"decision": "approve", "credit_line": "4.500"}, "Write 4.5 or 4500"),
        ({"decision": "approve", "credit_line": "4,5"}, "far from the proposed"),
        ({"decision": "approve", "credit_line": "20001"}, "over the largest line"),
        ({"decision": "approve", "reasons": "No payslip"}, "in full has no reason"),
        ({"decision": "decline"}, "needs a reason"),
        ({"credit_line": "4000"}, "Choose one"),
    ],
)
def test_an_unclear_review_is_not_recorded(lender, admin, typed, error):
    [prediction] = referred(lender, "A")
    page = admin.open(f"/decisions/{prediction['id']}").press(RECORD, typed | {"note": "Rang"})
    [found] = page.errors.values()
    assert (error in found, page.values(RECORD)["note"], final_of(lender, prediction)) == (
        True,
        "Rang",
        None,
    )


@pytest.mark.parametrize("then", ["refer", "decline"])
def test_only_a_rule_that_declined_is_offered_as_a_reason(lender, admin, then):
    lender.set_policy(rule(("current_debt", ">", 0), then=then))
    page = admin.open(f"/decisions/{lender.predict()['id']}").press(RECORD, {"decision": "decline"})
    assert (list(page.errors), 'name="reason.r"' in page.html) == (["reasons"], then == "decline")


def test_a_counter_offer_is_shown_and_takes_an_officers_reasons(lender, admin):
    lender.put("/v1/schema", as_json(DEMO_SCHEMA))
    line = {"start_from": "requested", "caps": [{"id": "new", "amount": "most", "reason": "New"}]}
    lender.set_policy({"values": {"most": "3000"}, "interest_rate": "0.12", "line": line})
    prediction = lender.predict(APPLICANT | {"loan_amount": 5000})
    assert "Counter-offer 3,000 USD 5,000 USD 12%" in admin.open("/decisions").text
    page = admin.open(f"/decisions/{prediction['id']}")
    for words in ("Line set by new", "less than requested New", "values most 3,000"):
        assert words in page.text

    def reasons():
        return [reason["code"] for reason in final_of(lender, prediction)["reasons"]]

    page = page.press(RECORD, {"decision": "approve"})
    assert "by admin Counter-offer 3,000 USD of 5,000 USD requested New" in page.text
    page = page.press("Record the correction", {"credit_line": 2500})
    assert reasons() == ["officer_offered_less"]
    page = page.press("Record the correction", {"less.new": "on", "reasons": "No payslip"})
    page.press("Record the correction", {"note": "Rang"})
    assert reasons() == ["new", "officer"]


def test_a_confirmation_holds_for_its_amount_alone(lender, admin):
    [prediction] = referred(lender, "A")
    page = admin.open(f"/decisions/{prediction['id']}")
    page = page.press(RECORD, {"decision": "approve", "credit_line": 50_000})
    page = page.press(RECORD, {"confirm.50000": "on", "credit_line": 500_000})
    assert final_of(lender, prediction) is None
    page.press(RECORD, {"confirm.500000": "on"})
    assert final_of(lender, prediction)["credit_line"] == 500_000


def test_an_officer_keeps_the_note_when_a_colleague_was_first(lender, admin):
    [prediction] = referred(lender, "A")
    path = f"/decisions/{prediction['id']}"
    page = Visitor(lender, lender.key("officer")).open(path)
    admin.open(path).press(RECORD, {"decision": "decline", "reasons": "No payslip"})
    page = page.press(RECORD, {"decision": "approve", "note": "Rang"})
    assert (page.status, page.values("Record the correction")["note"]) == (409, "Rang")
    assert "Only admin or an admin may correct this" in page.text


def test_an_error_does_not_turn_a_first_review_into_a_correction(lender, admin):
    [prediction] = referred(lender, "A")
    page = admin.open(f"/decisions/{prediction['id']}")
    lender.post(f"/v1/predictions/{prediction['id']}/review", {"decision": "approve"})
    page = page.press(RECORD, {"decision": "decline"})
    assert page.press("Record the correction", {"reasons": "No payslip"}).status == 409


def test_a_list_and_its_export_go_by_the_granted_line_and_an_ids_beginning(live):
    model = live.predict(APPLICANT | {"external_id": "A_1"})
    live.predict(WEAK | {"external_id": "AB2"})
    raised, _ = referred(live, "B-1", "B-2")
    review = {"decision": "approve", "credit_line": 19_000}
    live.post(f"/v1/predictions/{raised['id']}/review", review)
    search = Visitor(live).open("/decisions")
    for filters, expected in (
        ({"min_line": 18_000}, ["B-1"]),
        ({"max_line": model["credit_line"]}, ["A_1"]),
        ({"id_begins": "A_"}, ["A_1"]),
        ({"id_begins": model["id"][:-4]}, ["A_1"]),
        ({"id_begins": "B", "final_decision": "approve"}, ["B-1"]),
    ):
        page = search.press("Search", filters)
        assert [x for x in ("A_1", "AB2", "B-1", "B-2") if f" {x} " in page.text] == expected
        exported = csv.DictReader(page.follow("Export these").html.splitlines())
        assert [row["external_id"] for row in exported] == expected


def test_the_audit_log_pages_under_its_filters(live):
    for number in range(51):
        live.key("read", f"reader{number}.")
    page = Visitor(live).open("/audit").press("Search", {"action": "key_created"})
    assert page.text.count("reader") == 50
    older = page.follow("Older entries").text.partition("Detail")[2]
    assert (older.count(" UTC "), "reader0." in older) == (1, True)


def test_erasing_says_what_was_found_and_rates_count_it(lender, admin):
    lender.predict(APPLICANT | {"external_id": "A"})
    page = admin.open("/data").press("Erase for good", {"external_id": "B"})
    assert "Nothing was found" in page.text
    page = page.press("Erase for good", {"external_id": "A"})
    assert "tick “Erase even what must still be kept”." in page.text
    for _ in range(2):
        assert "decisions: 1" in page.press("Erase for good", {"force": "on"}).text
    assert lender.get("/v1/monitoring")["rates"][0]["erased"] == 1
    assert "along with their reviews: 1." in admin.open("/monitoring").text


def test_monitoring_keeps_the_apis_window_when_its_form_is_sent(lender, admin, monkeypatch):
    lender.predict()
    # The window now starts a minute after the decision, though on the same day.
    monkeypatch.setattr(monitoring, "DEFAULT_DAYS", -1 / (24 * 60))
    assert lender.get("/v1/monitoring")["rates"] == []
    assert "No decisions in this window" in admin.open("/monitoring").press("Show").text


def test_a_stale_page_does_not_overwrite_a_default(lender, admin):
    prediction = lender.predict(APPLICANT | {"external_id": "A"})
    page = admin.open(f"/decisions/{prediction['id']}")
    assert [page.press("Record the outcome", {"defaulted": "yes"}).status for _ in range(2)] == [
        200,
        200,
    ]
    assert "has changed since" in page.press("Record the outcome", {"defaulted": "no"}).text
    assert [x["defaulted"] for x in lender.everything("/v1/outcomes")] == [True]
