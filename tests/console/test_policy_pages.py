import pytest

from tests.support import books
from tests.support.visitor import Visitor

SAVE = "Save and see the effect"
RULE = {
    "id": "debt",
    "when": [{"field": "current_debt", "op": ">", "value": 35000}],
    "then": "decline",
}
LIST = {"rules.0.when.0.field": "years_in_job", "rules.0.when.0.op": "in"}


@pytest.mark.parametrize(
    ("typed", "control", "fault"),
    [
        ({"rules.0.when.0.field": "current_debt"}, "rules.0.when.0.value", "Fill this in"),
        ({"rules.0.when.0.value": "5"}, "rules.0.when.0.field", "Fill this in"),
        ({"rules.0.reason": "Too much"}, "rules.0.when.0.field", "Choose a field"),
        ({"line.caps.0.times": "2"}, "line.caps.0.field", "Fill this in"),
        ({"line.caps.0.field": "annual_income"}, "line.caps.0.times", "Fill this in"),
        ({"line.min": "900", "line.max": "800"}, "line.min", "Is above the largest line"),
        ({"line.max": "4.500"}, "line.max", "Write 4.5 or 4500"),
        ({"refer_between.1": "0.7"}, "refer_between.0", "both ends"),
        ({"refer_between.0": "70%", "refer_between.1": "0,3"}, "refer_between", "must be below"),
        (LIST | {"rules.0.when.0.value": "50,000"}, "rules.0.when.0.value", "semicolons"),
        (LIST | {"rules.0.when.0.value": "100 200"}, "rules.0.when.0.value", "semicolons"),
        (LIST | {"rules.0.when.0.value": "1\r2"}, "rules.0.when.0.value", "on one line"),
        (LIST | {"rules.0.when.0.value": "1" * 140_000}, "rules.0.when.0.value", "on one line"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_stands_beside_its_control_and_saves_nothing(lender, admin, typed, control, fault):
    page = admin.open("/policy").press(SAVE, typed)
    assert (page.status, list(page.faults)) == (422, [control])
    assert fault in page.faults[control]
    assert all(page.values(SAVE)[name] == text.replace("\r", "") for name, text in typed.items())
    assert len(lender.everything("/v1/models")) == 1


def test_an_untouched_form_gives_the_same_policy(new_api):
    lender = new_api().with_repaid_book()
    tests = [{"field": "years_in_job", "op": "not in", "value": [1.125, 2, 0]}, *RULE["when"]]
    policy = {
        "rules": [RULE | {"when": tests, "reason": 'A "quoted"; reason'}],
        "refer_between": [0, 0.625],
        "unfamiliar": "refer",
        "line": {"min": 0, "max": 12.345, "caps": [{"field": "annual_income", "times": 1.125}]},
        "risk": {"decline_above": 0.2, "replaces_approval": True},
        "grades": [{"name": "1.0", "up_to": 0.1, "interest_rate": 0.129}, {"name": "B"}],
    }
    lender.set_policy(policy)
    Visitor(lender).open("/policy").press("Add more rows").press(SAVE)
    assert lender.get("/v1/models/3")["policy"] == policy


def test_a_fault_follows_its_rule_when_another_is_removed(lender, admin):
    lender.set_policy({"rules": [RULE, RULE | {"id": "other"}]})
    page = admin.open("/policy").press(SAVE, {"rules.0.remove": "on", "rules.1.when.0.value": ""})
    assert (list(page.faults), page.values(SAVE)["rules.0.id"]) == (
        ["rules.0.when.0.value"],
        "other",
    )


def test_a_draft_reopens_on_top_of_what_has_gone_live(lender, admin):
    effect = admin.open("/policy").press(SAVE, {"line.max": "9000"})
    assert admin.open("/policy").follow("version 2 by admin").values(SAVE)["line.max"] == "9000"
    lender.set_policy({"rules": [RULE]})
    effect.follow("Edit this policy").press(SAVE, {"line.min": "100"}).press("Promote version 4")
    assert lender.get("/v1/policy") == {"rules": [RULE], "line": {"min": 100, "max": 9000}}


def test_a_page_stays_stale_through_its_own_faults(lender, admin):
    page = admin.open("/policy")
    lender.set_policy({"rules": [RULE]})
    told = page.press(SAVE, {"line.max": "9k"}).press(SAVE, {"line.max": "9000"})
    assert (told.status, told.values(SAVE)["rules.0.id"]) == (409, "debt")
    assert "Rule debt – Decline if current debt is over 35000" in told.text


def test_a_promotion_there_and_back_is_still_told(lender, admin):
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
    assert (list(page.faults), page.values("Train a version")["note"]) == (["holdout"], "Spring")


@pytest.mark.parametrize("path", ["/monitoring", "/repayment", "/decisions"])
def test_a_filter_that_is_refused_stays_on_its_page(admin, path):
    assert list(admin.open(f"{path}?version=1.5&since=soon").faults) in (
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
    told = stale.press(SAVE, typed | {"rules.0.when.0.value": 20000, "rules.0.then": "refer"})
    told.press(SAVE, {"rules.1.id": ""})
    rules = lender.get("/v1/models/3")["policy"]["rules"]
    assert [(x["id"], x["then"]) for x in rules] == [
        ("current_debt", "decline"),
        ("current_debt_2", "refer"),
    ]
