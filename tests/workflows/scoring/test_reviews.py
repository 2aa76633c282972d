import csv

import pytest

from service.domain.decisioning.decision import Decision, Reason
from service.domain.decisioning.review import OfficerDecision, final_of
from service.store.decision_json import ABSENT
from tests.support.api import APPLICANT, DECLINE, WEAK
from tests.support.books import codes
from tests.support.scorecards import rule

REFER_ALL = {"refer_between": [0, 1]}


def test_a_review_stands_beside_the_prediction_and_becomes_a_record(live):
    live.set_policy(REFER_ALL)
    first, second = live.batch([APPLICANT | {"external_id": "A"}, WEAK])
    path, officer = f"/v1/predictions/{first['id']}", live.key("officer", "branch")
    live.post(f"{path}/review", {"decision": "decline", "credit_line": 5}, 422)
    live.post(
        f"{path}/review", {"decision": "approve", "credit_line": 4321, "note": "Known"}, key=officer
    )
    assert live.post(f"{path}/review", {"decision": "decline"}, 409)["code"] == "already_reviewed"
    stored = live.get(path)
    assert (stored["decision"], stored["credit_line"]) == ("refer", first["credit_line"])
    assert (stored["review"]["officer"], stored["review"]["credit_line"]) == ("branch", 4321)
    assert [item["id"] for item in live.everything("/v1/predictions", awaiting_review=True)] == [
        second["id"]
    ]
    [record] = live.stored()[400:]
    assert (record["external_id"], record["approved"], record["credit_line"]) == ("A", True, 4321)


def test_a_review_keeps_who_the_earlier_record_said_the_person_is(live):
    known = {"external_id": "A", "subject_id": "PERSON", "age": 44}
    live.post("/v1/applicants", WEAK | known, 201)
    prediction = live.predict(APPLICANT | {"external_id": "A", "subject_id": None})
    live.post(f"/v1/predictions/{prediction['id']}/review", DECLINE)
    assert live.stored()[-1].items() >= (APPLICANT | known).items()


def review(api, prediction, body, status=200, method="POST", **details):
    return api.call(method, f"/v1/predictions/{prediction['id']}/review", body, status, **details)


def test_the_final_decision_is_the_officers_where_there_is_one(live):
    live.set_policy({"refer_between": [0.1, 0.9999]})
    granted, refused, reversed_, waiting = live.batch([APPLICANT, APPLICANT, WEAK, APPLICANT])
    final = review(live, granted, {"decision": "approve"})["final"]
    assert final.pop("at") >= granted["created_at"]
    proposed = granted["credit_line"]
    assert final == {"decision": "approve", "credit_line": proposed, "reasons": [], "by": "officer"}
    assert "credit_line" not in live.stored()[-1]
    assert review(live, refused, DECLINE)["final"]["credit_line"] is None
    review(live, reversed_, {"decision": "approve", "credit_line": 900.129})
    by_model = live.predict(WEAK)

    def found(**filters):
        return [item["id"] for item in live.everything("/v1/predictions", **filters)]

    assert live.get(f"/v1/predictions/{waiting['id']}")["final"] is None
    assert found(final_decision="approve") == [reversed_["id"], granted["id"]]
    assert found(final_decision="decline") == [by_model["id"], refused["id"]]
    assert found(final_decision="decline", decision="refer") == [refused["id"]]
    assert found(reviewed_since="2020-01-01") == [x["id"] for x in (reversed_, refused, granted)]
    rows = list(csv.DictReader(live.get("/v1/predictions?format=csv").splitlines()))
    assert [(x["final.decision"], x["final.credit_line"], x["final.by"]) for x in rows[:3]] == [
        ("decline", "", "model"),
        ("", "", ""),
        ("approve", "900.12", "officer"),
    ]


def test_an_officers_decline_always_has_reasons(live):
    approved = live.predict()
    live.set_policy(REFER_ALL | rule(("current_debt", ">", 1e6), name="debt"))
    unstated, stated = live.batch([WEAK, WEAK])
    own = review(live, unstated, {"decision": "decline"})["final"]["reasons"]
    assert own == unstated["reasons"][1:] != []
    assert list(review(live, approved, {"decision": "decline"}, 422)["errors"]) == ["reasons"]
    review(live, approved, DECLINE)
    explained = live.get(f"/v1/predictions/{approved['id']}?explain=true")
    assert "officer declined" in explained["would_change_text"]
    for bad, words in (
        ({"code": "score_anual_income"}, "Did you mean score_annual_income"),
        ({"code": "score_age"}, "is not a reason code"),
        ({"code": "debt"}, "is not a reason code"),
        ({"code": "debt", "text": "Debt"}, "either code or text"),
        ({}, "either code or text"),
    ):
        assert (
            words in review(live, stated, {"decision": "decline", "reasons": [bad]}, 422)["detail"]
        )
    given = [
        {"text": "=Employment not verified"},
        {"code": "score_annual_income"},
    ]
    final = review(live, stated, {"decision": "decline", "reasons": given})["final"]
    assert [(x["kind"], x["text"]) for x in final["reasons"]] == [
        ("officer", "=Employment not verified"),
        ("score", "Annual income is too low"),
    ]
    assert ",'=Employment not verified; " in live.get("/v1/predictions?format=csv")


