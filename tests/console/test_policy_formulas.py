"""Formulas, tests, the check and the choice of weights, in the policy editor."""

import re

import pytest

from service.domain.structs import as_json
from service.domain.versions.demo_policy import DEMO_SCHEMA, demo_policy
from tests.support.api import APPLICANT
from tests.support.html_tables import tables_of
from tests.support.visitor import Visitor

SAVE = "Save and see the effect"
SCHEMA = as_json(DEMO_SCHEMA)
SCHEMA["fields"] |= {
    "home": {"type": "category", "values": ["own", "a = b"], "use": "rules", "required": False},
    "used": {"type": "number", "percent": "fraction", "use": "rules", "required": False},
}
POLICY = as_json(demo_policy()) | {"interest_rate": "0.12"}
VALUE = {"values.0.name": "spare", "values.0.formula": "annual_income - current_debt"}
TEST = {"tests.0.name": "T", "tests.0.expect.grade": "A"}
CONDITION = {"rules.0.when.0.field": "current_debt", "rules.0.when.0.value": "5"}


@pytest.fixture
def lender(lender):
    lender.put("/v1/schema", SCHEMA)
    return lender


def test_an_untouched_form_keeps_what_a_browser_would_respell(lender, admin):
    rules = [
        {"id": "a", "when": "\nused > 9\r\n  OR used < 0\n", "then": "refer", "overridable": True},
        {"id": "b", "when": [{"field": "used", "op": "=", "value": 3}], "then": "decline"},
        {"id": "c", "when": "used > 8", "then": "decline", "reason": "A\nB ", "overridable": False},
    ]
    strong = APPLICANT | {"home": "a = b", "used": 2.5, "loan_amount": None}
    tests = [
        {"name": "Strong", "applicant": strong, "expect": {"reasons": [], "counter_offer": False}},
        {"name": "Nobody", "applicant": {}, "expect": {"counter_offer": False}},
    ]
    policy = POLICY | {"rules": rules, "tests": tests}
    lender.set_policy(policy)
    page = admin.open("/policy").press("Add more rows").press("Check")
    assert "no version was made" in page.press(SAVE).text
    page.press(SAVE, {"values.0.formula": "12\r\n+ 24"})
    edited = policy | {"values": policy["values"] | {"months": "12\n+ 24"}}
    assert lender.get("/v1/models/3")["policy"] == edited


