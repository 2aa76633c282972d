"""The amount requested, caps, floors, pricing, counter-offers and their reasons."""

import pytest

from service.domain.decisioning.policy_validation import parse_policy
from service.domain.errors import Invalid
from service.domain.schema.validation import parse_schema
from service.learning.terms import Term
from tests.support.scorecards import ByHand, rule

OPTIONAL = {"type": "number", "required": False, "use": "rules"}
SCHEMA = {
    "fields": {
        "income": {"type": "number", "min": 0},
        "debt": {"type": "number"},
        "amount": OPTIONAL,
        "balance": OPTIONAL,
        "profit": OPTIONAL | {"missing_codes": [-999]},
        "age": OPTIONAL,
        "new": OPTIONAL | {"type": "boolean"},
        "home": OPTIONAL | {"type": "category", "values": ["own", "rent"]},
        "sex": {"type": "category", "values": ["f", "m"], "use": "monitor"},
    },
    "derived": {"leverage": {"ratio": ["debt", "profit"], "use": "rules"}},
    "requested": "amount",
}
APPLICANT = {"income": 60000, "debt": 30000}
FIFTH = {"id": "fifth", "amount": "0.2 * income"}
NEW = {"id": "new_customer", "when": "new", "amount": "3000"}
BALANCE = {"id": "balance", "amount": "COALESCE(balance, 0)"}
GRADES = [{"name": "A", "up_to": 0.1}, {"name": "B", "max_line": 2000}]


def decide(policy=None, estimate=5900, models=None, **changes):
    scorecard = ByHand(SCHEMA, policy, estimate=estimate, seen=(0, 200_000), **models or {})
    return scorecard(**APPLICANT | changes)


def codes(decision):
    return [reason.code for reason in decision.reasons]


def when(formula, then="decline", **more):
    return {"rules": [{"id": "r", "when": formula, "then": then} | more]}


@pytest.mark.parametrize(
    ("line", "estimate", "applicant", "expected"),
    [
        ({}, 2070.2, {"amount": 500}, ("approve", 500, "requested", [])),
        ({}, 5900, {"amount": 5900}, ("approve", 5900, "requested", [])),
        ({}, 5900, {"amount": 12000}, ("approve", 5900, "model", ["model"])),
        ({}, 5900, {}, ("approve", 5900, "model", [])),
        (
            {"start_from": "requested"},
            5900,
            {"amount": 12000.1},
            ("approve", 12000.1, "requested", []),
        ),
        ({"start_from": "requested"}, 5900, {}, ("approve", 5900, "model", [])),
        ({"max": 5000}, 5900, {"amount": 12000}, ("approve", 5000, "max", ["max"])),
        ({"min": 7000}, 5900, {"amount": 12000}, ("approve", 7000, "min", ["model"])),
        ({"min": 500}, 5900, {"amount": 499.99}, ("decline", None, None, ["cap_below_minimum"])),
        (
            {"round_to": 100},
            5900,
            {"amount": 1250},
            ("approve", 1200, "requested", ["rounded_down"]),
        ),
        (
            {"caps": [NEW]},
            5900,
            {"new": True, "amount": 4000},
            ("approve", 3000, "new_customer", ["new_customer"]),
        ),
        ({"caps": [NEW]}, 5900, {"new": False}, ("approve", 5900, "model", [])),
        ({"caps": [NEW]}, 5900, {}, ("refer", 5900, "model", ["missing_for_policy"])),
        ({"floors": [BALANCE]}, 5900, {"balance": 7000.001}, ("approve", 7000.01, "balance", [])),
        (
            {"floors": [BALANCE]},
            5900,
            {"balance": 7000, "amount": 6000},
            ("approve", 6000, "balance", []),
        ),
        (
            {"floors": [BALANCE], "caps": [FIFTH]},
            5900,
            {"balance": 12000},
            ("approve", 12000, "balance", []),
        ),
        (
            {"floors": [BALANCE], "caps": [FIFTH]},
            5900,
            {"balance": 12000.01},
            ("refer", 12000, "fifth", ["floor_above_cap"]),
        ),
        (
            {"floors": [BALANCE | {"amount": "balance"}]},
            5900,
            {},
            ("refer", 5900, "model", ["missing_for_policy"]),
        ),
        (
            {"floors": [BALANCE | {"when": "NOT new"}]},
            5900,
            {"balance": 7000, "new": True},
            ("approve", 5900, "model", []),
        ),
        # With no line model, the line starts from the request, or else from its lowest limit.
        (
            {"max": 20000, "caps": [{"field": "income", "times": 0.2}]},
            None,
            {"amount": 35000},
            ("approve", 12000, "income", ["income"]),
        ),
        ({"max": 9000, "caps": [FIFTH]}, None, {}, ("approve", 9000, "max", [])),
        ({}, None, {"amount": 35000}, ("approve", 35000, "requested", [])),
        ({"min": 500}, None, {}, ("approve", None, None, [])),
    ],
)
def test_the_line_and_what_limited_it(line, estimate, applicant, expected):
    found = decide({"line": line}, estimate, **applicant)
    assert (found.decision, found.credit_line, found.limited_by, codes(found)) == expected
    assert found.requested_amount == applicant.get("amount")
    assert found.counter_offer == (found.decision == "approve" and bool(found.reasons))


