import contextvars

import pytest

from tests.support.api import APPLICANT
from tests.support.books import DEFAULT_SCHEMA

RECORD = APPLICANT | {"external_id": "A", "approved": True, "credit_line": 5000}
HEADER = "external_id,annual_income,years_in_residence,years_in_job,current_debt,approved\n"
GOOD = HEADER + "00123,50000,2,3,100,yes\nB,40000,1,1,0,no\n"


def counts(result):
    return [result[name] for name in ("created", "updated", "unchanged", "rejected")]


def test_a_record_is_created_replaced_corrected_and_deleted(api):
    made = api.post("/v1/applicants", RECORD, 201)
    path = f"/v1/applicants/{made['id']}"
    assert api.get(path) == made
    assert api.post("/v1/applicants", RECORD | {"age": 30}, 201)["id"] == made["id"]
    api.call("PATCH", path, {"annual_income": None}, 422)
    api.call("PATCH", path, {"annual_income": 70000, "age": None, "external_id": "Z"})
    assert api.stored() == [RECORD | {"annual_income": 70000, "external_id": "Z"}]
    api.post("/v1/applicants", RECORD, 201)
    api.call("PATCH", path, {"external_id": "A"}, 409)
    api.call("DELETE", path, status=204)
    api.get(path, 404)
    assert api.get("/v1/applicants")["total"] == 1


def test_a_list_is_all_or_nothing_and_identical_records_without_ids_both_count(api):
    assert "1" in api.post("/v1/applicants", [RECORD, RECORD], 422)["errors"]
    assert "1" in api.post("/v1/applicants", [RECORD, {"approved": "yes"}], 422)["errors"]
    assert api.post("/v1/applicants", [APPLICANT, APPLICANT], 201)["created"] == 2
    api.post("/v1/applicants", APPLICANT, 201)
    assert api.stored() == [APPLICANT] * 3


def test_importing_again_changes_nothing_and_a_changed_row_replaces(api):
    twins = GOOD + ",1,1,1,1,no\n" * 2
    assert counts(api.upload(twins, "dry_run=true")) == [4, 0, 0, 0]
    assert api.stored() == []
    assert counts(api.upload(b"\xef\xbb\xbf" + twins.replace("\n", "\r\n").encode())) == [
        4,
        0,
        0,
        0,
    ]
    assert counts(api.upload(None, files={"file": ("book.csv", twins)})) == [0, 0, 4, 0]
    assert counts(api.upload(twins.replace("40000", "41000"))) == [0, 1, 3, 0]
    assert [(r.get("external_id"), r["annual_income"]) for r in api.stored()[:2]] == [
        ("00123", 50000),
        ("B", 41000),
    ]


def test_a_late_bad_row_undoes_the_whole_import(api):
    api.upload(GOOD)
    before = api.stored()
    many = HEADER + "B,1,1,1,1,yes\n" + "".join(f"N{n},1,1,1,1,no\n" for n in range(6000))
    problem = api.upload(many + "X,lots,1,1,1,no\n", status=422)
    assert problem["errors"]["annual_income"] == [
        {"cause": "Must be a number.", "count": 1, "examples": [{"row": 6003, "value": "lots"}]}
    ]
    assert api.stored() == before
    assert counts(api.upload(many + "X,lots,1,1,1,no\nN5,2,2,2,2,no\n", "skip_invalid=true")) == [
        6000,
        1,
        0,
        2,
    ]


def test_ten_thousand_bad_cells_make_a_short_message(api):
    problem = api.upload(
        HEADER + "".join(f"{n},x{n},1,1,1,no\n" for n in range(10_000)), status=422
    )
    assert "9,997 more" in problem["detail"]
    assert len(str(problem)) < 1000


def test_columns_can_be_mapped_or_ignored(api):
    renamed = GOOD.replace("annual_income", "Salary").replace("approved", "Remarks")
    assert '"Salary"' in api.upload(renamed, status=422)["detail"]
    assert counts(api.upload(renamed, "map=Salary=annual_income&ignore_unknown=true")) == [
        2,
        0,
        0,
        0,
    ]
    api.upload(GOOD, status=415, headers={"Content-Type": "image/png"})
    api.upload(None, status=400, files={"other": ("book.csv", GOOD)})


def test_an_import_can_be_a_job(api):
    later = {"Prefer": "respond-async"}
    assert counts(api.finished(api.upload(GOOD, status=202, headers=later))["result"]) == [
        2,
        0,
        0,
        0,
    ]
    failed = api.finished(api.upload(GOOD + "C,-5,1,1,1,no\n", status=202, headers=later))
    assert (failed["status"], "row 4" in failed["error"]) == ("failed", True)
    assert len(api.stored()) == 2


def test_an_export_imports_again_unchanged(api, new_api):
    ids = [
        "=1+1",
        "<script>",
        "-5",
        "'quoted",
        " padded ",
        "NA",
        "007",
        'a,"b"\nc',
        "@x",
        None,
        None,
    ]
    records = [
        RECORD | {"external_id": name, "years_in_job": 1.125, "decided_at": "2024-03-01"}
        for name in ids
    ]
    made = api.post("/v1/applicants", records, 201)["items"]
    api.call("PATCH", f"/v1/applicants/{made[-1]['id']}", {"current_debt": 1e-7})
    exported = api.get("/v1/applicants?format=csv")
    assert "\n'=1+1," in exported
    assert counts(api.upload(exported)) == [0, 0, len(ids), 0]
    other = new_api()
    other.upload(exported)
    assert other.stored() == api.stored()


def test_a_schema_change_never_loses_values_and_names_a_contradiction(api):
    api.upload(GOOD)
    fields = DEFAULT_SCHEMA["fields"]
    stricter = {"fields": fields | {"current_debt": {"type": "number", "max": 50}}}
    conflict = api.put("/v1/schema", stricter, 409)["errors"]["current_debt"]
    assert (conflict["count"], conflict["example"]["value"]) == (1, 100)
    assert api.get("/v1/schema") == DEFAULT_SCHEMA
    api.put("/v1/schema", {"fields": {"pets": {"type": "integer"}}})
    api.put("/v1/schema", stricter, 409)
    api.put("/v1/schema", DEFAULT_SCHEMA)
    assert api.stored()[0]["current_debt"] == 100


@pytest.mark.parametrize("slower", ["record", "schema"])
def test_a_record_and_a_schema_that_contradict_cannot_both_get_in(api, slower):
    """The quicker one gets in after the slower one has checked, and before it writes."""
    schema = api.get("/v1/schema")
    schema["fields"]["age"]["max"] = 50
    steps = {
        "record": lambda: api.http.post("/v1/applicants", json=APPLICANT | {"age": 60}),
        "schema": lambda: api.http.put("/v1/schema", json=schema),
    }
    first, database = steps.pop(slower), api.installation.database
    write = database.write

    def overtaken():
        database.write = write
        assert contextvars.Context().run(*steps.values()).is_success
        return write()

    database.write = overtaken
    assert first().status_code == {"record": 422, "schema": 409}[slower]
