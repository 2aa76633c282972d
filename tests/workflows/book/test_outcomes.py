import pytest

from service.domain import clock
from tests.support.api import APPLICANT
from tests.support.books import codes

RECORD = APPLICANT | {"approved": True, "decided_at": "2025-03-10T15:00:00Z"}
BOOK = f"external_id,{','.join(APPLICANT)}"


@pytest.fixture
def stored(api):
    api.post("/v1/applicants", [RECORD | {"external_id": name} for name in "ABC"], 201)
    return api


def counts(reply):
    return reply["created"], reply["updated"], reply["unchanged"]


def test_a_default_stays_until_its_loan_is_deleted(stored):
    for defaulted, as_of, stands in (
        (False, "2025-03-10", (False, "2025-03-10")),
        (True, "2025-09-30", (True, "2025-09-30")),
        (False, "2025-06-30", (True, "2025-09-30")),
        (True, None, (True, "2025-09-30")),
        (False, None, (True, "2025-09-30")),
    ):
        reply = stored.report("A", defaulted, as_of)
        assert (reply["defaulted"], reply["as_of"]) == stands
        assert stored.outcomes() == {"A": stands}
    assert [record.get("defaulted") for record in stored.stored()] == [True, None, None]
    stored.call("DELETE", f"/v1/outcomes/{reply['id']}", status=204)
    assert stored.outcomes() == {}
    assert stored.report("A", False)["defaulted"] is False


