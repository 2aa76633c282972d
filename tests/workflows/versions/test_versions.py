import json

from service.domain.versions.formats import FORMAT
from tests.support import books
from tests.support.api import APPLICANT, WEAK
from tests.support.books import DEFAULT_SCHEMA, codes, small_book


def test_with_no_records_the_job_fails_and_says_why(api):
    assert "Import past applications" in api.retrain("failed")["error"]
    assert api.get("/v1/models")["items"] == []
    assert (
        "pocket.iterations"
        in api.post("/v1/admin/retrain", {"pocket": {"iterations": 10**6}}, 422)["detail"]
    )


def test_a_first_version_with_a_blocking_warning_does_not_go_live_by_itself(api):
    api.post("/v1/applicants", small_book(20), 201)
    assert "too_few_rows" in api.retrain()["result"]["not_promoted_because"]
    api.predict(status=409)
    api.promote(1)
    assert api.predict()["model_version"] == 1


def test_a_book_of_approvals_gives_a_line_model_that_refers_and_leaves_the_live_one(live):
    live.post("/v1/applicants", [row | {"approved": True} for row in small_book()], 201)
    assert "no_approval_model" in codes(live.retrain()["result"]["warnings"])
    prediction = live.predict(query="version=2")
    assert (
        prediction["decision"],
        prediction["approval_score"],
        prediction["credit_line"] > 0,
    ) == (
        "refer",
        None,
        True,
    )
    assert live.predict()["model_version"] == 1


def test_promotions_and_rollbacks_are_a_stack_with_a_history(live):
    for version in (2, 3):
        live.retrain()
        live.post(f"/v1/admin/models/{version}/promote", key=live.key("admin", "risk"))
    assert [live.post("/v1/admin/rollback")["live_version"] for _ in range(2)] == [2, 1]
    assert live.post("/v1/admin/rollback", status=409)["code"] == "nothing_to_roll_back"
    assert live.get("/v1/models/live")["version"] == live.predict()["model_version"] == 1
    history = live.everything("/v1/promotions")
    assert [(step["action"], step["version"], step["actor"]) for step in history] == [
        ("rollback", 1, "admin"),
        ("rollback", 2, "admin"),
        ("promote", 3, "risk"),
        ("promote", 2, "risk"),
        ("promote", 1, "admin"),
    ]
    assert all(step["at"].endswith("Z") for step in history)
    interval = live.get("/v1/models/3")["metrics"]["approval"]["error_out_interval"]
    assert interval["versions_compared"] == 3


def test_a_newly_required_field_needs_force(live):
    live.put("/v1/schema", {"fields": DEFAULT_SCHEMA["fields"] | {"pets": {"type": "integer"}}})
    assert not live.retrain(promote=True)["result"]["promoted"]
    assert list(live.promote(2, 409)["errors"]) == ["pets"]
    assert live.promote(2, force=True)["changes"]["fields"]["added"] == ["pets"]


def test_a_policy_waits_for_the_first_training_and_then_makes_versions(api):
    assert api.put("/v1/policy", {"line": {"max": 700}})["model_version"] is None
    assert api.with_small_book().predict()["credit_line"] == 700
    assert api.put("/v1/policy", {"line": {"max": 600}})["model_version"] == 2
    assert api.get("/v1/policy") == {"line": {"max": 700}}
    assert api.promote(2)["changes"]["policy"] == {
        "line": {"from": {"max": 700}, "to": {"max": 600}}
    }
    api.retrain(promote=True)
    assert api.predict()["credit_line"] == 600
    assert api.put("/v1/policy", {"cutoff": 2}, 422)["code"] == "invalid_policy"


def test_a_version_moves_between_installations_unless_damaged(live, new_api):
    exported, production = live.get("/v1/models/1/export"), new_api()
    edited = json.loads(json.dumps(exported).replace('"weight": 0.', '"weight": 1.'))
    for bad, code in (
        (edited, "damaged_model"),
        ([], "damaged_model"),
        (exported | {"format": FORMAT + 1}, "newer_format"),
    ):
        assert production.post("/v1/admin/models/import", bad, 422)["code"] == code
    assert production.post("/v1/admin/models/import", exported, 201)["promoted"]
    for here, there in zip(
        *(api.batch([APPLICANT, WEAK], "record=false") for api in (live, production)), strict=True
    ):
        assert here | {"created_at": ""} == there | {"created_at": ""}


def test_the_model_card_is_whole_and_self_contained(live):
    live.retrain(note="<script>alert(1)</script>")
    card, version = live.get("/v1/models/2/card"), live.get("/v1/models/2")
    assert not [mark for mark in ("<script", "src=", "href=", "url(") if mark in card]
    assert version["line"]["terms"]
    assert all(f"{term['weight']:+.7g}" in card for term in version["line"]["terms"])
    assert all(
        part in card
        for part in ("Method", "Limits", "Policy", "By age", "<svg", "not the risk of default")
    )


def test_a_first_promotion_says_that_it_drops_a_policy_set_after_its_training(api):
    api.post("/v1/applicants", books.small_book()[:30], 201)
    assert not api.retrain()["result"]["promoted"]
    api.put("/v1/policy", {"cutoff": 0.7})
    assert api.promote(1)["changes"]["policy"] == {"cutoff": {"from": 0.7, "to": None}}
