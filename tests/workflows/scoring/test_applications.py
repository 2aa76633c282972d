"""Only the right caller, person and version can change an applicant's final decision."""

import csv
import unicodedata

import pytest

from tests.support.api import APPLICANT, WEAK, clock_at
from tests.support.html_tables import tables_of

A, P1, P2 = {"external_id": "A"}, {"subject_id": "P1"}, {"subject_id": "P2"}
BORDERLINE = APPLICANT | {"annual_income": 24000}
REFER_SOME = {"refer_between": [0.1, 0.8]}


def ids(api, **filters):
    return [x["id"] for x in api.everything("/v1/predictions", **filters)]


def infer(api, applicant, version, status=200, **details):
    inputs = [
        {"name": name, "datatype": "BYTES" if name in A else "FP64", "shape": [1], "data": [x]}
        for name, x in applicant.items()
    ]
    path = f"/v2/models/creditline/versions/{version}/infer"
    return api.post(path, {"inputs": inputs}, status, **details)


def test_an_id_is_refused_for_another_person_whoever_sends_it(live):
    live.set_policy(REFER_SOME)
    first, second = live.key("score"), live.key("score")
    referral = live.predict(BORDERLINE | A | P1, key=first)
    for key in (first, second, None):
        assert live.predict(WEAK | A | P2, status=409, key=key)["code"] == "id_in_use"
    assert list(live.batch([APPLICANT, WEAK | A | P2], status=409)["errors"]) == ["1"]
    live.batch([WEAK | {"external_id": "B"} | who for who in (P1, P2)], status=409)
    assert live.post("/v1/applicants", WEAK | A | P2, 409)["code"] == "id_in_use"
    book = f"external_id,subject_id,{','.join(WEAK)}\nA,P2,1,1,1,1"
    assert "another subject_id" in live.upload(book, status=422)["detail"]
    assert ids(live) == ids(live, awaiting_review=True) == [referral["id"]]
    assert live.get("/v1/predictions?external_id=A", key=second)["items"] == []


def test_an_id_belongs_to_the_score_key_that_sent_it_first_until_that_is_revoked(live):
    first = live.post("/v1/admin/keys", {"role": "score", "name": "shop"}, 201)
    second, third = live.key("score"), live.key("score")
    for key in (first["key"], live.key("officer"), first["key"]):
        live.predict(APPLICANT | A | P1, key=key)
        assert live.predict(WEAK | A | P1, status=409, key=second)["code"] == "id_in_use"
    assert "Another key" in infer(live, WEAK | A, 1, 409, key=second)["error"]
    live.call("DELETE", f"/v1/admin/keys/{first['id']}", status=204)
    live.predict(WEAK | A, key=second)
    live.predict(WEAK | A, status=409, key=third)


def test_a_historical_record_keeps_its_id_and_its_default_from_another_person(live):
    record = live.post("/v1/applicants", WEAK | A | P1 | {"defaulted": True}, 201)
    assert live.predict(BORDERLINE | A | P2, status=409)["code"] == "id_in_use"
    assert (ids(live), live.get(f"/v1/applicants/{record['id']}")) == ([], record)
    assert live.recorded(live.predict(BORDERLINE | A | P1))["outcome"] is None


def test_an_id_is_the_same_with_spaces_around_it_and_in_either_unicode_form(live):
    name = "Zoë-1"
    other = f" {unicodedata.normalize('NFD', name)} "
    first = live.predict(APPLICANT | {"external_id": other, "subject_id": other})
    second = live.predict(APPLICANT | {"external_id": name, "subject_id": name})
    assert (first["external_id"], live.recorded(second)["supersedes"]) == (name, first["id"])
    assert ids(live, external_id=other) == ids(live, subject_id=other) == ids(live)
    live.report(other, False)
    live.upload_outcomes(f"external_id,defaulted\n{other},yes")
    assert live.outcomes() == {name: (True, None)}
    live.post("/v1/applicants", WEAK | {"external_id": other}, 201)
    assert live.upload(f"external_id,{','.join(WEAK)}\n{other},1,1,1,1")["updated"] == 1
    assert [x["external_id"] for x in live.everything("/v1/applicants", external_id=other)] == [
        name
    ]


@pytest.mark.parametrize("applicant", [APPLICANT, WEAK], ids=["approved", "declined"])
def test_a_superseded_prediction_cannot_be_reviewed(live, applicant):
    first, second = (live.predict(applicant | A) for _ in range(2))
    for decision in ("approve", "decline"):
        assert live.review(first, decision, 409)["code"] == "superseded"
    assert live.recorded(second)["final"]["by"] == "model"
    assert live.everything("/v1/applicants", external_id="A") == []


def test_only_an_officer_can_approve_what_an_officer_declined(live):
    key = live.key("score")
    live.review(live.predict(APPLICANT | A, key=key), "decline", note="Forged payslip")
    again, weak, last = live.batch([APPLICANT | A, WEAK | A, APPLICANT | A], key=key)
    assert [x["decision"] for x in (again, weak, last)] == ["refer", "decline", "refer"]
    assert [x["reasons"][0]["code"] for x in (again, last)] == ["declined_by_officer"] * 2
    assert (live.recorded(last)["final"], ids(live, awaiting_review=True)) == (None, [last["id"]])
    assert live.get(f"/v1/predictions/{last['id']}/replay")["matches"]
    once = {"headers": {"Idempotency-Key": "once"}, "query": "explain=true"}
    referred = live.predict(APPLICANT | A, **once)
    assert (referred["decision"], live.predict(APPLICANT | A, **once)) == ("refer", referred)
    live.review(referred, "approve")
    assert live.predict(APPLICANT | A)["decision"] == "approve"


