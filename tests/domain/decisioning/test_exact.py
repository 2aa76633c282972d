"""Rules, caps, floors and rounding against `decimal.Decimal`, at the limit and a cent beside it."""

import operator
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.domain.schema.matrix import matrix_of
from service.learning.terms import Term
from tests.support.scorecards import ByHand, rule

SCHEMA = {
    "fields": {"income": {"type": "number"}, "debt": {"type": "number"}},
    "derived": {"burden": {"ratio": ["debt", "income"]}, "both": {"product": ["debt", "income"]}},
}
CENT = Decimal("0.01")
TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
TESTS |= {"==": operator.eq, "!=": operator.ne, "in": operator.eq, "not in": operator.ne}

cents = st.integers(1, 10**9).map(lambda count: count * CENT)
shares = st.integers(1, 300).map(lambda count: count * CENT)


def fires(field, op, limit, pairs):
    value = [7, float(limit), -1] if op.endswith("in") else float(limit)
    decisions = ByHand(SCHEMA, rule((field, op, value))).all(
        [{"debt": float(debt), "income": float(income)} for debt, income in pairs]
    )
    return [decision.decision == "decline" for decision in decisions]


@pytest.mark.parametrize("op", TESTS)
def test_no_one_at_exactly_43_percent_is_over_it(op):
    pairs = [(Decimal("0.43") * income, income) for income in range(3000, 4000)]
    assert set(fires("burden", op, "0.43", pairs)) == {TESTS[op](1, 1)}


@given(st.sampled_from(list(TESTS)), shares, st.lists(st.integers(10, 10**12), min_size=1))
def test_a_rule_on_a_ratio(op, limit, incomes):
    pairs = [(limit * x + off * CENT, x) for x in incomes for off in (-1, 0, 1)]
    expected = [TESTS[op](debt, limit * income) for debt, income in pairs]
    assert fires("burden", op, limit, pairs) == expected


@given(st.sampled_from(list(TESTS)), cents, shares)
def test_a_rule_on_a_product(op, debt, income):
    pairs = [(debt + off * CENT, income) for off in (-1, 0, 1)]
    expected = [TESTS[op](a * b, debt * income) for a, b in pairs]
    assert fires("both", op, debt * income, pairs) == expected


def test_a_ratio_that_only_rounds_to_the_limit_is_not_at_it():
    assert fires("burden", "==", 0.3333333333333333, [(1, 3)]) == [False]
    assert fires("burden", ">", 0.3333333333333333, [(1, 3)]) == [True]


@settings(max_examples=150)
@given(
    incomes=st.lists(cents | st.integers(1, 999).map(lambda x: Decimal(100 * x)), min_size=1),
    times=shares,
    step=st.sampled_from([None, "0.05", "0.1", "1", "2.5", "100"]),
    estimate=cents | st.just(10**9),
    floor_at_the_cap=st.booleans(),
    currency=st.sampled_from([("USD", "0.01"), ("JPY", "1"), ("KWD", "0.001")]),
)
def test_a_line(incomes, times, step, estimate, floor_at_the_cap, currency):
    unit = Decimal(currency[1])
    least = incomes[0] * times // unit * unit if floor_at_the_cap else 0
    line = {"min": float(least), "caps": [{"field": "income", "times": float(times)}]}
    line |= {"round_to": float(step)} if step else {}
    scorecard = ByHand(SCHEMA | {"currency": currency[0]}, {"line": line}, estimate=float(estimate))
    decisions = scorecard.all([{"income": float(income), "debt": 1} for income in incomes])
    for income, decision in zip(incomes, decisions, strict=True):
        allowed = min(Decimal(estimate), income * times)
        rounded = allowed // Decimal(step or unit) * Decimal(step or unit) // unit * unit
        if income * times < least:
            assert (decision.decision, decision.credit_line) == ("decline", None)
        else:
            assert Decimal(str(decision.credit_line)) == max(rounded, least)


@pytest.mark.parametrize("floor", [{}, {"min": 7700}])
def test_seven_tenths_of_11000_is_7700(floor):
    line = {"round_to": 100, "caps": [{"field": "income", "times": 0.7}]} | floor
    decision = ByHand(SCHEMA, {"line": line}, estimate=9000)(income=11000, debt=1)
    assert (decision.decision, repr(decision.credit_line)) == ("approve", "7700")


def test_a_cap_on_a_derived_field():
    line = {"round_to": 100, "caps": [{"field": "both", "times": 1}]}
    assert ByHand(SCHEMA, {"line": line}, estimate=9000)(income=11000, debt=0.7).credit_line == 7700


@pytest.mark.parametrize(
    ("currency", "line", "estimate", "granted"),
    [
        ("JPY", {}, 9352.8876, 9352),
        ("KWD", {}, 9352.8876, 9352.887),
        ("USD", {}, 9352.8876, 9352.88),
        ("USD", {"round_to": 0.001}, 9352.8876, 9352.88),
        ("JPY", {"min": 500.5}, 10, 501),
        ("JPY", {"max": 500.5}, 9000, 500),
        ("JPY", {"min": 500.5, "max": 500.5}, 10, 500),
        ("USD", {"round_to": 100}, 4999.999999999999, 5000),
        ("USD", {"round_to": 100}, 4999.99999, 4900),
        ("USD", {"round_to": 100}, 99.9999999999, 100),
    ],
)
def test_a_line_is_whole_in_the_currencys_smallest_unit(currency, line, estimate, granted):
    scorecard = ByHand(SCHEMA | {"currency": currency}, {"line": line}, estimate=estimate)
    assert repr(scorecard(income=1, debt=1).credit_line) == repr(granted)


@pytest.mark.parametrize("op", ["<", "<=", ">", ">="])
def test_a_step_in_the_score_has_the_same_boundary_as_a_rule(op):
    step = ByHand(SCHEMA, weights={Term("burden", "step", op, 0.43): 1}, start=0)
    for off in (-1, 0, 1):
        applicants = [{"debt": (43 * x + off) / 100, "income": x} for x in range(3000, 4000)]
        assert {x.approval_score for x in step.all(applicants)} == {TESTS[op](off, 0)}


def test_a_line_at_a_bound_breaks_none():
    scorecard = ByHand(SCHEMA, {"line": {"min": 500, "max": 9000}})
    lines = scorecard.decider.underwrite(
        matrix_of(scorecard.schema, [{"income": 1, "debt": 1}])
    ).lines
    broken = [scorecard.decider.limits.broken_by(x, lines) for x in (499.99, 500, 9000, 9000.01)]
    assert broken == [("min",), (), (), ("max",)]
