"""Boundary cases, on a scorecard that is simple enough to work out by hand."""

import pytest

from service.learning.terms import Term
from tests.support.scorecards import ByHand, rule

SCORED = "abcde"
SCHEMA = {
    "fields": {name: {"type": "number", "required": False} for name in SCORED}
    | {"asked": {"type": "number", "use": "rules"}}
    | {"home": {"type": "category", "values": ["own", "rent", "boat"], "use": "rules"}}
}


def decide(policy=None, reference=0, **values):
    """The score is a + b + c + d + e, and the line estimate 1,000. Training saw -10 to 10."""
    weights = {Term(name, "linear"): 1 for name in SCORED}
    scorecard = ByHand(SCHEMA, policy, weights, start=0, reference=reference)
    return scorecard(**dict.fromkeys(SCORED, 0) | values)


def codes(items):
    return [item.code for item in items]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({}, "decline decline approve"),
        ({"cutoff": 0.5}, "decline approve approve"),
        ({"refer_between": [0.5, 0.9]}, "decline refer refer"),
        ({"refer_between": [0.1, 0.5]}, "refer refer approve"),
    ],
)
def test_just_under_exactly_at_and_just_over_a_probability_of_a_half(policy, expected):
    assert [decide(policy, a=a).decision for a in (-1e-9, 0, 1e-9)] == expected.split()


@pytest.mark.parametrize(
    ("op", "value", "fires_at"),
    [
        ("<", 5, [4]),
        ("<=", 5, [4, 5]),
        (">", 5, [6]),
        (">=", 5, [5, 6]),
        ("==", 5, [5]),
        ("=", 5, [5]),
        ("!=", 5, [4, 6]),
        ("in", [4, 5], [4, 5]),
        ("not in", [4, 5], [6]),
    ],
)
def test_each_operator(op, value, fires_at):
    policy = rule(("asked", op, value))
    assert [x for x in (4, 5, 6) if decide(policy, a=1, asked=x).decision == "decline"] == fires_at


def test_a_rule_needs_all_its_conditions_and_refers_where_one_is_unknown():
    policy = rule(("asked", ">", 5), ("home", "in", ["rent", "boat"]))
    cases = [(6, "boat"), (6, "own"), (5, "boat"), (6, None), (5, None)]
    found = [decide(policy, a=1, asked=asked, home=home).decision for asked, home in cases]
    assert found == ["decline", "approve", "approve", "refer", "approve"]


def test_a_cap_at_the_floor_grants_it_and_no_cent_is_lost_to_rounding():
    caps = [{"field": "asked", "times": 1}]
    floored = {"line": {"min": 500, "caps": caps}}
    assert [decide(floored, a=1, asked=x).credit_line for x in (500, 499.99)] == [500, None]
    assert decide({"line": {"caps": caps}}, a=1, asked=0.29).credit_line == 0.29


def test_a_value_is_out_of_range_half_a_range_beyond_it():
    found = [codes(decide(a=a).warnings) for a in (-20.1, -20, 20, 20.1)]
    assert found == [["out_of_range"], [], [], ["out_of_range"]]


def test_a_warning_quotes_no_one_elses_value():
    assert [x.detail for x in decide(a=99).warnings] == ["99 is far above the training range."]


def test_the_score_may_not_decline_an_applicant_with_a_missing_value_that_training_never_saw():
    unfamiliar = decide(a=-5, b=None)
    assert (unfamiliar.decision, unfamiliar.credit_line) == ("refer", 1000)
    assert codes(unfamiliar.reasons) + codes(unfamiliar.warnings) == [
        "unfamiliar",
        "score_a",
        "unseen_missing",
    ]
    assert decide({"unfamiliar": "score"}, a=-5, b=None).decision == "decline"


def test_reasons_are_the_four_worst_fields_and_name_none_twice():
    weak = {"a": -1, "b": -5, "c": -3, "d": -2, "e": -4}
    assert [reason.field for reason in decide(**weak).reasons] == list("becd")
    assert codes(decide(rule(("e", "<", 0)), **weak).reasons) == [
        "r",
        "score_b",
        "score_c",
        "score_d",
    ]


def test_a_decline_with_no_field_below_the_reference_still_has_a_reason():
    assert codes(decide(reference=-1, a=-0.5).reasons) == ["below_cutoff"]
