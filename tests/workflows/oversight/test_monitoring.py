import pytest
import sqlalchemy as sa
from fairlearn.metrics import MetricFrame, demographic_parity_ratio, selection_rate

from service.workflows.cache import wait_for_caches
from service.workflows.oversight.monitoring import monitor
from tests.support import books
from tests.support.api import APPLICANT, WEAK

REFER_ALL = {"refer_between": [0, 1]}


def test_monitoring_needs_one_connection_at_a_time(live):
    """Requests that each hold one and wait for a second would drain the pool."""
    engine, held = live.installation.database.engine, []
    wait_for_caches()
    sa.event.listen(engine, "checkout", lambda *_: held.append(engine.pool.checkedout()))
    monitor(live.installation)
    assert max(held) == 1


def test_rates_count_overrides_by_version(live):
    answers = live.batch([APPLICANT, APPLICANT, APPLICANT, WEAK])
    for answer in answers[2:]:
        live.post(f"/v1/predictions/{answer['id']}/review", {"decision": "decline"})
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


def test_on_hmda_the_groups_agree_with_fairlearn(new_api):
    api, records = new_api().with_book("hmda"), books.records_of("hmda")
    approved = [
        a["decision"] == "approve" for a in api.batch([books.as_applicant(r) for r in records])
    ]
    data = {
        "y_true": approved,
        "y_pred": approved,
        "sensitive_features": [r["afam"] for r in records],
    }
    groups = api.get("/v1/monitoring")["groups"]["afam"]
    expected = MetricFrame(metrics=selection_rate, **data).by_group.to_dict()
    assert {group["group"]: group["approval_rate"] for group in groups} == pytest.approx(expected)
    assert min(g["adverse_impact_ratio"] for g in groups) == pytest.approx(
        demographic_parity_ratio(**data)
    )


def test_a_small_group_is_marked_and_raises_no_alarm(live):
    live.batch([APPLICANT | {"age": 60}] * 40 + [WEAK | {"age": 20}] * 20)
    report = live.get("/v1/monitoring")
    assert [group["too_small"] for group in report["groups"]["age"]] == [True, False]
    assert "adverse_impact" not in books.codes(report["alarms"])
    live.batch([WEAK | {"age": 20}] * 20)
    assert "adverse_impact" in books.codes(live.get("/v1/monitoring")["alarms"])