@pytest.mark.parametrize(
    ("typed", "control", "error"),
    [
        (VALUE | {"values.0.formula": "1 + incom"}, "values.0.formula", "At character 5"),
        (VALUE | {"values.0.name": "Spare cash"}, "values.0.name", "A name starts"),
        ({"values.0.name": "spare"}, "values.0.formula", "Write a formula"),
        ({"interest_rate": "offer.credit_line"}, "interest_rate", "worked out after"),
        ({"line.caps.0.id": "c", "line.caps.0.amount": "age"}, "line.caps.0.amount", "monitored"),
        ({"line.floors.0.amount": "5"}, "line.floors.0.id", "Is required"),
        ({"rules.0.when": "current_debt"}, "rules.0.when", "where a condition is needed"),
        (CONDITION | {"rules.0.when": "used > 1"}, "rules.0.when", "not both"),
        (TEST, "tests.0", "grade is null"),
        ({"tests.0.expect.decision": "refer"}, "tests.0.name", "Is required"),
        ({"tests.0.name": "T"}, "tests.0.expect", "Expect something"),
        (TEST | {"tests.0.applicant": "hom = own"}, "tests.0.applicant", "Did you mean home?"),
        (TEST | {"tests.0.applicant": "home = tent"}, "tests.0.applicant", "home: Must be one"),
        (TEST | {"tests.0.applicant": "used =\r\nused = 1"}, "tests.0.applicant", "twice"),
        (TEST | {"tests.0.applicant": "home"}, "tests.0.applicant", "as field = value"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_stands_beside_its_formula_or_test(lender, admin, typed, control, error):
    page = admin.open("/policy").press(SAVE, typed)
    assert (page.status, list(page.errors)) == (422, [control])
    assert error in page.errors[control]
    assert typed.items() <= page.values(SAVE).items()
    assert len(lender.everything("/v1/models")) == 1


def test_two_values_cannot_share_a_name(admin):
    page = admin.open("/policy").press("Add more rows", VALUE)
    page = page.press(SAVE, {"values.1.name": "spare", "values.1.formula": "1"})
    assert page.errors == {"values.1.name": "Another value has this name."}


def test_the_names_include_a_new_field_and_no_monitored_one(admin):
    page = admin.open("/policy").press("Add more rows", VALUE)
    names = page.text.partition("Names for formulas")[2]
    for name in ("home one of 'own', 'a = b'", "spare", "model.line_estimate", "PAYMENT(principal"):
        assert name in names
    assert not re.search(r"\bage\b|default_probability", names + page.values(SAVE)["sample"])


def test_a_check_shows_the_tests_and_the_sample_and_saves_nothing(lender, admin):
    lender.set_policy(POLICY)
    page = admin.open("/policy")
    assert re.match(r"annual_income = \d{5}\r\n", page.values(SAVE)["sample"])
    assert "Passed Heavy debt is declined" in page.press("Check").text
    applicant = APPLICANT | {"loan_amount": 90000}
    sample = "\r\n".join(f"{name} = {x}" for name, x in applicant.items())
    page = page.press("Check", {"sample": sample, "rules.0.id": "owes", "line.max": 7000})
    for words in (
        'Failed The test "Heavy debt is declined" fails: reasons are owes',
        "Counter-offer 7,000 USD of 90,000 USD requested Interest rate 12%",
        "Line set by The largest line",
        "installment 232.5",
    ):
        assert words in page.text
    assert list(page.press("Check", {"sample": "used = lots"}).errors) == ["sample"]
    assert len(lender.everything("/v1/models")) == 2


def test_a_draft_on_other_weights_reopens_on_them(lender, admin):
    lender.retrain(holdout=0.5)
    draft = admin.open("/policy").press(SAVE, {"on": 2, "line.max": 9000})
    draft.follow("Edit this policy").press(SAVE, {"line.min": 100})
    made = lender.get("/v1/models/4")
    assert (made["based_on"], made["policy"]) == (2, {"line": {"min": 100, "max": 9000}})


def test_a_lender_with_no_history_goes_live_on_rules_alone(new_api):
    lender = new_api()
    lender.put("/v1/schema", SCHEMA)
    admin = Visitor(lender)
    typed = {"otherwise": "approve", "line.max": 5000, "rules.0.when": "current_debt > 30000"}
    page = admin.open("/").follow("Write a policy").press("Check", typed).press("Save")
    page.follow("Edit this policy").press("Save", {"line.max": 4000})
    admin.open("/").follow("See version 2").press("Promote version 2")
    made = lender.predict(APPLICANT | {"loan_amount": 6000})
    assert (made["model_version"], made["credit_line"], made["counter_offer"]) == (2, 4000, True)
    pages = "/ /try /decisions /referrals /data /data/fields /versions /versions/2 /versions/2/card"
    pages += " /policy /monitoring /report /repayment /loans /audit /promotions /compare?b=1"
    for path in (*pages.split(), f"/decisions/{made['id']}"):
        assert admin.open(path).status == 200, path
    tried = admin.open("/try").press("Decide", {f"field.{n}": x for n, x in APPLICANT.items()})
    assert "Approved 4,000 USD" in tried.text
    admin.open("/policy").press(SAVE, {"line.max": 3000}).press("Promote version 3")
    assert lender.predict()["credit_line"] == 3000


def test_a_version_with_no_model_is_compared_both_ways(lender, admin):
    page = admin.open("/policy").press(SAVE, {"on": 0, "rules.0.when": "current_debt > 30000"})
    assert page.follow("Edit this policy").values(SAVE)["on"] == "0"
    for shown in (page, admin.open("/compare?a=2&b=1")):
        assert "Rule current_debt" in tables_of(shown.html)["What each rule does"]
