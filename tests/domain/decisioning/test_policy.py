from copy import deepcopy

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from service.domain.decisioning.policy_validation import parse_policy
from service.domain.errors import Invalid
from service.domain.schema.validation import parse_schema
from service.domain.structs import as_json
from tests.support import paper
from tests.support.api import APPLICANT, WEAK
from tests.support.books import DEFAULT_SCHEMA, codes, decide, small_book, trained

SCHEMA = deepcopy(DEFAULT_SCHEMA)
SCHEMA["fields"]["annual_income"] |= {"direction": "up", "reason": "Your income is too low"}
SCHEMA["fields"]["current_debt"] |= {"direction": "down"}
SCHEMA["fields"]["inquiries"] = {"type": "integer", "required": False, "use": "rules"}
BOOK = small_book(1500)


@pytest.fixture(scope="module")
def version():
    return trained(SCHEMA, BOOK)


def rule(field, op, value, then="decline", name="r"):
    return {"id": name, "when": [{"field": field, "op": op, "value": value}], "then": then}


def under(version, policy, applicant):
    [decision] = decide(
        version | {"policy": as_json(parse_policy(policy, parse_schema(SCHEMA)))}, [applicant]
    )
    return decision


amounts = st.integers(1, 20_000)
shares = st.sampled_from([0.01, 0.1, 0.3, 0.5, 0.7, 0.99])
caps = st.fixed_dictionaries(
    {"field": st.sampled_from(["annual_income", "inquiries"]), "times": shares}
)
lines = {
    "min": amounts,
    "max": amounts,
    "round_to": st.sampled_from([0.05, 1, 100, 750]),
    "caps": st.lists(caps, max_size=2),
}
rules = st.builds(
    rule,
    st.sampled_from(["inquiries", "years_in_job"]),
    st.sampled_from(["<", ">="]),
    st.integers(0, 9),
    st.sampled_from(["decline", "refer"]),
)
policies = st.builds(
    dict.__or__,
    st.fixed_dictionaries(
        {},
        optional={
            "line": st.fixed_dictionaries({}, optional=lines),
            "rules": st.lists(rules, max_size=1),
        },
    ),
    st.one_of(
        st.just({}),
        st.builds(dict, cutoff=shares),
        st.builds(
            dict, refer_between=st.lists(shares, min_size=2, max_size=2, unique=True).map(sorted)
        ),
    ),
)


@settings(max_examples=120)
@given(policy=policies)
@pytest.mark.slow
def test_any_policy_keeps_its_promises(version, policy):
    terms = policy.get("line", {})
    assume(max(terms.get("min", 0), terms.get("round_to", 0)) <= terms.get("max", 1e9))
    version = version | {"policy": as_json(parse_policy(policy, parse_schema(SCHEMA)))}
    applicants = [row | {"inquiries": n % 12 or None} for n, row in enumerate(BOOK[:60])]
    applicants += [APPLICANT | {"annual_income": income} for income in (0, 3, 1e9)]
    for applicant, decision in zip(applicants, decide(version, applicants), strict=True):
        line, fields = (
            decision["credit_line"],
            [r["field"] for r in decision["reasons"] if r["kind"] == "score"],
        )
        assert (line is None) == (decision["decision"] == "decline")
        assert decision["decision"] != "approve" or line > 0
        assert bool(decision["reasons"]) == (decision["decision"] != "approve")
        assert len(set(fields)) == len(fields) <= 4
        for cap in terms.get("caps", []):
            if line and applicant.get(cap["field"]) is not None:
                assert paper.exact(line) <= paper.exact(applicant[cap["field"]]) * paper.exact(
                    cap["times"]
                )
        expected = paper.decide(version, applicant)
        assert {name: decision[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ({"rules": [rule("anual_income", "<", 1)]}, "Did you mean annual_income"),
        ({"rules": [rule("age", "<", 21)]}, "age is monitored"),
        ({"line": {"caps": [{"field": "age", "times": 2}]}}, "age is monitored"),
        ({"rules": [rule("inquiries", "<", "many")]}, "Must be a number"),
        (
            {"rules": [rule("inquiries", "<", 1), rule("inquiries", ">", 5)]},
            "Another rule has the reason code",
        ),
        (
            {
                "rules": [
                    rule("inquiries", "<", 1)
                    | {
                        "when": rule("inquiries", "<", 1)["when"]
                        + rule("inquiries", ">", 5)["when"]
                    }
                ]
            },
            "No value of inquiries",
        ),
        ({"cutoff": 0.5, "refer_between": [0.4, 0.6]}, "either a cut-off or a referral band"),
        ({"refer_between": [0.6, 0.4]}, "must be below"),
        ({"line": {"min": 900, "max": 500}}, "above the largest line"),
        ({"cut_off": 0.5}, "Did you mean cutoff"),
    ],
)
def test_a_bad_policy_is_refused_with_its_cause(policy, words):
    with pytest.raises(Invalid, match=words):
        parse_policy(policy, parse_schema(SCHEMA))