def test_a_counter_offer_names_the_fields_that_cost_most_but_never_the_request():
    schema = SCHEMA | {"fields": SCHEMA["fields"] | {"amount": {"type": "number"}}}
    line = {Term("income", "linear"): 0.05, Term("amount", "linear"): 0.1}
    found = ByHand(schema, line=line, seen=(0, 200_000))(**APPLICANT, amount=12000)
    assert (found.credit_line, [(x.code, x.kind, x.text) for x in found.reasons]) == (
        5200,
        [("line_income", "line", "Income is too low for the amount requested")],
    )


def test_a_grade_limits_and_prices_and_gives_the_reasons_of_the_risk():
    rate = (
        "CASE offer.grade WHEN 'A' THEN 0.069 ELSE 0.129 END + CASE WHEN new THEN 0.01 ELSE 0 END"
    )
    policy, risk = {"grades": GRADES, "interest_rate": rate}, {Term("income", "linear"): -1e-4}
    safe, risky = (
        decide(policy, models={"risk": risk}, income=x, amount=5000, new=True) for x in (60000, 100)
    )
    assert (safe.grade, safe.interest_rate, safe.credit_line) == ("A", 0.079, 5000)
    assert (risky.interest_rate, risky.limited_by, codes(risky)) == (
        0.139,
        "grades",
        ["line_income"],
    )


@pytest.mark.parametrize(
    ("formula", "applicant", "field"),
    [
        ("balance / 1000", {}, "balance"),
        ("COALESCE(balance, 1) / profit", {"profit": 0}, None),
        ("0.1 - debt", {}, None),
        ("debt", {}, None),
    ],
)
def test_a_rate_with_no_usable_value_refers_and_names_the_true_cause(formula, applicant, field):
    found = decide({"interest_rate": formula}, **applicant)
    assert (found.decision, found.interest_rate) == ("refer", None)
    assert [(x.code, x.field) for x in found.reasons] == [("missing_for_policy", field)]


def test_the_payment_on_a_line_at_its_cap_is_exactly_affordable():
    policy = when("installment > budget") | {
        "values": {
            "installment": "PAYMENT(offer.credit_line, offer.interest_rate / 12, 36)",
            "budget": "income / 600",
            "band": "CASE WHEN budget >= 100 THEN 'wide' ELSE 'tight' END",
        },
        "interest_rate": "0",
        "line": {
            "caps": [{"id": "c", "amount": "PRINCIPAL(budget, offer.interest_rate / 12, 36)"}]
        },
    }
    found = decide(policy)
    assert (found.decision, found.credit_line) == ("approve", 3600)
    assert found.values == {"installment": 100, "budget": 100, "band": "wide"}


@pytest.mark.parametrize("policy", [rule(("leverage", ">", 4)), when("debt / profit > 4")])
def test_a_loss_does_not_slip_under_a_limit_on_a_ratio(policy):
    verdicts = [decide(policy, profit=x).decision for x in (7500, 1000, 0, -1000)]
    assert verdicts == ["approve", "decline", "refer", "refer"]


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        ("debt > 0.4 * income", "Debt is over 0.4 × income"),
        ("NOT (new OR debt <= 5)", 'New is "no" and debt is over 5'),
        (
            "debt > 1 AND (home IN ('rent') OR balance IS NULL)",
            'Debt is over 1 and (home is "rent" or balance is not known)',
        ),
        ("new OR debt > 5 OR income > 5", "Debt is over 5"),
        ("NOT COALESCE(new, TRUE)", 'New is "no"'),
        ("LEAST(debt, income) > 9", "A figure that depends on debt and income is over 9"),
    ],
)
def test_a_rule_with_no_reason_states_its_formula(formula, text):
    assert [x.text for x in decide(when(formula), new=False).reasons] == [text]


