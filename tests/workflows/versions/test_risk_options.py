"""What a probability of default means, and that it goes on meaning that."""

import csv

import pytest

from tests.support import books
from tests.support.api import APPLICANT, clock_at
from tests.support.html_tables import tables_of
from tests.support.visitor import Visitor

RISK = {"months": 6, "days_past_due": 60, "base_rate": 0.2}


@pytest.mark.slow
def test_a_retrain_inherits_the_live_risk_options_and_a_comparison_lists_a_change(api):
    job = api.with_dated_book(**RISK).retrain(promote=True)
    first, second = (api.get(f"/v1/models/{number}") for number in (1, 2))
    assert job["options"]["risk"] == second["options"]["risk"] == RISK
    assert (second["risk"], second["risk"]["horizon_months"]) == (first["risk"], 6)
    assert api.get("/v1/models/1/compare/2")["changes"]["risk"] == {}
    api.retrain(risk={"months": None})
    lifetime = api.get("/v1/models/3")
    assert lifetime["options"]["risk"] == RISK | {"months": None}
    horizon = lifetime["risk"]["horizon_months"]
    assert horizon > 12
    changed = {"months": {"from": 6, "to": None}, "horizon_months": {"from": 6, "to": horizon}}
    assert api.get("/v1/models/2/compare/3")["changes"]["risk"] == changed
    assert api.promote(3)["changes"]["risk"] == changed


def test_a_queued_retrain_inherits_from_the_version_that_is_live_when_it_runs(live):
    asked = ({"promote": True, "risk": RISK}, {"risk": {"base_rate": None}})
    _, second = (live.post("/v1/admin/retrain", options, 202) for options in asked)
    live.finished(second)
    assert live.get("/v1/models/3")["options"]["risk"] == RISK | {"base_rate": None}


@pytest.mark.slow
def test_every_place_that_shows_a_probability_says_which_period_it_covers(api):
    once, sent = {"headers": {"Idempotency-Key": "once"}}, APPLICANT | {"external_id": "A"}
    prediction = api.with_dated_book(months=9).predict(sent, **once)
    inputs = [
        {"name": k, "datatype": "FP64", "shape": [1], "data": [x]} for k, x in APPLICANT.items()
    ]
    api.report("A", False)
    for found in (
        prediction,
        api.predict(sent, **once),
        api.predict(query="record=false&explain=true"),
        *api.batch([APPLICANT]),
        api.review(prediction, "approve"),
        api.recorded(prediction),
        api.post("/v2/models/creditline/infer", {"inputs": inputs})["parameters"],
        *api.everything("/v1/predictions"),
        api.get("/v1/models/1/cutoffs"),
        *api.get("/v1/backtest")["by_version"],
    ):
        assert found["horizon_months"] == 9
    rows = csv.DictReader(api.get("/v1/predictions?format=csv").splitlines())
    assert {row["horizon_months"] for row in rows} == {"9"}
    assert "covers 9 months" in api.get("/v1/models/1/export?format=sql")
    for path in ("models/1/card", "report"):
        assert "within 9 months" in api.get(f"/v1/{path}"), path
    admin = Visitor(api)
    for page in (
        admin.open("/try").press("Decide", {f"field.{k}": x for k, x in APPLICANT.items()}),
        admin.open("/repayment").follow("Choose a cut-off"),
        *map(
            admin.open, (f"/decisions/{prediction['id']}", "/versions/1", "/policy", "/repayment")
        ),
    ):
        assert "within 9 months" in page.text, page.url


def test_loans_without_dates_give_no_period(api):
    api.post("/v1/applicants", [x | {"decided_at": None} for x in books.repaid_book()], 201)
    api.retrain()
    prediction = api.predict()
    assert (prediction["default_probability"] > 0, prediction["horizon_months"]) == (True, None)
    assert api.get("/v1/models/1")["risk"]["horizon_months"] is None
    api.post("/v1/outcomes", {"prediction_id": prediction["id"], "defaulted": False}, 201)
    assert api.get("/v1/backtest")["predicted_rate"] == pytest.approx(
        prediction["default_probability"]
    )
    assert "the lifetime risk" in Visitor(api).open("/repayment").text


def test_the_amounts_that_a_comparison_lends_and_loses_follow_each_policy(api):
    api.with_repaid_book().put("/v1/policy", {"line": {"max": 1000}})
    found = api.get("/v1/models/1/compare/2")["repayment"]
    a, b = found["a"], found["b"]
    assert (b["loans"], b["defaults"]) == (a["loans"], a["defaults"])
    assert b["total_line"] == 1000 * b["loans"]
    assert b["defaulted_line"] == pytest.approx(1000 * b["defaults"])
    assert a["total_line"] > 5 * b["total_line"] > 0
    assert a["defaulted_line"] > 5 * b["defaulted_line"] > 0


def test_vintages_give_each_quarters_default_rate_by_months_on_book(live):
    tape = ["external_id,as_of,days_past_due"]
    for month, defaults in (("01", ["03-15", "06-15"]), ("05", ["08-15"])):
        names = [f"{month}-{n}" for n in range(10)]
        with clock_at(f"2025-{month}-15T12:00:00Z"):
            live.batch([APPLICANT | {"external_id": name} for name in names])
        tape += [f"{name},2025-{day},90" for name, day in zip(names, defaults, strict=False)]
        tape += [f"{name},2025-08-15,0" for name in names[len(defaults) :]]
    live.upload_outcomes("\n".join(tape))
    curves = {
        x["quarter"]: {point["months_on_book"]: point["default_rate"] for point in x["curve"]}
        for x in live.get("/v1/backtest")["vintages"]
    }
    assert curves == {
        "2025-Q1": pytest.approx(dict(enumerate([0, 0, 0.1, 0.1, 0.1, 0.2, 0.2, 0.2]))),
        "2025-Q2": pytest.approx(dict(enumerate([0, 0, 0, 0.1]))),
    }
    for page in (live.get("/v1/report?since=2025-01-01"), Visitor(live).open("/repayment").html):
        rows = tables_of(page)["Back-test by vintage"].values()
        assert [list(x.values()) for x in rows] == [
            ["2025-Q1", "10", "2", "10.0%", "20.0%"],
            ["2025-Q2", "10", "1", "10.0%", "–"],
        ]
        assert "Vintage curves" in page