def test_a_rule_is_a_default_reason_only_if_it_declined(live):
    bare = {"decision": "decline"}
    live.set_policy(rule(("current_debt", ">", 0), then="refer"))
    referred = live.predict()
    problem = review(live, referred, bare, 422)
    assert (problem["code"], list(problem["errors"])) == ("invalid_values", ["reasons"])
    assert live.recorded(referred)["review"] is None
    review(live, referred, {"decision": "approve"})
    review(live, referred, bare, 422, "PUT")
    assert review(live, referred, bare, 409)["code"] == "already_reviewed"

    live.set_policy(REFER_ALL | rule(("current_debt", ">", 0), then="refer"))
    own = codes((weak := live.predict(WEAK))["reasons"])
    assert codes(review(live, weak, bare)["final"]["reasons"]) == own - {"r", "refer_band"} != own
    live.set_policy(rule(("current_debt", ">", 0)))
    assert codes(review(live, live.predict(), bare)["final"]["reasons"]) == {"r"}


def test_a_review_that_was_stored_with_no_reasons_keeps_its_final_reasons():
    stored = OfficerDecision("decline", None, "", "branch", "2025-01-02T00:00:00Z")
    for reasons, expected in (
        ((Reason("verify", "rule", "income", "Verify income"),), "verify"),
        ((), "officer_declined"),
    ):
        referral = Decision("refer", None, "USD", None, None, None, reasons, (), **ABSENT)
        assert [x.code for x in final_of(referral, "", stored).reasons] == [expected]


def test_a_line_outside_the_policy_is_marked_named_by_training_and_corrected(live, later):
    line = {"min": 500, "max": 20_000, "caps": [{"field": "annual_income", "times": 0.7}]}
    live.set_policy(REFER_ALL | {"line": line})
    prediction = live.predict(APPLICANT | {"external_id": "A", "annual_income": 11_000})
    author, colleague = live.key("officer", "branch"), live.key("officer", "branch")

    def correct(body, status=200, key=author):
        return review(live, prediction, body, status, "PUT", key=key)

    assert correct({"decision": "decline"}, 409)["code"] == "not_reviewed"
    typed = review(live, prediction, {"decision": "approve", "credit_line": 5_000_000}, key=author)
    assert typed["review"]["outside_policy"] == ["max", "caps"]
    [record] = live.everything("/v1/applicants", external_id="A")
    assert f"record {record['id']}," in str(live.retrain()["result"]["warnings"])

    live.call("PATCH", f"/v1/applicants/{record['id']}", {"years_in_job": 40})
    later(86_400)
    correct({"decision": "decline"}, 403, colleague)
    for amount, broken in ((499.99, ["min"]), (7700.01, ["caps"]), (7700, [])):
        found = correct({"decision": "approve", "credit_line": amount})
        assert (found["review"]["outside_policy"], found["final"]["credit_line"]) == (
            broken,
            amount,
        )
    assert [(x["credit_line"], x["outside_policy"]) for x in found["review"]["history"]] == [
        (5_000_000, ["max", "caps"]),
        (499.99, ["min"]),
        (7700.01, ["caps"]),
    ]
    assert live.everything("/v1/predictions", reviewed_since=found["final"]["at"]) == [found]
    record = live.get(f"/v1/applicants/{record['id']}")
    assert (record["credit_line"], record["years_in_job"]) == (7700, 40)
    assert live.retrain()["result"]["warnings"] == []

    assert correct(DECLINE, key=None)["review"]["officer"] == "admin"
    assert (live.stored()[-1]["approved"], live.stored()[-1].get("credit_line")) == (False, None)
    correct({"decision": "approve"}, 403)


def test_an_application_that_is_sent_again_is_queued_and_counted_once(live):
    live.set_policy(REFER_ALL)
    sent = APPLICANT | {"external_id": "A", "age": 40}
    first, second = live.batch([sent, sent])

    def state():
        report, items = live.get("/v1/monitoring"), live.everything("/v1/predictions")
        queue = live.everything("/v1/predictions", awaiting_review=True)
        assert len(queue) == report["awaiting_review"]
        counted = [(x["count"], x["approval_rate"]) for x in report["final_groups"]["age"]]
        [rates] = report["rates"]
        assert counted == [(1, rates["final_approval_rate"])] * rates["final_count"]
        return [x["id"] for x in queue], [x["superseded_by"] for x in items[::-1]], counted

    assert state() == ([second["id"]], [second["id"], None], [])
    assert review(live, first, {"decision": "approve"}, 409)["code"] == "superseded"
    review(live, second, DECLINE)
    # The officer's decision stands until a later one is final.
    third = live.predict(sent)
    assert state() == ([third["id"]], [second["id"], None, None], [(1, 0)])
    review(live, third, {"decision": "approve", "credit_line": 700})
    assert state() == ([], [second["id"], third["id"], None], [(1, 1)])
    late = review(live, second, {"decision": "approve", "credit_line": 900}, 409, "PUT")
    assert late["code"] == "superseded"
    assert live.stored()[-1]["credit_line"] == 700


def test_a_refused_review_names_the_newest_prediction(live):
    live.set_policy(REFER_ALL)
    first, _, third = live.batch([APPLICANT | {"external_id": "A"}] * 3)
    assert third["id"] in review(live, first, {"decision": "approve"}, 409)["detail"]


@pytest.mark.parametrize("name", [None, "A"])
def test_a_correction_reaches_a_record_that_was_renamed(live, name):
    prediction = live.predict(APPLICANT | {"external_id": name})
    review(live, prediction, {"decision": "approve", "credit_line": 5_000_000})
    path = f"/v1/applicants/{live.everything('/v1/applicants')[-1]['id']}"
    live.call("PATCH", path, {"external_id": "LOAN-1"})
    review(live, prediction, {"decision": "approve", "credit_line": 5000}, method="PUT")
    assert live.get(path).items() >= {"external_id": "LOAN-1", "credit_line": 5000}.items()
    [row] = csv.DictReader(live.get("/v1/predictions?format=csv").splitlines())
    assert row["review.corrections"] == "1"