def test_no_sentence_is_given_twice():
    rules = [
        when(x, id=x[:4], reason="Debt is too high")["rules"][0] for x in ("debt > 1", "income > 1")
    ]
    models = {"weights": {Term("debt", "linear"): -1}, "risk": {Term("debt", "linear"): 1}}
    found = decide({"rules": rules[1:] + rules[:1], "risk": {"decline_above": 0.2}}, models=models)
    assert [x.text for x in found.reasons] == ["Debt is too high"]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (when("debt > 0.43 * income"), {"income": 69800, "debt": 25800}),
        # The formula reads income twice, so it has no inverse.
        (when("income - 0.1 * income < 2 * debt"), {"income": 66700, "debt": 27000}),
        (when("debt / income NOT BETWEEN 0.2 AND 0.2001"), {"income": 150000, "debt": 12000}),
        (
            when("offer.credit_line > 4321") | {"line": {"caps": [FIFTH]}},
            {"amount": 4320},
        ),
        (
            {
                "line": {
                    "min": 500,
                    "caps": [
                        {"id": "c", "amount": "PRINCIPAL(income / 200 - debt / 100, 0.01, 12)"}
                    ],
                }
            },
            {"income": 68900, "debt": 25500},
        ),
        # A person cannot change a protected trait.
        (when("age < 25 AND debt > 100"), {"debt": 100}),
    ],
)
def test_a_counterfactual_is_round_and_gives_the_decision_shown(policy, expected):
    found = decide(policy, age=20, amount=9000)
    assert {x.field: x.value for x in found.would_change} == expected
    for change in found.would_change:
        again = decide(policy, **{"age": 20, "amount": 9000} | {change.field: change.value})
        assert (again.decision, again.counter_offer) == (change.decision, change.counter_offer)


def test_no_counterfactual_changes_an_immutable_field():
    schema = SCHEMA | {"fields": SCHEMA["fields"] | {"debt": {"type": "number", "immutable": True}}}
    found = ByHand(schema, when("debt > 0.4 * income"))(**APPLICANT)
    assert [x.field for x in found.would_change] == ["income"]


@pytest.mark.parametrize(
    ("policy", "place", "words"),
    [
        (when("debt > incme"), "rules.0.when", "character 8.*Did you mean income"),
        (when("sex = 'f'"), "rules.0.when", "sex is monitored"),
        (when("debt + 1"), "rules.0.when", "a condition is needed"),
        (when("profit = -999"), "rules.0.when", "missing code"),
        (when("debt > 5 AND debt < 4"), "rules.0.when", "No value of debt"),
        (when("x" * 4001), "rules", "4000 characters"),
        (when("offer.grade = 'A'"), "rules.0.when", "no grades"),
        (when("offer.interest_rate > 0.3"), "rules.0.when", "no interest rate"),
        ({"values": {"a": "b + 1", "b": "a"}}, "values.a", "depends on itself"),
        ({"values": {"debt": "1"}}, "values.debt", "A field has this name"),
        ({"values": {"model.x": "1"}}, "values.model.x", "A name starts with"),
        ({"values": {"a": True}}, "values", "values.a: Must be text"),
        ({"interest_rate": "offer.credit_line / 1e6"}, "interest_rate", "worked out after"),
        ({"interest_rate": 8.9}, "interest_rate", "For 8.9%, write 8.9 / 100"),
        (
            {"values": {"a": "CASE WHEN new THEN 0.1 ELSE 2 END"}, "interest_rate": "a + 0.01"},
            "interest_rate",
            "For 2%",
        ),
        (
            {"values": {"a": "offer.credit_line"}, "line": {"caps": [FIFTH | {"amount": "2 * a"}]}},
            "line.caps.0.amount",
            "character 5: a reads offer.credit_line",
        ),
        ({"line": {"caps": [{"amount": "1"}]}}, "line.caps.0", "a name and an amount"),
        ({"line": {"caps": [FIFTH], "floors": [FIFTH]}}, "line.floors.0", "Another limit"),
        ({"line": {"caps": [FIFTH | {"id": "max"}]}}, "line.caps.0", "Another limit"),
        (
            {"tests": [{"name": "t", "applicant": {}, "expect": {}}]},
            "tests.0.expect",
            "Expect something",
        ),
        (
            {"tests": [{"name": "t", "applicant": {"nwe": True}, "expect": {"grade": "A"}}]},
            "tests.0.applicant",
            "Did you mean new",
        ),
        (
            {"tests": [{"name": "t", "applicant": {"new": 1}, "expect": {"grade": "A"}}]},
            "tests.0.applicant",
            "true or false",
        ),
    ],
)
def test_a_bad_policy_is_refused_at_its_place(policy, place, words):
    with pytest.raises(Invalid, match=words) as refusal:
        parse_policy(policy, parse_schema(SCHEMA))
    assert list(refusal.value.errors) == [place]