def test_the_later_send_supersedes_even_if_the_clock_stepped_back(live):
    with clock_at("2026-03-01T12:01:00Z"):
        first = live.predict(APPLICANT | A)
    with clock_at("2026-03-01T12:00:00Z"):
        second = live.predict(WEAK | A)
    links = [(x["supersedes"], x["superseded_by"]) for x in map(live.recorded, (first, second))]
    assert links == [(None, second["id"]), (first["id"], None)]
    rows = csv.DictReader(live.get("/v1/predictions?format=csv").splitlines())
    assert {x["id"]: x["supersedes"] for x in rows} == {first["id"]: "", second["id"]: first["id"]}
    live.review(first, "decline", 409)


def test_a_score_key_pins_an_earlier_version_only_while_it_is_not_retired(live):
    key = live.key("score")

    def pin(version, status=200):
        return live.predict(query=f"version={version}", status=status, key=key)

    live.retrain(promote=True)
    assert live.recorded(pin(1))["final"]["decision"] == "approve"
    live.post("/v1/admin/rollback")
    assert pin(2, 409)["code"] == "version_retired"
    assert live.set_policy({"line": {"max": 700}}) == 3
    assert pin(1, 409)["code"] == "version_retired"
    assert pin(3)["trial"] is False
    live.post("/v1/admin/rollback")
    assert pin(3, 409)["code"] == "version_retired"
    live.batch([APPLICANT], "version=3", 409, key=key)
    assert "is retired" in infer(live, APPLICANT, 3, 409, key=key)["error"]
    live.retrain()
    pin(4, 403)
    live.promote(2)
    assert pin(2)["trial"] is False


def test_an_admin_allows_a_retired_version_and_takes_that_back(live):
    key, path = live.key("score"), "/v1/admin/models/2/allow"
    live.put("/v1/policy", {"line": {"max": 700}})
    live.post(path, status=403, key=live.key("officer"))
    live.post("/v1/admin/models/9/allow", status=404)
    assert live.post(path)["allowed"] is True
    for sender in (key, None):
        assert (
            live.recorded(live.predict(query="version=2", key=sender))["final"]["credit_line"]
            == 700
        )
    live.call("DELETE", path, status=204)
    live.predict(query="version=2", status=403, key=key)
    assert live.predict(query="version=2")["trial"] is True
    assert [(x["action"], x["detail"]) for x in live.everything("/v1/audit")[:2]] == [
        ("version_disallowed", {"version": 2}),
        ("version_allowed", {"version": 2}),
    ]
    live.post(path)
    live.promote(2)
    live.post("/v1/admin/rollback")
    live.predict(query="version=2", status=409, key=key)


def test_a_trial_changes_no_final_decision(live):
    live.put("/v1/policy", REFER_SOME)
    officer, real = live.key("officer"), live.predict(WEAK | A)
    sent = [APPLICANT | A, BORDERLINE | A, APPLICANT | {"external_id": "B"}]
    trials = live.batch(sent, "version=2", key=officer)
    assert [x["decision"] for x in trials] == ["approve", "refer", "approve"]
    for trial in trials:
        found = live.recorded(trial)
        assert (trial["trial"], found["trial"], found["final"]) == (True, True, None)
        assert (found["supersedes"], found["superseded_by"]) == (None, None)
        assert live.review(trial, "approve", 409)["code"] == "trial"
        live.post("/v1/outcomes", {"prediction_id": trial["id"], "defaulted": True}, 422)
    live.report("B", True, status=422)
    assert live.recorded(real)["superseded_by"] is None
    assert ids(live, awaiting_review=True) == ids(live, final_decision="approve") == []
    assert live.get("/v1/backtest")["without_outcome"] == 0
    rates = live.get("/v1/monitoring")["rates"]
    assert {x["model_version"]: x["final_count"] for x in rates} == {1: 1, 2: 0}
    volumes = tables_of(live.get("/v1/report"))["Volumes"]
    names = ("Final decisions", "Awaiting an officer", "Trials of retired versions")
    assert [volumes[name]["Decisions"] for name in names] == ["1", "0", "3"]
    assert live.recorded(live.predict(WEAK | A))["supersedes"] == real["id"]
    live.predict(WEAK | {"external_id": "B"}, key=live.key("score"))


def test_every_form_of_a_trial_says_that_it_is_one(live):
    live.retrain()
    once = {"headers": {"Idempotency-Key": "once"}, "query": "version=2"}
    assert [live.predict(**once)["trial"] for _ in range(2)] == [True, True]
    assert live.predict(query="version=2&record=false")["trial"] is False
    assert infer(live, APPLICANT, 2)["parameters"] == {"trial": True}
    assert "parameters" not in infer(live, APPLICANT, 1)
    rows = csv.DictReader(live.get("/v1/predictions?format=csv").splitlines())
    expected = [("false", "approve"), ("true", ""), ("true", "")]
    assert [(x["trial"], x["final.decision"]) for x in rows] == expected
