import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import paper
from tests.support.books import DEFAULT_SCHEMA, codes, decide, small_book, trained


def numbers(**features):
    return {"fields": {name: {"type": "number", "features": x} for name, x in features.items()}}


def outputs(version, applicants):
    return np.array(
        [[a["approval_score"], a["line_estimate"]] for a in decide(version, applicants)]
    )


def test_residence_thresholds_are_strict_in_training_and_serving():
    lines = {0.999: 400, 1: 1000, 5: 1000, 5.001: 1700}
    records = [{"years": years, "credit_line": line} for years, line in lines.items()] * 20
    version = trained(numbers(years=["< 1", "> 5"]), records)
    weights = {"intercept": 1000, "years < 1": -600, "years > 5": 700}
    assert version["line"]["weights"] == pytest.approx(weights)
    estimates = [a["line_estimate"] for a in decide(version, [{"years": years} for years in lines])]
    assert estimates == pytest.approx(list(lines.values()))


def test_every_declared_feature_is_recovered_in_its_own_units():
    schema = numbers(a=["linear", "^2"], b=["log", "<= 2", ">= 7"])
    schema["fields"] |= {
        "home": {"type": "category", "values": ["own", "rent"]},
        "vip": {"type": "boolean"},
    }
    schema["derived"] = {
        "per": {"ratio": ["a", "b"], "features": ["linear"]},
        "both": {"product": ["a", "b"], "features": ["linear"]},
    }
    rng, records = np.random.default_rng(0), []
    for a, b, rents, vip in rng.integers([0, 1, 0, 0], [30, 10, 2, 2], (300, 4)).tolist():
        line = 500 + 2 * a + 0.5 * a * a + 30 * math.log1p(b) - 40 * (b <= 2) + 50 * (b >= 7)
        line += -120 * rents + 60 * vip + 7 * a / b + 3 * a * b
        records.append(
            {"a": a, "b": b, "home": ["own", "rent"][rents], "vip": vip > 0, "credit_line": line}
        )
    assert trained(schema, records)["line"]["weights"] == pytest.approx(
        {"intercept": 500, "a": 2, "a^2": 0.5, "log(1 + b)": 30, "b <= 2": -40, "b >= 7": 50}
        | {"home = rent": -120, "vip": 60, "per": 7, "both": 3}
    )


def test_absent_null_and_a_missing_code_agree_and_zero_differs():
    field = {"type": "number", "min": 0, "required": False, "missing_codes": [-999]}
    schema = {"fields": {"years": field | {"features": ["linear", "< 1"]}}}
    known = [
        {"years": years, "credit_line": 1000 + 10 * years - 500 * (years < 1)} for years in range(9)
    ]
    coded, absent = ({"years": -999, "credit_line": 3000}, {"credit_line": 3000})
    version = trained(schema, [*known, coded] * 10)
    assert version["line"] == trained(schema, [*known, absent] * 10)["line"]
    decisions = decide(version, [{}, {"years": None}, {"years": -999}, {"years": 0}])
    assert [decision["line_estimate"] for decision in decisions] == pytest.approx(
        [3000, 3000, 3000, 500]
    )


@pytest.mark.parametrize("features", [["linear"], ["auto"]])
def test_cents_give_the_same_predictions_as_dollars(features):
    schema, book = numbers(annual_income=features, rate=features), small_book(1500)
    dollars = [row | {"rate": row["current_debt"] / 1e7} for row in book]
    cents = [row | {"annual_income": row["annual_income"] * 100} for row in dollars]
    expected = outputs(trained(schema, dollars), dollars)
    assert outputs(trained(schema, cents), cents) == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("variant", ["margin", "tuned", "textbook"])
def test_a_duplicate_and_a_constant_change_nothing_and_are_named(variant):
    book = [row | {"salary": row["annual_income"], "branch": 7} for row in small_book()]
    wider = {
        "fields": DEFAULT_SCHEMA["fields"] | numbers(salary=["auto"], branch=["auto"])["fields"]
    }
    version, plain = (
        trained(s, book, pocket={"variant": variant}) for s in (wider, DEFAULT_SCHEMA)
    )
    assert outputs(version, book) == pytest.approx(outputs(plain, book))
    details = {warning["code"]: warning["detail"] for warning in version["warnings"]}
    assert "salary repeats annual_income" in details["duplicate_field"]
    assert "branch" in details["constant_field"]


