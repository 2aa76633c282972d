import pytest
import sqlalchemy as sa
from fairlearn.metrics import MetricFrame, demographic_parity_ratio, selection_rate

from service.workflows.cache import wait_for_caches
from service.workflows.oversight.monitoring import monitor
from tests.support import books
from tests.support.api import APPLICANT, WEAK
from tests.support.scorecards import rule

REFER_ALL = {"refer_between": [0, 1]}


def test_monitoring_needs_one_connection_at_a_time(live):
    """Requests that each hold one and wait for a second would drain the pool."""
    engine, held = live.installation.database.engine, []
    wait_for_caches()
    sa.event.listen(engine, "checkout", lambda *_: held.append(engine.pool.checkedout()))
    monitor(live.installation)
    assert max(held) == 1


def test_rates_count_overrides_by_version(live):
    predictions = live.batch([APPLICANT, APPLICANT, APPLICANT, WEAK])
    for prediction in predictions[2:]:
        live.review(prediction, "decline")
    live.set_policy(REFER_ALL)
    live.predict()
    second, first = live.get("/v1/monitoring")["rates"]
    assert (first["approval_rate"], first["override_rate"], second["referral_rate"]) == (
        0.75,
        0.25,
        1,
    )
    assert live.get("/v1/monitoring?until=2020-01-01")["rates"] == []


def test_on_amex_only_a_doubled_income_raises_an_alarm(new_api):
    api = new_api()
    api.put("/v1/schema", books.schema_of("amex"))
    api.upload(books.csv_path("amex").read_bytes())
    api.retrain()
    held = books.held_out_records("amex")
    assert len(held) == api.get("/v1/models/1")["data"]["holdout_rows"]
    api.batch([books.as_applicant(row) for row in held])
    assert api.get("/v1/monitoring")["alarms"] == []
    api.retrain(promote=True)
    api.batch(
        [books.as_applicant(row) | {"annual_income": 2 * row["annual_income"]} for row in held]
    )
    inputs = api.get("/v1/monitoring")["drift"]["inputs"]
    assert [name for name in inputs if inputs[name]["alarm"]] == ["annual_income"]


def check_against_fairlearn(groups, approved, records):
    data = {
        "y_true": approved,
        "y_pred": approved,
        "sensitive_features": [r["afam"] for r in records],
    }
    expected = MetricFrame(metrics=selection_rate, **data).by_group.to_dict()
    assert {x["group"]: x["approval_rate"] for x in groups["afam"]} == pytest.approx(expected)
    worst = min(group["adverse_impact_ratio"] for group in groups["afam"])
    assert worst == pytest.approx(demographic_parity_ratio(**data))
    return worst


def test_on_hmda_every_group_figure_is_after_policy_and_agrees_with_fairlearn(new_api):
    api, records = new_api().with_book("hmda"), books.records_of("hmda")
    applicants = [books.as_applicant(record) for record in records]

    def approved_by(version):
        return [x["decision"] == "approve" for x in api.batch(applicants, f"version={version}")]

    before = approved_by(1)
    after = approved_by(api.set_policy({"cutoff": 0.85}))
    api.retrain()
    monitoring, compared = api.get("/v1/monitoring"), api.get("/v1/models/1/compare/2")["groups"]
    stated = [api.get(f"/v1/models/{version}")["report"]["groups"] for version in (1, 2, 3)]
    for groups in (stated[0], compared["a"]):
        assert check_against_fairlearn(groups, before, records) > 0.8
    for groups in (*stated[1:], compared["b"], monitoring["groups"], monitoring["final_groups"]):
        assert (ratio := check_against_fairlearn(groups, after, records)) < 0.75
    assert f"{ratio:.3f}" in api.get("/v1/models/2/card")
    assert [(x["code"], x["field"]) for x in monitoring["alarms"]] == [("adverse_impact", "afam")]


