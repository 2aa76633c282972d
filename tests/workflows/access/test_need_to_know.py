"""No key reads what its role has no need of."""

from tests.support.api import APPLICANT

AGED = APPLICANT | {"external_id": "A", "age": 77.25}


def test_a_score_key_reads_a_review_without_its_officer_and_notes(live):
    sender, officer = live.key("score"), live.key("officer", "SECRET-NAME")
    prediction = live.predict(AGED, key=sender)
    live.review(prediction, "approve", key=officer, note="SECRET-FIRST")
    live.review(prediction, "decline", method="PUT", key=officer, note="SECRET-SECOND")
    review = live.recorded(prediction, key=sender)["review"]
    officer_decisions = [
        (x["decision"], x["note"], x["officer"]) for x in (*review["history"], review)
    ]
    assert officer_decisions == [("approve", "", ""), ("decline", "", "")]
    for path in ("", "?format=csv", f"/{prediction['id']}", f"/{prediction['id']}?explain=true"):
        by_sender, by_officer = (
            str(live.get(f"/v1/predictions{path}", key=key)) for key in (sender, officer)
        )
        assert (prediction["id"] in by_sender, "SECRET" in by_sender) == (True, False)
        assert ("SECRET-NAME" in by_officer, "SECRET-SECOND" in by_officer) == (True, True)


def test_an_officer_reads_no_monitored_value_but_the_figures_by_group(live):
    officer, auditor, prediction = live.key("officer"), live.key("read"), live.predict(AGED)
    for method in ("POST", "PUT"):
        reviewed = live.review(prediction, "approve", method=method, key=officer)
        assert reviewed["input"] == APPLICANT | {"external_id": "A"}
    for path in (
        *(f"predictions{x}" for x in ("", "?format=csv", f"/{prediction['id']}?explain=true")),
        *(f"applicants{x}" for x in ("?external_id=A", "?external_id=A&format=csv", "/401")),
    ):
        hidden, shown = (str(live.get(f"/v1/{path}", key=key)) for key in (officer, auditor))
        assert ("62000" in hidden, "77.25" in hidden, "77.25" in shown) == (True, False, True), path
    [group] = live.get("/v1/monitoring", key=officer)["final_groups"]["age"]
    assert group["count"] == 1


def test_a_monitored_value_stays_hidden_after_its_field_left_the_schema(live):
    officer, prediction = live.key("officer"), live.predict(AGED)
    live.review(prediction, "approve")
    schema = live.get("/v1/schema")
    del schema["fields"]["age"]
    live.put("/v1/schema", schema)
    for path in ("predictions?", "applicants?external_id=A&"):
        for form in ("json", "csv"):
            seen = str(live.get(f"/v1/{path}format={form}", key=officer))
            assert ("62000" in seen, "77.25" in seen) == (True, False)


def test_an_officer_reads_no_cells_that_an_import_quotes(api):
    book = f"{','.join(APPLICANT)},age\n1,2,3,4,77 yrs\n"
    for query in ("", "skip_invalid=true"):
        api.finished(api.upload(book, query, 202, headers={"Prefer": "respond-async"}))
    for role, count in (("read", 4), ("officer", 0)):
        assert str(api.get("/v1/jobs", key=api.key(role))).count("77 yrs") == count