def test_a_decline_rule_beats_a_refer_rule_and_gives_its_reason(version):
    knock_out = rule("inquiries", ">=", 8, name="many") | {"reason": "Too many inquiries"}
    policy = {"rules": [rule("inquiries", ">=", 3, "refer"), knock_out]}
    assert under(version, policy, APPLICANT | {"inquiries": 8})["reasons"] == [
        {"code": "many", "kind": "rule", "field": "inquiries", "text": "Too many inquiries"}
    ]
    outcomes = [
        under(version, policy, APPLICANT | {"inquiries": n})["decision"] for n in (2, 3, 8, None)
    ]
    assert outcomes == ["approve", "refer", "decline", "refer"]


def test_the_floor_raises_a_line_but_a_cap_wins(version):
    def capped(times):
        line = {
            "min": 20_000,
            "round_to": 100,
            "caps": [{"field": "annual_income", "times": times}],
        }
        return under(version, {"line": line}, APPLICANT)

    assert capped(1)["credit_line"] == 20_000
    assert (capped(0.3)["decision"], codes(capped(0.3)["reasons"])) == (
        "decline",
        {"cap_below_minimum"},
    )


def test_a_line_of_zero_is_referred(version):
    decision = under(
        version,
        {"line": {"caps": [{"field": "current_debt", "times": 1}]}},
        APPLICANT | {"current_debt": 0},
    )
    assert (decision["decision"], codes(decision["reasons"])) == ("refer", {"zero_line"})


def test_a_billion_gets_no_more_than_the_largest_line_and_a_warning():
    schema = {"fields": {"annual_income": {"type": "number", "features": ["linear"]}}}
    [decision] = decide(trained(schema, BOOK, holdout=0), [{"annual_income": 1e9}])
    assert (
        decision["credit_line"]
        == max(row["credit_line"] or 0 for row in BOOK)
        < decision["line_estimate"]
    )
    assert codes(decision["warnings"]) == {"out_of_range"}


def test_reasons_name_the_weakest_field_in_the_lenders_words(version):
    poor, indebted = decide(
        version,
        [
            APPLICANT | {"annual_income": 9000},
            APPLICANT | {"current_debt": 90_000, "annual_income": 40_000},
        ],
    )
    assert poor["reasons"][0]["text"] == "Your income is too low"
    assert indebted["reasons"][0]["field"] == "current_debt"
    assert "years_in_residence" not in [reason["field"] for reason in poor["reasons"]]


@pytest.mark.parametrize("policy", [{}, {"cutoff": 0.8}, {"refer_between": [0.3, 0.7]}])
def test_explanations_add_up_and_the_nearest_value_changes_the_decision(version, policy):
    version, applicants = version | {"policy": policy}, [*BOOK[:80], WEAK]
    decisions, changed = decide(version, applicants, explained=True), set()
    for applicant, decision in zip(applicants, decisions, strict=True):
        for model, predictor in (("approval", "approval_score"), ("line", "line_estimate")):
            parts = decision["contributions"][model]
            assert parts["base"] + sum(parts["fields"].values()) == pytest.approx(
                decision[predictor]
            )
        for change in decision["would_change"]:
            name, value = change["field"], change["value"]
            nearer = value + (1 if value < applicant[name] else -1) * max(value / 100, 1)
            at, short = decide(version, [applicant | {name: x} for x in (value, nearer)])
            assert at["decision"] == change["decision"] != "decline" == short["decision"]
            changed.add(name)
    assert changed == set(APPLICANT)
