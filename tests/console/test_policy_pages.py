import pytest

from tests.support import books
from tests.support.api import APPLICANT
from tests.support.html_tables import tables_of
from tests.support.visitor import Visitor

SAVE = "Save and see the effect"
RULE = {
    "id": "debt",
    "when": [{"field": "current_debt", "op": ">", "value": 35000}],
    "then": "decline",
}
LIST = {"rules.0.when.0.field": "years_in_job", "rules.0.when.0.op": "in"}


@pytest.mark.parametrize(
    ("typed", "control", "error"),
    [
        ({"rules.0.when.0.field": "current_debt"}, "rules.0.when.0.value", "Is required"),
        ({"rules.0.when.0.value": "5"}, "rules.0.when.0.field", "Is required"),
        ({"rules.0.reason": "Too much"}, "rules.0.when.0.field", "Choose a field"),
        ({"line.caps.0.times": "2"}, "line.caps.0", "a field and a multiple"),
        ({"line.caps.0.field": "annual_income"}, "line.caps.0", "a field and a multiple"),
        ({"line.min": "900", "line.max": "800"}, "line.min", "Is above the largest line"),
        ({"line.max": "4.500"}, "line.max", "Write 4.5 or 4500"),
        ({"cutoff": "60"}, "cutoff", "Do you mean 60%?"),
        ({"refer_between.1": "0.7"}, "refer_between.0", "both ends"),
        ({"refer_between.0": "70%", "refer_between.1": "0,3"}, "refer_between", "must be below"),
        (LIST | {"rules.0.when.0.value": "50,000"}, "rules.0.when.0.value", "semicolons"),
        (LIST | {"rules.0.when.0.value": "100 200"}, "rules.0.when.0.value", "semicolons"),
        (LIST | {"rules.0.when.0.value": "1\r2"}, "rules.0.when.0.value", "on one line"),
        (LIST | {"rules.0.when.0.value": "1" * 140_000}, "rules.0.when.0.value", "on one line"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_stands_beside_its_control_and_saves_nothing(lender, admin, typed, control, error):
    page = admin.open("/policy").press(SAVE, typed)
    assert (page.status, list(page.errors)) == (422, [control])
    assert error in page.errors[control]
    assert all(page.values(SAVE)[name] == text.replace("\r", "") for name, text in typed.items())
    assert len(lender.everything("/v1/models")) == 1


@pytest.mark.slow
def test_an_untouched_form_gives_the_same_policy(new_api):
    lender = new_api().with_repaid_book()
    tests = [{"field": "years_in_job", "op": "not in", "value": [1.125, 2, 0]}, *RULE["when"]]
    policy = {
        "rules": [RULE | {"when": tests, "reason": 'A "quoted"; reason'}],
        "refer_between": [0, 0.625],
        "unfamiliar": "refer",
        "line": {"min": 0, "max": 12.345, "caps": [{"field": "annual_income", "times": 0.00005}]},
        "risk": {"decline_above": 1, "replaces_approval": True},
        "grades": [
            {"name": "1.0", "up_to": 0.1, "interest_rate": 0.129},
            {"name": "B", "interest_rate": 6.9},
        ],
    }
    lender.set_policy(policy)
    page = Visitor(lender).open("/policy").press("Add more rows").press(SAVE)
    assert ("no version was made" in page.text, len(lender.everything("/v1/models"))) == (True, 2)


def test_an_error_follows_its_rule_when_another_is_removed(lender, admin):
    lender.set_policy({"rules": [RULE, RULE | {"id": "other"}]})
    page = admin.open("/policy").press(SAVE, {"rules.0.remove": "on", "rules.1.when.0.value": ""})
    assert (list(page.errors), page.values(SAVE)["rules.0.id"]) == (
        ["rules.0.when.0.value"],
        "other",
    )
    assert "Rule 1 (other), Value: Is required" in page.text


def test_a_draft_reopens_on_top_of_what_has_gone_live(lender, admin):
    effect = admin.open("/policy").press(SAVE, {"line.max": "9000"})
    assert admin.open("/policy").follow("version 2 by admin").values(SAVE)["line.max"] == "9000"
    lender.set_policy({"rules": [RULE]})
    effect.follow("Edit this policy").press(SAVE, {"line.min": "100"}).press("Promote version 4")
    assert lender.get("/v1/policy") == {"rules": [RULE], "line": {"min": 100, "max": 9000}}


def test_a_page_stays_stale_through_its_own_errors(lender, admin):
    page = admin.open("/policy")
    lender.set_policy({"rules": [RULE]})
    refused = page.press(SAVE, {"line.max": "9k"}).press(SAVE, {"line.max": "9000"})
    assert (refused.status, refused.values(SAVE)["rules.0.id"]) == (409, "debt")
    assert "Rule debt – Decline if current debt is over 35000" in refused.text


def test_a_promotion_there_and_back_is_still_reported(lender, admin):
    lender.retrain()
    page = admin.open("/versions/2")
    lender.promote(2)
    lender.post("/v1/admin/rollback")
    assert "admin rolled back to version 1" in page.press("Promote version 2").text
    assert lender.predict()["model_version"] == 1


def test_a_rollback_to_a_version_that_needs_another_field_asks_first(lender, admin):
    fields = {n: x for n, x in books.DEFAULT_SCHEMA["fields"].items() if n != "years_in_job"}
    lender.put("/v1/schema", {"fields": fields})
    lender.retrain(promote=True)
    asked = admin.open("/versions").press("Roll back to version 1")
    assert ("It requires Years in job" in asked.text, lender.get("/v1/models/live")["version"]) == (
        True,
        2,
    )
    asked.press("Roll back anyway")
    assert lender.get("/v1/models/live")["version"] == 1


def test_a_holdout_of_20_comes_back_with_the_note(admin):
    page = admin.open("/data").press("Train a version", {"holdout": 20, "note": "Spring"})
    assert (list(page.errors), page.values("Train a version")["note"]) == (["holdout"], "Spring")


@pytest.mark.parametrize("path", ["/monitoring", "/repayment", "/decisions"])
def test_a_filter_that_is_refused_stays_on_its_page(admin, path):
    assert list(admin.open(f"{path}?version=1.5&since=soon").errors) in (
        ["since", "version"],
        ["version", "since"],
    )


def test_a_version_that_would_bring_a_rule_back_asks_first(lender, admin):
    lender.set_policy({"rules": [RULE]})
    lender.retrain()
    lender.set_policy({})
    asked = admin.open("/versions/3").press("Promote version 3")
    asked.press("Keep the policy in force")
    assert (lender.get("/v1/models/live")["based_on"], lender.get("/v1/policy")) == (3, {})


def test_two_admins_new_rules_on_one_field_both_stay(lender, admin):
    typed = {"rules.0.when.0.field": "current_debt", "rules.0.when.0.op": ">"}
    stale = admin.open("/policy")
    stale.press(SAVE, typed | {"rules.0.when.0.value": 35000}).press("Promote version 2")
    refused = stale.press(SAVE, typed | {"rules.0.when.0.value": 20000, "rules.0.then": "refer"})
    refused.press(SAVE)
    rules = lender.get("/v1/models/3")["policy"]["rules"]
    assert [(x["id"], x["then"]) for x in rules] == [
        ("current_debt", "decline"),
        ("current_debt_2", "refer"),
    ]


def test_a_conflict_is_shown_before_saving_and_on_reopening_a_draft(lender, admin):
    lender.set_policy({"rules": [RULE], "refer_between": [0.3, 0.7]})
    typed = {"rules.0.id": "owed", "refer_between.0": "0.2"}
    page = admin.open("/policy")
    draft = admin.open("/policy").press(SAVE, typed)
    lender.set_policy({"rules": [RULE | {"then": "refer"}], "refer_between": [0.3, 0.8]})
    for refused in (page.press(SAVE, typed), draft.follow("Edit this policy")):
        [(name, row)] = tables_of(refused.html)["Conflicts"].items()
        assert (name, row["Yours"]) == ("Rule debt", "Removed, or renamed")
        assert "then: refer" in row["In force now"]
        assert [refused.values(SAVE)[f"refer_between.{end}"] for end in "01"] == ["0.2", "0.8"]
    assert len(lender.everything("/v1/models")) == 4


def test_a_draft_from_before_a_retrain_asks_and_offers_the_live_weights(lender, admin):
    lender.put("/v1/policy", {"line": {"max": 9000}})
    lender.retrain(promote=True, holdout=0.5)
    asked = admin.open("/versions/2").press("Promote version 2")
    assert "back to the weights of version 1, from those of version 3" in asked.text
    assert "Weights Those of version 3 Those of version 1" in asked.text
    asked.follow("Put its edits on top of the live version").press(SAVE).press("Promote version 4")
    live = lender.get("/v1/models/live")
    assert (live["based_on"], live["policy"]) == (3, {"line": {"max": 9000}})


def test_weights_are_named_by_the_first_version_that_had_them(lender, admin):
    for cutoff in (0.6, 0.7):
        lender.set_policy({"cutoff": cutoff})
    lender.retrain(holdout=0.5)
    assert "Weights Those of version 1 Those of version 4" in admin.open("/compare?b=4").text


def test_confirming_again_after_a_rollback_is_refused_and_can_then_be_done(lender, admin):
    lender.retrain(promote=True, holdout=0.5)
    asked = admin.open("/versions/1").press("Promote version 1")
    for is_repeat in (False, True):
        done = asked.press("Promote it anyway").text
        assert ("admin promoted version 1" in done, "Nothing was done" in done) == (True, is_repeat)
    lender.post("/v1/admin/rollback")
    refused = asked.press("Promote it anyway")
    assert (refused.status, "Nothing was done this time" in refused.text) == (409, True)
    refused.follow("Version 1").press("Promote version 1").press("Promote it anyway")
    assert [x["version"] for x in lender.everything("/v1/promotions")] == [1, 2, 1, 2, 1]


def test_an_erasure_that_is_sent_again_later_does_not_pass_for_done(lender, admin, later):
    sent, typed = APPLICANT | {"external_id": "A"}, {"external_id": "A", "force": "on"}
    lender.predict(sent)
    page = admin.open("/data")
    page.press("Erase for good", typed)
    prediction = lender.predict(sent)
    later(60)
    refused = page.press("Erase for good", typed)
    assert (refused.status, "Erased." in refused.text) == (409, False)
    refused.press("Erase for good")
    lender.recorded(prediction, 410)


@pytest.mark.slow
def test_what_was_typed_survives_the_trip_to_the_cut_offs(new_api):
    lender, there = new_api().with_repaid_book(), "See what each cut-off would earn"
    lender.put("/v1/policy", {"line": {"max": 9000}})
    admin = Visitor(lender)
    typed = {"grades.0.name": "A", "grades.0.interest_rate": "6.9"}
    typed |= {"line.caps.0.times": "5", "line.caps.0.field": "annual_income"}
    page = admin.open("/policy?draft=2").press(there, typed).press("Show", {"margin": "5"})
    assert "Do you mean 5%?" in page.errors["margin"]
    page = page.press("Show", {"margin": "5%"}).press("Back to the policy").press(there)
    page = page.press("0.2").press(SAVE)
    assert (list(page.errors), page.values(SAVE)["margin"]) == (["grades.0.interest_rate"], "5%")
    page.press(SAVE, {"grades.0.interest_rate": "6.9%"})
    assert lender.get("/v1/models/3")["policy"] == {
        "line": {"max": 9000, "caps": [{"field": "annual_income", "times": 5}]},
        "risk": {"decline_above": 0.2},
        "grades": [{"name": "A", "interest_rate": 0.069}],
    }
    linked = admin.open("/versions/1/cutoffs?margin=0.15").follow("0.2")
    assert "earns 0.15 times" in linked.press(there).text
