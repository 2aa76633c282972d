"""Every reason is true of its applicant, and reads as a sentence."""

import re
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from service.learning.terms import Term
from tests.support import books
from tests.support.scorecards import ByHand, rule

# From -10 the curve falls to a valley at 0, climbs to a hill at 4, dips to 6, and climbs again.
CORNERS = {(-10, 0): -0.3, (0, 4): 0.5, (4, 6): -0.5, (6, 10): 1}
WINDING = {Term("x", "ramp", low=low, high=high): slope for (low, high), slope in CORNERS.items()}


def texts(decision):
    return [reason.text for reason in decision.reasons]


def about_x(x, weights=WINDING, reference=-0.5, **spec):
    schema = {"fields": {"x": {"type": "number", "required": False, "label": "Tenure"} | spec}}
    scorecard = ByHand(schema, {"unfamiliar": "score"}, weights, start=-9, reference=reference)
    return texts(scorecard(x=x))[0]


@pytest.mark.parametrize(
    ("x", "reference", "phrase"),
    [
        (-5, -0.5, "too high"),
        (1, -0.5, "too low"),
        (6.5, -0.5, "too low"),
        (4.5, -0.5, "at a level that counts against the application"),
        (-5, 1.5, "at a level that counts against the application"),
    ],
)
def test_the_wording_follows_the_direction_that_would_help(x, reference, phrase):
    assert about_x(x, reference=reference) == f"Tenure is {phrase}"


@pytest.mark.parametrize(
    ("reason", "given_at", "otherwise"),
    [
        ("Tenure is too short", 1, "Tenure is too high"),
        ("There are too many of these", -5, "Tenure is too low"),
        pytest.param("Antigüedad insuficiente", 1, "Tenure is too high", id="by the curve's trend"),
    ],
)
def test_the_lenders_sentence_is_given_only_where_it_is_true(reason, given_at, otherwise):
    found = {x: about_x(x, reason=reason) for x in (1, -5)}
    assert (found.pop(given_at), *found.values()) == (reason, otherwise)


def test_a_sentence_that_hints_against_the_curve_is_never_given():
    found = [about_x(x, reason="High tenure") for x in (1, -5)]
    assert found == ["Tenure is too low", "Tenure is too high"]
    assert about_x(1, reason="Short tenure") == "Short tenure"


@pytest.mark.parametrize(
    ("reason", "given_to"),
    [("You rent your home", ["Rent"]), ("Your housing situation", ["Rent", "Other"])],
)
def test_a_sentence_about_one_answer_is_not_given_for_another(reason, given_to):
    home = {"type": "category", "values": ["Own", "Rent", "Other"], "reason": reason}
    weights = {Term("home", "category", value=x): -3 for x in ("Rent", "Other")}
    scorecard = ByHand({"fields": {"home": home}}, None, weights)
    assert [x for x in ("Rent", "Other") if texts(scorecard(home=x)) == [reason]] == given_to


def test_a_missing_value_is_not_called_too_low():
    weights = {Term("x", "linear", when_missing=-5): 1}
    assert about_x(None, weights, reason="Tenure is too low") == "Tenure was not provided"


@pytest.mark.parametrize(
    ("label", "start"),
    [
        ("Annual income", "Annual income is"),
        ("Years in job", "Years in job are"),
        ("Number of inquiries", "Number of inquiries is"),
        ("Late payments", "Late payments are"),
        ("Years employed", "Years employed are"),
        ("Bonus", "Bonus is"),
        ("Time at address", "Time at address is"),
    ],
)
def test_the_verb_agrees(label, start):
    assert about_x(1, label=label) == f"{start} too low"


def test_answers_and_rules_read_as_sentences():
    fields = {
        "home": {"type": "category", "values": ["own", "rent"]},
        "insured": {"type": "boolean"},
    }
    fields["debt"] = {"type": "number", "use": "rules"}
    weights = {Term("home", "category", value="rent"): -3, Term("insured", "boolean"): -2}
    policy = rule(("debt", ">=", 5000.5), ("home", "in", ["rent", "own"]))
    assert texts(
        ByHand({"fields": fields}, policy, weights)(home="rent", insured=True, debt=6e3)
    ) == [
        'Debt is 5000.5 or more and home is "rent" or "own"',
        'The answer "rent" for "Home" counts against the application',
        'The answer "yes" for "Insured" counts against the application',
    ]


def test_a_field_is_judged_with_the_ratio_that_moves_along():
    schema = {
        "fields": {"income": {"type": "number"}, "debt": {"type": "number"}},
        "derived": {"burden": {"ratio": ["debt", "income"]}},
    }
    weights = {Term("income", "linear"): -0.1, Term("burden", "linear"): -1}
    scorecard = ByHand(schema, None, weights, start=0, seen=(1, 10))
    assert "Income is too low" in texts(scorecard(income=3, debt=10))
    assert "Income is too high" in texts(scorecard(income=3, debt=0))


def check_each_reason(version, applicant, tried):
    """Checks that the score first improves in the direction that each reason's text implies."""
    [decision], checked = books.decide(version, [applicant]), 0
    for reason in decision["reasons"]:
        name, direction = reason["field"], re.search(r"too (low|short|high)$", reason["text"])
        if direction and name in applicant:
            side = -1 if direction[1] == "high" else 1
            ahead = [x for x in tried[name][::side] if side * x > side * applicant[name]]
            moved = books.decide(version, [applicant | {name: x} for x in ahead])
            gains = (x["approval_score"] - decision["approval_score"] for x in moved)
            assert next(gain for gain in gains if abs(gain) > 1e-9) > 0, reason
            checked += 1
    return checked


def values_in(records):
    numeric = [name for name, x in records[0].items() if type(x) in (int, float)]
    seen = {name: [row[name] for row in records if row.get(name) is not None] for name in numeric}
    return {name: np.linspace(min(x), max(x), 400).tolist() for name, x in seen.items()}


@pytest.fixture(scope="module")
def synthetic():
    """Officers here like a middling time in the job, and the schema has a ratio."""
    records = [
        row | {"approved": row["approved"] and 1 < row["years_in_job"] < 12}
        for row in books.small_book(3000)
    ]
    schema = deepcopy(books.DEFAULT_SCHEMA)
    schema["derived"] = {"burden": {"ratio": ["current_debt", "annual_income"]}}
    return books.trained(schema, records, {"cutoff": 0.999}), values_in(records)


@given(
    st.fixed_dictionaries(
        {
            "annual_income": st.integers(12_000, 150_000),
            "years_in_residence": st.floats(0, 30),
            "years_in_job": st.floats(0, 30),
            "current_debt": st.integers(100, 60_000),
        }
    )
)
@pytest.mark.slow
def test_moving_a_field_the_way_its_sentence_says_improves_the_score(synthetic, applicant):
    assume(check_each_reason(synthetic[0], applicant, synthetic[1]))


def test_on_amex_too_short_is_said_only_where_more_would_help():
    schema, records = books.schema_of("amex"), books.records_of("amex")
    schema["fields"]["years_in_job"]["reason"] = "Time in the job is too short"
    version, tried = books.trained(schema, records, {"cutoff": 0.95}), values_in(records)
    decisions = books.decide(version, records)
    by_text = {}
    for record, decision in zip(records, decisions, strict=True):
        for reason in decision["reasons"]:
            by_text.setdefault(reason["text"], []).append(record)
    assert {"Time in the job is too short", "Years in job are too high"} <= set(by_text)
    sample = [record for found in by_text.values() for record in found[:3]]
    assert sum(check_each_reason(version, record, tried) for record in sample) > 100
