"""The policy on risk. Here a debt of 0 is a risk of exactly one half."""

import math

import pytest

from service.domain.errors import Invalid
from service.learning.terms import Term
from tests.support import books, paper
from tests.support.scorecards import ByHand, rule

SCHEMA = {"fields": {"income": {"type": "number"}, "debt": {"type": "number"}}}
INCOME, DEBT = Term("income", "linear"), Term("debt", "linear")
BANDS = {"refer_above": 0.5, "decline_above": 0.8}
GRADES = [
    {"name": "A", "up_to": 0.2, "max_line": 5000, "interest_rate": 0.129},
    {"name": "B", "up_to": 0.5, "max_line": 770.7, "interest_rate": 0.189},
    {"name": "C", "max_line": 300},
]


def decide(policy, income=1, debt=0):
    scorecard = ByHand(SCHEMA, policy, {INCOME: 1}, start=0, risk={DEBT: 1})
    return scorecard(income=income, debt=debt)


def verdict_and_codes(*arguments):
    found = decide(*arguments)
    return found.decision, *(reason.code for reason in found.reasons)


def test_risk_changes_no_decision_until_the_policy_says_so():
    found = decide({}, debt=3)
    assert (found.decision, found.credit_line, found.grade) == ("approve", 1000, None)
    assert found.default_probability == pytest.approx(1 / (1 + math.exp(-3)))
    assert found.contributions.risk.fields == {"debt": 3}


@pytest.mark.parametrize(
    ("income", "debt", "expected"),
    [
        (1, 0, ("approve",)),
        (1, 0.001, ("refer", "refer_risk", "risk_debt")),
        (1, 2, ("decline", "risk_debt")),
        (-1, -2, ("decline", "score_income")),
        (-1, 1, ("decline", "score_income")),
        (-1, 2, ("decline", "score_income", "risk_debt")),
    ],
)
def test_the_stricter_model_decides_and_gives_its_own_reasons(income, debt, expected):
    assert verdict_and_codes({"risk": BANDS}, income, debt) == expected


def test_a_reason_of_risk_is_true_and_a_cutoff_includes_its_boundary():
    [reason] = decide({"risk": {"decline_above": 0.5}}, debt=1e-6).reasons
    assert (reason.kind, reason.field, reason.text) == ("risk", "debt", "Debt is too high")
    assert verdict_and_codes({"risk": {"decline_above": 0.5}}) == ("approve",)
    assert verdict_and_codes({"risk": {"refer_above": 0.4, "decline_above": 0.5}}) == (
        "refer",
        "refer_risk",
    )
    assert verdict_and_codes({"risk": {"decline_above": 0.1}}) == ("decline", "above_risk_cutoff")


def test_risk_alone_ignores_the_score_but_not_the_rules_or_the_distribution_check():
    alone = {"risk": BANDS | {"replaces_approval": True}}
    assert verdict_and_codes(alone, -5, 0) == ("approve",)
    assert verdict_and_codes(alone | rule(("income", "<", 0)), -5, 0) == ("decline", "r")
    assert verdict_and_codes(alone, 1, 11) == ("refer", "unfamiliar")
    assert verdict_and_codes(alone | {"unfamiliar": "score"}, 1, 11) == ("decline", "risk_debt")
    beside = decide({"risk": BANDS}, 1, 11)
    assert (beside.decision, [x.code for x in beside.warnings]) == ("decline", ["unlike_borrowers"])


def test_a_grade_includes_its_upper_limit_and_is_one_more_cap():
    found = [decide({"grades": GRADES}, debt=x) for x in (-2, 0, 1e-9)]
    assert [(x.grade, x.credit_line, x.interest_rate) for x in found] == [
        ("A", 1000, 0.129),
        ("B", 770.7, 0.189),
        ("C", 300, None),
    ]
    assert decide({"grades": GRADES, "line": {"round_to": 100}}).credit_line == 700


def test_what_would_change_a_decline_clears_both_models():
    [change] = decide({"risk": {"decline_above": 0.5}}, 1, 3).would_change
    assert (change.field, change.value, change.decision) == ("debt", 0, "approve")
    assert decide({"risk": {"decline_above": 0.5}}, -1, 3).would_change == ()
    # Income helps the score from 2 on, and risk bars it from 2.1 on.
    risk = {INCOME: 1, DEBT: 1}
    opposed = ByHand(SCHEMA, {"risk": {"decline_above": 0.5}}, {INCOME: 1}, start=-2, risk=risk)
    [change] = opposed(income=0, debt=-2.1).would_change
    assert (change.field, change.value) == ("income", 2.01)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (
            {"risk": {"refer_above": 0.3, "decline_above": 0.2}},
            "Is above the cut-off for declining",
        ),
        ({"risk": {"decline_above": 20}}, "less than or equal to 1"),
        ({"risk": {"replaces_approval": True}}, "would approve everyone"),
        ({"grades": GRADES[:2]}, "except the last"),
        ({"grades": [GRADES[1], GRADES[0], GRADES[2]]}, "above that of the grade before"),
        ({"grades": [GRADES[0], {"name": "A"}]}, "Another grade has the name"),
        ({"grades": GRADES, "line": {"min": 500}}, "smallest line"),
        ({"grades": [{"name": "A", "interest_rate": 12.9}]}, "0.129 for 12.9%"),
    ],
)
def test_a_policy_that_contradicts_itself_is_refused(policy, words):
    with pytest.raises(Invalid, match=words):
        decide(policy)


@pytest.mark.parametrize("alone", [False, True])
def test_risk_grade_and_decision_follow_from_the_versions_json_alone(alone):
    policy = {
        "refer_between": [0.4, 0.6],
        "risk": {"refer_above": 0.15, "decline_above": 0.3, "replaces_approval": alone},
        "grades": [GRADES[0] | {"up_to": 0.05}, GRADES[1] | {"up_to": 0.1}, GRADES[2]],
        "line": {"min": 200, "caps": [{"field": "annual_income", "times": 0.05}]},
    }
    version = books.trained(books.DEFAULT_SCHEMA, books.repaid_book(), policy)
    applicants = books.small_book(600, seed=1)
    decisions, by_risk = books.decide(version, applicants), 0
    for applicant, found in zip(applicants, decisions, strict=True):
        expected = paper.decide(version, applicant)
        assert {name: found[name] for name in expected} == pytest.approx(expected)
        if {reason["kind"] for reason in found["reasons"]} == {"risk"}:
            by_risk += 1
            assert [x["field"] for x in found["reasons"]] == paper.risk_reasons(version, applicant)
    assert by_risk > 5
    assert len({x["decision"] for x in decisions}) == len({x["grade"] for x in decisions}) == 3