def test_auto_finds_a_readable_step():
    rng = np.random.default_rng(0)
    xs = rng.uniform(0, 100, 3000).tolist()
    records = [{"x": x, "credit_line": 1000 + 900 * (x > 37) + rng.normal(0, 50)} for x in xs]
    version = trained(numbers(x=["auto"]), records)
    low, high = (a["line_estimate"] for a in decide(version, [{"x": 36}, {"x": 38}]))
    assert high - low == pytest.approx(900, abs=40)
    terms = version["line"]["terms"]
    cuts = [term[key] for term in terms for key in ("threshold", "low", "high") if term.get(key)]
    assert cuts
    assert len(terms) < 12
    assert all(float(f"{cut:.3g}") == cut for cut in cuts)


def test_a_category_that_training_never_saw_is_average_warned_and_referred():
    schema = {"fields": {"home": {"type": "category", "values": ["own", "rent", "boat"]}}}
    records = [{"home": "own", "approved": True, "credit_line": 900}] * 60
    records += [{"home": "rent", "approved": n % 3 == 0, "credit_line": 300} for n in range(60)]
    version = trained(schema, records, holdout=0)
    own, rent, boat = decide(version, [{"home": home} for home in ("own", "rent", "boat")])
    assert boat["approval_score"] == pytest.approx(
        (own["approval_score"] + rent["approval_score"]) / 2
    )
    assert (boat["decision"], codes(boat["warnings"])) == ("refer", {"unseen_category"})
    [scored] = decide(version | {"policy": {"unfamiliar": "score"}}, [{"home": "boat"}])
    assert scored["decision"] == "approve"


@settings(max_examples=25)
@given(
    st.integers(0, 1000),
    st.sampled_from(["up", "down"]),
    st.sampled_from([["auto"], ["linear", "^2", "< 3"], ["auto", "log", "> 5"]]),
    st.sampled_from(["margin", "tuned", "textbook", "pla"]),
)
@pytest.mark.slow
def test_a_direction_holds_whatever_the_officers_did(seed, direction, features, variant):
    rng, schema = np.random.default_rng(seed), numbers(x=features, y=["auto"])
    schema["fields"]["x"] |= {"direction": direction, "min": 0}
    schema["fields"]["y"] |= {"min": 0}
    schema["derived"] = {"per": {"ratio": ["y", "x"]}}
    x, y = rng.uniform(0, 10, (2, 300)).round(1)
    merit = np.sin(x * rng.uniform(0.3, 2)) + rng.normal() * y / 10 + rng.normal(0, 0.3, 300)
    records = [
        {"x": a, "y": b, "approved": bool(m > np.median(merit)), "credit_line": 9000 + 900 * m}
        for a, b, m in zip(x.tolist(), y.tolist(), merit.tolist(), strict=True)
    ]
    version = trained(schema, records, pocket={"variant": variant, "iterations": 100})
    for other in (0, 4, 50):
        path = outputs(version, [{"x": a, "y": other} for a in np.linspace(0, 15, 151).tolist()])
        assert (np.diff(path, axis=0) * (1 if direction == "up" else -1) >= -1e-9).all()


def test_every_kind_of_term_can_be_redone_on_paper():
    schema = numbers(
        annual_income=["auto", "log"], years_in_job=["linear", "^3", ">= 2"], current_debt=["auto"]
    )
    schema["fields"]["age"] = {"type": "number", "required": False}
    schema["derived"] = {"burden": {"ratio": ["current_debt", "years_in_job"]}}
    book = [
        row | {"age": row["age"] if row["approved"] or n % 2 else None}
        for n, row in enumerate(small_book())
    ]
    version = trained(schema, book, {"line": {"caps": [{"field": "age", "times": 150}]}})
    for applicant, decision in zip(book, decide(version, book), strict=True):
        expected = paper.decide(version, applicant)
        assert {name: decision[name] for name in expected} == pytest.approx(expected)
