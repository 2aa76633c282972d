"""Counterfactuals: the one-field changes that would avoid a decline."""

import numpy as np
import pytest

from service.learning.terms import Term
from tests.support import books
from tests.support.scorecards import ByHand, rule

SCHEMA = {
    "fields": {
        "income": {"type": "number", "min": 0},
        "debt": {"type": "number", "min": 0},
        "late": {"type": "integer", "use": "rules"},
        "home": {"type": "category", "values": ["own", "rent"]},
    },
    "derived": {"burden": {"ratio": ["debt", "income"]}},
}
APPLICANT = {"income": 3001, "debt": 2000, "late": 3, "home": "rent"}


def counterfactuals(policy=None, weights=None, **changes):
    decision = ByHand(SCHEMA, policy, weights, seen=(0, 200_000))(**APPLICANT | changes)
    assert decision.decision == "decline"
    return {change.field: change.value for change in decision.would_change}


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (rule(("debt", ">", 1500.25)), {"debt": 1500.25}),
        (rule(("late", ">=", 2)), {"late": 1}),
        (rule(("income", "<", 1e6)), {"income": 1e6}),
        (rule(("burden", ">", 0.43)), {"debt": 1290, "income": 4660}),
        (rule(("late", "not in", [0, 7])), {"late": 0}),
        (rule(("home", "==", "rent"), ("late", ">", 1)), {"home": "own", "late": 1}),
        ({"line": {"min": 7700, "caps": [{"field": "income", "times": 0.7}]}}, {"income": 11000}),
    ],
)
def test_a_decline_by_the_policy_names_its_limit(policy, expected):
    assert counterfactuals(policy) == expected


def test_a_value_must_clear_the_score_and_every_rule():
    weights = {Term("debt", "linear"): -0.001, Term("home", "category", value="own"): 5}
    assert counterfactuals(None, weights) == {"debt": 999, "home": "own"}
    assert counterfactuals(rule(("debt", ">", 1500)), weights) == {"debt": 999}
    assert counterfactuals(rule(("debt", ">", 500), ("debt", "<", 1100)), weights) == {
        "debt": 500,
        "home": "own",
    }


def test_the_nearer_side_of_a_valley_wins_and_a_narrow_hill_is_found():
    hills = {Term("debt", "step", "<", 100): 5, Term("home", "category", value="rent"): -2}
    hills |= {Term("debt", "step", ">=", 5001): 5, Term("debt", "step", ">", 5002): -5}
    assert [counterfactuals(None, hills, debt=x)["debt"] for x in (2000, 3000, 9000)] == [
        99,
        5001,
        5002,
    ]


def test_the_score_need_not_be_cleared_by_an_unfamiliar_applicant():
    schema = {"fields": SCHEMA["fields"] | {"pets": {"type": "integer", "required": False}}}
    weights = {Term("debt", "linear"): -0.001, Term("pets", "linear"): 0.001}
    scorecard = ByHand(schema, rule(("late", ">", 1)), weights)
    assert scorecard(**APPLICANT, pets=1).would_change == ()
    [change] = scorecard(**APPLICANT).would_change
    assert (change.field, change.value, change.decision) == ("late", 1, "refer")


def test_a_divisor_of_zero_is_not_offered():
    assert counterfactuals(rule(("burden", ">", 0.43)), income=1)["income"] == 4660


def test_a_decline_says_so_where_no_one_field_would_change_it():
    both = {"rules": rule(("late", ">", 1))["rules"] + rule(("debt", ">", 9), name="s")["rules"]}
    decisions = [ByHand(SCHEMA, both)(**APPLICANT | {"late": 2} | x) for x in ({}, {"debt": 1})]
    assert [decision.would_change_text for decision in decisions] == [
        "No change to any one field, within the range of past applications, would change this "
        "decision.",
        "The application would be approved if late were 1.",
    ]
    assert ByHand(SCHEMA)(**APPLICANT).would_change_text is None


def test_the_sentence_keeps_to_four_changes_and_starts_with_the_reasons():
    schema = {"fields": {name: {"type": "integer"} for name in "abcdef"}}
    scorecard = ByHand(schema, None, {Term(name, "linear"): 1 for name in "abcdef"}, start=0)
    decision = scorecard(**dict.fromkeys("abcde", 0), f=-1)
    assert len(decision.would_change) == 6
    assert decision.would_change_text == (
        "The application would be approved if f were 1, or if a were 2, or if b were 2, "
        "or if c were 2."
    )


def test_on_hmda_the_fields_are_those_that_trying_every_value_finds():
    schema, records = books.schema_of("hmda"), books.records_of("hmda")
    policy = {"cutoff": 0.85} | rule(("lvrat", ">", 0.95))
    version = books.trained(schema, records, policy)
    seen = {name: sorted({row[name] for row in records}) for name in version["report"]["fields"]}
    decisions = books.decide(version, records[:200], explained=True)
    declines = [
        pair for pair in zip(records, decisions, strict=False) if pair[1]["decision"] == "decline"
    ]
    assert {bool(decision["would_change"]) for _, decision in declines} == {True, False}
    changes = (x for _, decision in declines for x in decision["would_change"])
    assert {type(x["value"]) for x in changes if x["field"] == "chist"} == {int}
    for record, decision in declines:
        suggested = {change["field"]: change["value"] for change in decision["would_change"]}
        for name, values in seen.items():
            moved = books.decide(version, [record | {name: x} for x in values])
            passing = [
                x for x, to in zip(values, moved, strict=True) if to["decision"] != "decline"
            ]
            if name in suggested:
                assert (
                    books.decide(version, [record | {name: suggested[name]}])[0]["decision"]
                    != "decline"
                )
            if passing and not isinstance(suggested[name], str):
                nearest = np.abs(np.subtract(passing, record[name])).min()
                assert (
                    abs(suggested[name] - record[name])
                    <= nearest + abs(suggested[name]) / 100 + 1e-4
                )
