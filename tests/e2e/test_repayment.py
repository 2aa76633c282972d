"""A risk analyst's loop on `amex`: from outcomes to a cut-off, and back to the outcomes."""

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, confusion_matrix, roc_auc_score

from tests.support import books
from tests.support.html_tables import tables_of

GRADES = [
    {"name": "A", "up_to": 0.03, "max_line": 20000, "interest_rate": 0.129},
    {"name": "B", "up_to": 0.08, "max_line": 8000, "interest_rate": 0.189},
    {"name": "C", "max_line": 2000, "interest_rate": 0.249},
]


def check_table(table, risks, bad, ages):
    groups = np.digitize(ages, [25, 45])
    for row in table["items"]:
        kept = risks <= row["decline_above"]
        [sound, _], [lost, _] = confusion_matrix(bad, ~kept)
        rates = [kept[groups == group].mean() for group in range(3)]
        expected = {
            "approval_rate": kept.mean(),
            "default_rate": lost / (sound + lost),
            "predicted_default_rate": risks[kept].mean(),
            "total_line": sound + lost,
            "profit": 0.12 * sound - 0.6 * lost,
            "worst_impact_ratio": min(rates) / max(rates),
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert table["best"] == max(table["items"], key=lambda row: row["profit"])
    assert table["best"]["profit"] > table["items"][-1]["profit"]
    assert (table["items"][-1]["approval_rate"], table["in_sample"]) == (1, False)


def check_backtest(found, risks, bad):
    expected = {
        "loans": len(bad),
        "defaults": bad.sum(),
        "predicted_rate": risks.mean(),
        "observed_rate": bad.mean(),
        "auc": roc_auc_score(bad, risks),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_from_outcomes_to_a_cut_off_grades_a_back_test_and_a_retrain(serve, database_url):
    server, schema = serve(database_url), books.schema_of("amex")
    schema["fields"]["age"]["groups"] = [25, 45]
    server.put("/v1/schema", schema)
    server.upload(books.csv_path("amex").read_bytes())
    assert server.upload_outcomes(books.csv_path("amex.outcomes").read_bytes())["created"] == 10_499
    server.retrain()

    held = [row for row in books.held_out_records("amex") if row["defaulted"] is not None]
    applicants = [books.as_applicant(x) | {"external_id": f"N{n}"} for n, x in enumerate(held)]
    risks = np.array([x["default_probability"] for x in server.batch(applicants, "record=false")])
    bad = np.array([row["defaulted"] for row in held])
    figures = server.get("/v1/models/1")["metrics"]["risk"]
    assert figures["brier_out"] == pytest.approx(brier_score_loss(bad, risks))
    table = server.get("/v1/models/1/cutoffs?margin=0.12&loss_rate=0.6")
    check_table(table, risks, bad, [row["age"] for row in held])
    known = tables_of(server.get("/v1/models/1/card"))["Whose outcomes are known"]
    assert [list(row.values())[1:] for row in known.values()] == [["10,499", "0"], ["0", "2,945"]]

    cutoff = table["best"]["decline_above"]
    server.set_policy({"risk": {"decline_above": cutoff}, "grades": GRADES})
    answers = server.batch(applicants)
    by_score = np.array([x["approval_score"] > 0 for x in answers])
    granted = np.array([x["decision"] == "approve" for x in answers])
    grades = np.array([x["grade"] for x in answers])
    assert (granted == by_score & (risks <= cutoff)).all()
    assert (grades == np.select([risks <= 0.03, risks <= 0.08], ["A", "B"], "C")).all()
    turned = by_score & ~granted
    assert {x["kind"] for n in turned.nonzero()[0] for x in answers[n]["reasons"]} == {"risk"}
    flipped = server.get("/v1/models/1/compare/2")["repayment"]["flips"]["approve_to_decline"]
    assert (flipped["loans"], flipped["defaults"]) == (turned.sum(), bad[turned].sum())

    outcomes = [
        {"external_id": f"N{n}", "defaulted": bool(bad[n])} for n in granted.nonzero()[0].tolist()
    ]
    server.post("/v1/outcomes", outcomes, 201)
    found = server.get("/v1/backtest?version=2")
    for whole in (found, *found["by_version"], *found["by_month"]):
        check_backtest(whole, risks[granted], bad[granted])
    assert [row["grade"] for row in found["by_grade"]] == ["A", "B", "C"]
    for row in found["by_grade"]:
        own = granted & (grades == row["grade"])
        check_backtest(row, risks[own], bad[own])
    assert (found["alarms"], found["too_young"], found["without_outcome"]) == ([], True, 0)

    server.retrain(promote=True)
    before, after = server.get("/v1/models/2"), server.get("/v1/models/live")
    assert after["data"]["outcomes"]["loans"] == 10_499 + len(outcomes)
    assert (after["policy"], after["approval"]) == (before["policy"], before["approval"])
    assert server.get(f"/v1/predictions/{answers[0]['id']}/replay")["matches"]