@pytest.mark.slow
def test_officers_who_decline_one_groups_referrals_raise_an_alarm(live):
    live.set_policy(REFER_ALL)
    predictions = live.batch([APPLICANT | {"age": age} for age in [30, 70] * 40])
    live.retrain(promote=True, holdout=0.5)
    for index, prediction in enumerate(predictions[:70]):
        verdict = "decline" if index % 2 and index > 10 else "approve"
        live.review(prediction, verdict)
    report = live.get("/v1/monitoring")
    assert [
        (x["count"], x["approval_rate"], x["alarm"]) for x in report["final_groups"]["age"]
    ] == [
        (35, 1, False),
        (35, 5 / 35, True),
    ]
    assert [(x["code"], x["final"]) for x in report["alarms"]] == [("adverse_impact", True)]
    assert report["rates"][0]["final_approval_rate"] == 40 / 70
    assert live.get("/v1/monitoring?version=1")["final_groups"] == {"age": []}


def test_only_a_training_on_other_records_clears_drift(live):
    rows = [books.as_applicant(row) for row in books.small_book(200, seed=1)]
    live.batch([row | {"annual_income": 3 * row["annual_income"]} for row in rows])
    alarms = live.get("/v1/monitoring")["alarms"]
    assert "input_drift" in books.codes(alarms)
    for cutoff in (0.6, 0.7):
        live.set_policy({"cutoff": cutoff})
        assert live.get("/v1/monitoring")["alarms"] == alarms
    live.retrain(promote=True)
    assert live.get("/v1/monitoring")["alarms"] == alarms
    live.post("/v1/applicants", books.small_book(seed=2), 201)
    live.retrain(promote=True)
    assert live.get("/v1/monitoring")["alarms"] == []


def test_a_field_that_a_rule_reads_can_be_monitored_too(api):
    age = {"type": "number", "use": "rules", "monitor": True, "groups": [25, 62]}
    api.put("/v1/schema", {"fields": books.DEFAULT_SCHEMA["fields"] | {"age": age}})
    api.with_small_book().set_policy(rule(("age", "<", 25)))
    api.batch([APPLICANT | {"age": x} for x in (24, 25, 62)])
    groups = api.get("/v1/monitoring")["groups"]["age"]
    assert [group["approval_rate"] for group in groups] == [0, 1, 1]


def test_a_small_group_is_marked_and_raises_no_alarm(live):
    live.batch([APPLICANT | {"age": 60}] * 40 + [WEAK | {"age": 20}] * 20)
    report = live.get("/v1/monitoring")
    assert [group["too_small"] for group in report["groups"]["age"]] == [True, False]
    assert "adverse_impact" not in books.codes(report["alarms"])
    live.batch([WEAK | {"age": 20}] * 20)
    assert "adverse_impact" in books.codes(live.get("/v1/monitoring")["alarms"])


def test_an_application_that_is_sent_again_is_counted_but_is_no_evidence(live):
    live.batch([APPLICANT | {"age": 60}] * 40)
    for _ in range(4):
        live.batch([WEAK | {"age": 20, "external_id": str(n)} for n in range(10)])
    young, _ = live.get("/v1/monitoring")["groups"]["age"]
    assert (young["count"], young["approval_rate"], young["alarm"]) == (40, 0, False)


def test_the_evidence_is_the_last_send_that_the_version_answered(live):
    def send(young, old):
        live.batch([WEAK | young | {"external_id": f"young {n}"} for n in range(30)])
        live.batch([APPLICANT | old | {"external_id": f"old {n}"} for n in range(30)])

    def alarms():
        return [
            x["group"] for x in live.get("/v1/monitoring?version=1")["groups"]["age"] if x["alarm"]
        ]

    send({"age": None}, {"age": None})
    send({"age": 20}, {"age": 60})
    assert alarms() == ["20"]
    live.retrain(promote=True)
    send({"age": 20}, {"age": 60})
    assert alarms() == ["20"]
