"""Applications, loans and risk options, by command."""

import csv
import json

import pytest

from tests.support import books
from tests.support.api import APPLICANT
from tests.support.books import codes

A = APPLICANT | {"external_id": "A"}
TAPE = "external_id,as_of,days_past_due\n"


@pytest.fixture
def run(command, database_url, monkeypatch):
    """Commands on the database of the `api` fixture."""
    monkeypatch.setenv("CREDITLINE_DATABASE_URL", database_url)
    return command


def test_predict_records_trials_of_a_retired_version_until_it_is_allowed(live, run):
    def predict(options):
        done = run(f"predict - --version {options}", input=f"{','.join(A)}\n62000,6,4,9000,A")
        [row] = csv.DictReader(done.stdout.splitlines())
        assert ("recorded as trials" in done.stderr) == (row.get("trial") == "true")
        return row.get("trial") == "true"

    live.retrain()
    assert [predict(x) for x in ("1", "2", "2 --no-record")] == [False, True, False]
    assert run.json("predict - --version 2", input=json.dumps(A))["trial"] is True
    assert run.json("models allow 2")["allowed"] is True
    assert ("allowed" in run("models list").stdout, predict("2")) == (True, False)
    assert "no longer" in run("models allow 2 --undo").stdout
    assert predict("2")
    finals = [bool(x["final"]) for x in live.everything("/v1/predictions")]
    assert finals == [False, True, False, False, True]
    assert "There is no version 9" in run.fails("models allow 9")


def test_predict_records_nothing_of_a_file_that_gives_an_id_to_another_person(live, run):
    live.predict(A | {"subject_id": "P1"})
    for ids in ([("B", "P2"), ("A", "P2")], [("B", "P2"), ("B", "P3")]):
        rows = [APPLICANT | {"external_id": name, "subject_id": who} for name, who in ids]
        message = run.fails("predict -", input=json.dumps(rows))
        assert ("another subject_id" in message, "row 2" in message) == (True, True)
    assert len(live.everything("/v1/predictions")) == 1


def test_a_tape_is_imported_and_corrected(api, run):
    api.post("/v1/applicants", A, 201)
    tape = f"{TAPE}A,2025-03-31,0\nA,2025-02-28,95\n"
    assert "row 4" in run.fails("outcomes import -", input=f"{tape}A,,30")
    assert api.outcomes() == {}
    assert "default_kept" in run("outcomes import -", input=tape).output
    assert api.outcomes() == {"A": (True, "2025-02-28")}
    run("outcomes import - --correct", input=f"{TAPE}A,2025-02-28,9")
    assert api.history("A") == [("2025-02-28", None, 9)]


def test_a_decision_is_erased_by_its_own_id(live, run):
    prediction = live.predict()
    assert "--force" in run.fails(f"erase --prediction-id {prediction['id']}")
    assert run.json(f"erase --prediction-id {prediction['id']} --force")["predictions"] == 1
    live.recorded(prediction, 410)


@pytest.mark.slow
def test_train_inherits_the_risk_options_unless_they_are_given(api, run):
    def trained(options):
        version = run.json(f"train --promote {options}")["version"]
        return tuple(api.get(f"/v1/models/{version}")["options"]["risk"].values())

    api.with_dated_book()
    assert trained("--risk-months 12 --days-past-due 60 --base-rate 0.2") == (12, 60, 0.2)
    assert trained("") == (12, 60, 0.2)
    assert run.json("predict -", input=json.dumps(A))["horizon_months"] == 12
    [row] = csv.DictReader(run("predict -", input=f"{','.join(A)}\n1,1,1,1,B").stdout.splitlines())
    assert row["horizon_months"] == "12"
    for line in ("models show 3", "models cutoffs 3", "models compare 2 3"):
        assert "within 12 months" in " ".join(run(line).stdout.split()), line
    assert trained("--risk-months all") == (None, 60, 0.2)
    assert "Performance window" in run("models compare 3 4").stdout
    assert trained("--base-rate none") == (None, 60, None)
    assert "soon" in run("train --risk-months soon", 2).stderr


def test_a_book_with_sampling_weights_does_not_go_live_without_its_base_rate(api, run):
    loans = [x for x in books.repaid_book(6000) if x["approved"]]
    lines = [f"external_id,{','.join(APPLICANT)},defaulted,sample_weight"]
    for number, x in enumerate(loans):
        if x["defaulted"] or not number % 10:
            cells = map(x.get, ("external_id", *APPLICANT, "defaulted"))
            lines.append(",".join(map(str, (*cells, 1 if x["defaulted"] else 10))))
    book = "\n".join(lines)
    assert "sampling weights" in run("schema infer - --apply", input=book).stderr
    assert "weights_ignored" in codes(run.json("import -", input=book)["warnings"])
    first = run.json("train")
    [found] = [x for x in first["warnings"] if x["code"] == "weights_ignored"]
    assert (found["advice"][0]["option"], first["live"]) == ("base_rate", False)
    true_rate = sum(x["defaulted"] for x in loans) / len(loans)
    second = run.json(f"train --base-rate {true_rate}")
    assert ("weights_ignored" in codes(second["warnings"]), second["live"]) == (False, True)