@pytest.mark.parametrize(
    ("derived", "words"),
    [
        ({"formula": "income - dept"}, "character 10.*Did you mean debt"),
        ({"formula": "income > debt"}, "Must give a number"),
        ({"formula": "CASE WHEN sex = 'f' THEN 1 END"}, "sex is monitored"),
        ({"formula": "income - balance"}, "balance has the use rules"),
        ({"formula": "ABS(income - 5)"}, "keep the direction of income"),
        ({"formula": "debt - income", "direction": "up"}, "contradict"),
        ({"formula": "d + 1"}, "depends on itself"),
        ({"formula": "debt", "ratio": ["debt", "income"]}, "Give one of"),
    ],
)
def test_a_bad_derived_field_is_refused(derived, words):
    fields = SCHEMA["fields"] | {"income": {"type": "number", "direction": "up"}}
    with pytest.raises(Invalid, match=words):
        parse_schema({"fields": fields, "derived": {"d": derived}})


@pytest.mark.parametrize("op", ["<", "<=", ">", ">="])
def test_a_step_on_a_difference_is_exact(op):
    derived = {"half": {"formula": "left_over / 2"}, "left_over": {"formula": "income - debt"}}
    schema = {"fields": {x: {"type": "number"} for x in APPLICANT}, "derived": derived}
    step = ByHand(schema, weights={Term("half", "step", op, 0.05): 1}, start=0)
    applicants = [{"income": (x + 10) / 100, "debt": x / 100} for x in range(10**7, 10**7 + 500)]
    assert {x.approval_score for x in step.all(applicants)} == {"=" in op}


def test_a_counterfactual_says_when_it_would_give_less_than_was_requested():
    assert decide(when("debt > 0.43 * income"), amount=9000).would_change_text.startswith(
        "The application would be approved for less than was requested if income were 69800"
    )


def test_a_counter_offer_leaves_out_a_field_that_is_above_average():
    line = {Term("income", "linear"): 0.05, Term("debt", "linear"): -0.01}
    found = ByHand(SCHEMA, line=line, seen=(0, 200_000))(**APPLICANT, amount=12000)
    assert codes(found) == ["line_debt"]


@pytest.mark.parametrize(
    ("balance", "expected"),
    [
        (900, ("approve", [])),
        (None, ("refer", ["missing_for_policy"] * 2)),
        (100, ("decline", ["cap_below_minimum"])),
    ],
)
def test_no_rule_goes_by_a_line_that_a_cap_left_unsettled(balance, expected):
    line = {"min": 500, "caps": [{"id": "c", "amount": "balance"}]}
    found = decide(
        when("offer.credit_line NOT BETWEEN 600 AND 1000") | {"line": line}, balance=balance
    )
    assert (found.decision, codes(found)) == expected


def test_the_best_grade_is_given_no_field_to_improve():
    grades = [GRADES[0] | {"max_line": 3000}, GRADES[1]]
    found = decide(
        {"grades": grades}, models={"risk": {Term("income", "linear"): -1e-4}}, amount=5000
    )
    assert (found.grade, codes(found)) == ("A", ["grades"])


def test_a_referral_and_its_smaller_line_do_not_give_one_sentence_twice():
    schema = SCHEMA | {"fields": SCHEMA["fields"] | {"new": {"type": "boolean"}}}
    term = {Term("new", "linear"): -1}
    found = ByHand(schema, {"refer_between": [0.1, 0.9]}, term, line=term)(
        **APPLICANT, new=True, amount=5000
    )
    assert codes(found) == ["refer_band", "score_new"]


def test_a_list_on_a_ratio_is_exact_and_reads_as_one_list():
    policy = rule(("leverage", "in", [0.43, 7]))
    assert decide(policy, debt=1290.44, profit=3001).decision == "approve"
    assert decide(policy, debt=1290.43, profit=3001).reasons[0].text == "Leverage is 0.43 or 7"
