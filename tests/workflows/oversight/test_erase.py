from pathlib import Path

from service.workflows.jobs import attempts
from tests.support.api import APPLICANT


def test_erasure_reaches_every_table_and_respects_retention(live):
    person = APPLICANT | {
        "subject_id": "PERSON-X",
        "external_id": "APP-X",
        "annual_income": 98765.4321,
    }
    once = {"Idempotency-Key": "APP-X"}
    answer, other = live.predict(person, headers=once), live.predict()
    live.predict(person | {"subject_id": None})
    review, written = f"/v1/predictions/{answer['id']}/review", [{"text": "NOTE-X"}]
    live.post(review, {"decision": "decline", "note": "NOTE-X", "reasons": written}, headers=once)
    live.put(review, {"decision": "approve"})
    live.post("/v1/applicants", record := person | {"external_id": None}, 201, headers=once)
    assert (
        live.post("/v1/admin/erase", {"subject_id": "PERSON-X"}, 409)["code"] == "retention_period"
    )
    erased = live.post("/v1/admin/erase", {"subject_id": "PERSON-X", "force": True})
    assert erased == {"records": 2, "predictions": 2, "reviews": 1, "outcomes": 0}
    left = live.dump().encode()
    if (database := live.installation.database).is_sqlite:
        left += b"".join(file.read_bytes() for file in Path(database.url.database).parent.iterdir())
    assert not [
        trace for trace in (b"PERSON-X", b"APP-X", b"98765.4321", b"NOTE-X") if trace in left
    ]
    live.get(f"/v1/predictions/{answer['id']}/replay", 410)
    live.predict(person, status=410, headers=once)
    live.post("/v1/applicants", record, 410, headers=once)
    assert live.get("/v1/monitoring")["rates"][0]["final_count"] == 1
    assert [item["id"] for item in live.everything("/v1/predictions")] == [other["id"]]


def test_the_retention_period_is_a_setting(new_api):
    for months, status in ((25, 200), (1200, 409)):
        api = new_api(retention_months=months)
        api.post(
            "/v1/applicants", APPLICANT | {"external_id": "A", "decided_at": "2015-01-01"}, 201
        )
        api.post("/v1/admin/erase", {"external_id": "A"}, status)


def test_erasing_a_person_spares_another_under_the_same_application_id(live):
    shared = APPLICANT | {"external_id": "A"}
    live.post("/v1/applicants", shared | {"subject_id": "BOB"}, 201)
    live.batch([shared, shared | {"subject_id": "BOB"}, shared | {"subject_id": "ALICE"}])
    erased = live.post("/v1/admin/erase", {"subject_id": "ALICE", "force": True})
    assert erased == {"records": 0, "predictions": 1, "reviews": 0, "outcomes": 0}


def test_an_erasure_waits_for_an_import_that_would_undo_it(api):
    book = ",".join(["external_id", *APPLICANT]) + "\nA,1,2,3,4\n"
    job = api.upload(book, status=202, headers={"Prefer": "respond-async"})
    asked = {"external_id": "A", "force": True}
    assert api.post("/v1/admin/erase", asked, 409)["code"] == "import_running"
    api.finished(job)
    assert api.post("/v1/admin/erase", asked)["records"] == 1


def test_sqlites_log_is_emptied_later_if_a_reader_was_in_the_way(new_api):
    api = new_api()
    database = api.installation.database
    api.post("/v1/applicants", APPLICANT | {"external_id": "APP-X"}, 201)
    with database.read() as reader:
        reader.exec_driver_sql("SELECT * FROM applicants").all()
        api.post("/v1/admin/erase", {"external_id": "APP-X", "force": True})
    files = list(Path(database.url.database).parent.iterdir())
    assert any(b"APP-X" in file.read_bytes() for file in files)
    attempts.tidy(api.installation)
    assert not any(b"APP-X" in file.read_bytes() for file in files)
