"""What a risk model adds to versions, policy and oversight."""

import csv
import io

import pytest

from service.workflows.oversight.monitoring import check_alarms
from tests.support import books
from tests.support.api import APPLICANT
from tests.support.html_tables import tables_of

POLICY = {
    "risk": {"decline_above": 0.2},
    "grades": [{"name": "=A", "up_to": 0.1, "interest_rate": 0.1}, {"name": "B", "max_line": 900}],
}


def test_a_policy_on_risk_is_refused_where_there_is_no_risk_model(live):
    assert set(live.put("/v1/policy", POLICY, 422)["errors"]) == {"risk", "grades"}
    assert live.get("/v1/models/1/cutoffs", 409)["code"] == "no_risk_model"
    assert live.predict()["default_probability"] is None
    live.with_repaid_book().set_policy(POLICY)
    assert "Needs a risk model" in live.promote(1, 422, keep_policy=True)["detail"]
    job = live.retrain("failed", holdout=0.99)
    assert (job["problem"]["code"], "no risk model" in job["error"]) == ("policy_misfit", True)
    assert live.get("/v1/models/live")["version"] == 3
    assert (
        "“Decline above a risk of”, grade =A, grade B" in live.promote(1)["warnings"][0]["detail"]
    )


@pytest.mark.slow
def test_a_loan_that_the_service_granted_teaches_only_the_risk_model(api):
    api.with_repaid_book()
    loans = [row for row in books.repaid_book(500, seed=1) if row["approved"]]
    api.batch(list(map(books.as_applicant, loans)))
    api.post("/v1/outcomes", [{k: x[k] for k in ("external_id", "defaulted")} for x in loans], 201)
    api.retrain()
    before, after = (api.get(f"/v1/models/{number}") for number in (1, 2))
    assert [after[name] == before[name] for name in ("approval", "line", "risk")] == [1, 1, 0]
    assert after["data"]["outcomes"]["by_service"]["known"] == len(loans)
    assert api.get("/v1/applicants")["total"] == 1500


def test_the_risk_is_in_every_form_of_a_decision(api, new_api):
    api.with_repaid_book().set_policy(POLICY)
    prediction = api.predict(APPLICANT | {"external_id": "N"}, "explain=true")
    assert (prediction["grade"], prediction["interest_rate"]) == ("=A", 0.1)
    assert api.get(f"/v1/predictions/{prediction['id']}/replay")["matches"]
    inputs = [
        {"name": name, "datatype": "FP64", "shape": [1], "data": [x]}
        for name, x in APPLICANT.items()
    ]
    body = {"inputs": inputs, "parameters": {"record": False}}
    outputs = {
        x["name"]: x["data"] for x in api.post("/v2/models/creditline/infer", body)["outputs"]
    }
    assert (outputs["default_probability"], outputs["grade"]) == (
        [prediction["default_probability"]],
        ["=A"],
    )
    api.report("N", False)
    [row] = csv.DictReader(io.StringIO(api.get("/v1/predictions?format=csv")))
    assert (row["grade"], row["outcome.defaulted"]) == ("'=A", "false")
    elsewhere = new_api()
    elsewhere.post("/v1/admin/models/import", api.get("/v1/models/2/export"), 201)
    assert elsewhere.predict()["default_probability"] == prediction["default_probability"]
    assert elsewhere.get("/v1/models/1/cutoffs")["best"] == api.get("/v1/models/2/cutoffs")["best"]


@pytest.mark.slow
def test_an_officers_line_is_held_to_the_grade(api):
    api.with_repaid_book().set_policy(POLICY | {"grades": POLICY["grades"][1:]})
    path, body = f"/v1/predictions/{api.predict()['id']}/review", {"decision": "approve"}
    assert api.post(path, body | {"credit_line": 901})["review"]["outside_policy"] == ["grades"]
    declined = api.put(path, {"decision": "decline", "reasons": [{"code": "risk_current_debt"}]})
    assert declined["final"]["reasons"][0]["kind"] == "risk"


def test_with_no_holdout_the_table_says_so_and_prices_the_recorded_lines(api):
    api.with_repaid_book().retrain(holdout=0)
    table = api.get("/v1/models/2/cutoffs?margin=0.2&loss_rate=0.5")
    assert (api.get("/v1/models/1/cutoffs")["in_sample"], table["in_sample"]) == (False, True)
    loans = [row for row in books.repaid_book() if row["approved"]]
    earned = sum(x["credit_line"] * (-0.5 if x["defaulted"] else 0.2) for x in loans)
    assert table["items"][-1]["profit"] == pytest.approx(earned)
    assert "0.7 for 70%" in api.get("/v1/models/2/cutoffs?loss_rate=70", 422)["detail"]


@pytest.mark.slow
def test_more_defaults_than_predicted_reach_the_report_and_the_alarms(api):
    api.with_repaid_book()
    assert check_alarms(api.installation) == []
    loans = [books.as_applicant(row) for row in books.small_book(200, seed=1)]
    granted = sum(x["decision"] == "approve" for x in api.batch(loans))
    api.post(
        "/v1/outcomes", [{"external_id": x["external_id"], "defaulted": True} for x in loans], 201
    )
    assert [alarm.code for alarm in check_alarms(api.installation)] == ["more_defaults"]
    assert check_alarms(api.installation) == []
    row = tables_of(api.get("/v1/report"))["Back-test"]["All loans"]
    assert (row["Loans"], row["Observed"]) == (str(granted), "100.0%")
    assert api.get("/v1/backtest?until=2020-01-01")["loans"] == 0
    api.get("/v1/backtest?version=9", 404)