@pytest.mark.parametrize(
    ("name", "defaulted", "as_of", "words"),
    [
        ("nobody", True, None, "No historical record and no recorded prediction"),
        ("B", True, "2025-03-09", "before the day on which"),
        ("B", True, "2999-01-01", "in the future"),
        ("A", False, "2025-06-30", "contradict each other"),
        ("A", False, None, "contradict each other"),
        ("B", None, None, "defaulted"),
        ("B", "perhaps", None, "perhaps"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(stored, name, defaulted, as_of, words):
    keys, rows = ("external_id", "defaulted", "as_of"), [("A", True, "2025-06-30")]
    rows += [("C", False, None), (name, defaulted, as_of)]
    refusal = stored.post("/v1/outcomes", [dict(zip(keys, x, strict=True)) for x in rows], 422)
    assert words in refusal["detail"]
    assert "2" in refusal["errors"]
    text = "\n".join(",".join("" if x is None else str(x) for x in row) for row in [keys, *rows])
    for query in ("", "dry_run=true"):
        detail = stored.upload_outcomes(text, query, 422)["detail"]
        assert words in detail
        assert "row 4" in detail
    assert stored.outcomes() == {}
    assert stored.upload_outcomes(text, "skip_invalid=true")["rejected"] == 1 + (name == "A")
    assert set(stored.outcomes()) == {"A", "C"} - {name}


def test_rows_far_apart_are_a_history_or_a_contradiction(stored):
    between = "B,no,2025-04-01\n" * 12_000
    start = f"external_id,defaulted,as_of\nC,no,\nA,yes,2025-09-30\n{between}"
    assert "row 12004" in stored.upload_outcomes(f"{start}C,yes,", status=422)["detail"]
    assert stored.outcomes() == {}
    assert counts(stored.upload_outcomes(f"{start}A,no,2025-06-30")) == (3, 1, 11_999)
    assert stored.outcomes()["A"] == (True, "2025-09-30")


def test_a_spreadsheets_file_reads_as_a_book_does_now_or_as_a_job(stored):
    text = "Outcomes\n\nLoan;Defaulted;As of;Branch\nA;Y;30.09.2025;Süd\nB;N;01.10.2025;Ost\n"
    content, query = text.encode("cp1252"), "map=Loan=external_id&ignore_unknown=true"
    assert "Branch" in stored.upload_outcomes(content, "map=Loan=external_id", 422)["detail"]
    assert counts(stored.upload_outcomes(content, f"{query}&dry_run=true")) == (2, 0, 0)
    assert stored.outcomes() == {}
    job = stored.upload_outcomes(content, query, 202, headers={"Prefer": "respond-async"})
    assert counts(stored.finished(job)["result"]) == (2, 0, 0)
    assert stored.outcomes() == {"A": (True, "2025-09-30"), "B": (False, "2025-10-01")}
    assert counts(stored.upload_outcomes(content, query)) == (0, 0, 2)


def test_importing_a_book_again_never_loses_an_outcome(api):
    with_outcomes = f"{BOOK},defaulted\nA,1,1,1,1,no\nB,2,2,2,2,yes\nC,3,3,3,3,no"
    api.upload(with_outcomes)
    api.report("A", True, "2025-09-30")
    expected = {"A": (True, "2025-09-30"), "B": (True, None), "C": (False, None)}
    assert codes(api.upload(with_outcomes)["warnings"]) == {"default_kept"}
    api.upload(f"{BOOK}\nA,9,1,1,1\nB,9,2,2,2")
    api.upload(f"{BOOK},defaulted\nA,8,1,1,1,\nB,8,2,2,2,")
    api.post("/v1/applicants", APPLICANT | {"external_id": "B"}, 201)
    assert api.outcomes() == expected
    assert counts(api.upload(f"{BOOK},defaulted\nC,3,3,3,3,yes")) == (0, 1, 0)
    api.report("C", True)
    api.upload(with_outcomes)
    assert api.outcomes()["C"] == (True, None)


def test_a_book_without_ids_gains_its_outcomes_and_both_exports_come_back(api):
    api.upload(f"{BOOK}\n,1,1,1,1\n,1,1,1,1\n=A,2,2,2,2")
    again = api.upload(f"{BOOK},defaulted\n,1,1,1,1,yes\n,1,1,1,1,no\n=A,2,2,2,2,no")
    assert counts(again) == (0, 3, 0)
    assert counts(api.upload(api.get("/v1/applicants?format=csv"))) == (0, 0, 3)
    assert counts(api.upload_outcomes(api.get("/v1/outcomes?format=csv"))) == (0, 0, 3)
    assert [record["defaulted"] for record in api.stored()] == [True, False, False]


def test_an_outcome_follows_its_record_through_a_correction_and_a_deletion(stored):
    stored.report("A", True, "2025-09-30")
    stored.call("PATCH", "/v1/applicants/1", {"external_id": "Z", "age": 30})
    stored.call("PATCH", "/v1/applicants/2", {"defaulted": False})
    assert stored.outcomes() == {"Z": (True, "2025-09-30"), "B": (False, None)}
    stored.call("DELETE", "/v1/applicants/1", status=204)
    stored.call("PATCH", "/v1/applicants/2", {"defaulted": None})
    assert stored.outcomes() == {}


def test_an_outcome_goes_to_a_recorded_prediction_and_stays_there(live):
    first, _ = (live.predict(APPLICANT | {"external_id": "N"}) for _ in range(2))
    live.predict(APPLICANT | {"external_id": "what-if"}, "record=false")
    live.report("what-if", True, status=422)
    live.report("N", True, "2025-01-01", 422)
    assert live.report("N", False, clock.now()[:10])["prediction_id"] == first["id"]
    live.predict(APPLICANT | {"external_id": "N"})
    assert live.report("N", True)["prediction_id"] == first["id"]
    assert live.get(f"/v1/predictions/{first['id']}")["outcome"]["defaulted"] is True
    # An old loan that is merely scored again was not this service's decision.
    live.predict(APPLICANT | {"external_id": "R0-1"})
    assert live.report("R0-1", True)["prediction_id"] is None
    assert live.get("/v1/backtest")["loans"] == 1


def test_a_reviewed_loan_counts_once_in_training_and_in_the_back_test(live):
    prediction = live.predict(APPLICANT | {"external_id": "N"})
    live.post(f"/v1/predictions/{prediction['id']}/review", {"decision": "approve"})
    outcome = live.report("N", True)
    assert (outcome["record_id"], outcome["prediction_id"]) == (401, prediction["id"])
    live.retrain()
    assert live.get("/v1/models/2")["data"]["outcomes"]["loans"] == 1
    assert live.get("/v1/backtest")["defaults"] == 1


def test_erasure_reaches_outcomes_and_the_audit_log_holds_no_id(live):
    live.post("/v1/applicants", RECORD | {"external_id": "SECRET-1", "subject_id": "P"}, 201)
    live.predict(APPLICANT | {"external_id": "SECRET-2", "subject_id": "P"})
    once = {"headers": {"Idempotency-Key": "SECRET-3"}}
    assert live.report("SECRET-1", True, **once) == live.report("SECRET-1", True, **once)
    live.report("SECRET-1", False, status=409, **once)
    live.upload_outcomes("external_id,defaulted\nSECRET-2,no\nR0-1,no")
    assert live.post("/v1/admin/erase", {"subject_id": "P", "force": True})["outcomes"] == 2
    assert list(live.outcomes()) == ["R0-1"]
    assert "SECRET" not in live.dump()
    live.report("SECRET-1", True, status=410, **once)
    actions = [entry["action"] for entry in live.everything("/v1/audit")]
    assert actions[:3] == ["erased", "outcomes_imported", "outcomes_added"]


def test_a_lenders_own_fields_may_have_the_new_names(api):
    fields = {name: {"type": "number"} for name in ("as_of", "grade", "default_probability")}
    api.put("/v1/schema", {"fields": fields})
    api.upload("external_id,as_of,grade,default_probability,defaulted\nA,1,2,3,no")
    api.upload_outcomes("external_id,defaulted,as_of\nA,yes,2025-09-30")
    assert api.stored() == [
        {"external_id": "A", "as_of": 1, "grade": 2, "default_probability": 3, "defaulted": True}
    ]
