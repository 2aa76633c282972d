import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, confusion_matrix, r2_score

from service.domain.errors import Invalid
from service.domain.training.warnings import blocking_codes
from service.domain.versions.formats import read_version
from service.reports.card import model_card
from tests.support import books
from tests.support.books import DEFAULT_SCHEMA, codes, decide, small_book, trained


def with_field(name, **spec):
    return {"fields": DEFAULT_SCHEMA["fields"] | {name: {"type": "number"} | spec}}


@pytest.mark.parametrize("name", books.NAMES)
def test_no_public_book_raises_a_blocking_warning_and_each_model_is_short(name):
    version = trained(books.schema_of(name), books.records_of(name))
    assert blocking_codes(read_version(version)) == []
    assert all(
        len(version[model]["terms"]) < 120 for model in ("approval", "line") if version[model]
    )


def cross_validated(name):
    """Yields each record with its decision, by five-fold cross-validation."""
    schema, records = books.schema_of(name), books.records_of(name)
    for fold in range(5):
        version = trained(schema, [r for n, r in enumerate(records) if n % 5 != fold], holdout=0)
        yield from zip(records[fold::5], decide(version, records[fold::5]), strict=True)


def test_the_approval_error_on_the_public_books_holds():
    errors = {
        name: np.mean(
            [(a["approval_score"] > 0) != r["approved"] for r, a in cross_validated(name)]
        )
        for name in ("amex", "crx", "german", "hmda")
    }
    assert errors["amex"] <= 0.114
    assert np.mean(list(errors.values())) <= 0.149


def test_the_line_on_german_holds():
    granted = [(r, decision) for r, decision in cross_validated("german") if r["approved"]]
    lines, estimates = np.array([(r["credit_line"], a["line_estimate"]) for r, a in granted]).T
    assert r2_score(lines, estimates) > 0.565


@pytest.mark.parametrize("variant", ["margin", "tuned", "textbook", "pla"])
def test_the_reported_figures_are_those_of_the_served_weights(variant):
    book = small_book()
    version = trained(DEFAULT_SCHEMA, book, split="latest", pocket={"variant": variant})
    held = [row for row in book if row["decided_at"] >= version["data"]["holdout_from"]]
    decisions, figures = decide(version, held), version["metrics"]["approval"]
    truth, passed = [row["approved"] for row in held], [a["approval_score"] > 0 for a in decisions]
    assert len(held) == figures["rows_out"] == 80
    assert figures["error_out"] == pytest.approx(np.not_equal(truth, passed).mean())
    assert figures["brier_out"] == pytest.approx(
        brier_score_loss(truth, [a["approval_probability"] for a in decisions])
    )
    cells = version["report"]["approval"]["confusion"]
    names = ("true_decline", "false_approve", "false_decline", "true_approve")
    assert [cells[name] for name in names] == confusion_matrix(truth, passed).ravel().tolist()
    last = version["approval"]["trace"][-1]
    assert figures["error_in"] == last["error_in" if variant == "pla" else "pocket_error_in"]
    assert len(version["approval"]["trace"]) <= 200


def test_nothing_is_learned_from_the_holdout():
    book = small_book()
    spoilt = book[:320] + [
        row | {"approved": not row["approved"], "annual_income": 1} for row in book[320:]
    ]
    first, second = (trained(DEFAULT_SCHEMA, rows, split="latest") for rows in (book, spoilt))
    assert decide(first, book) == decide(second, book)
    assert first["metrics"] != second["metrics"]


def test_the_probability_rises_with_the_score_and_is_calibrated():
    version, fresh = trained(DEFAULT_SCHEMA, small_book(3000)), small_book(3000, seed=1)
    decisions = sorted(decide(version, fresh), key=lambda decision: decision["approval_score"])
    probabilities = [decision["approval_probability"] for decision in decisions]
    assert probabilities == sorted(probabilities)
    assert np.mean(probabilities) == pytest.approx(
        np.mean([r["approved"] for r in fresh]), abs=0.02
    )


def test_a_person_stays_on_one_side_whatever_the_seed():
    book = [row | {"subject_id": f"P{n // 40}"} for n, row in enumerate(small_book())]
    held = {
        trained(DEFAULT_SCHEMA, book, seed=seed, holdout=0.4)["data"]["holdout_rows"]
        for seed in (0, 1)
    }
    assert len(held) == 1
    assert held.pop() in range(40, 400, 40)


def test_a_decline_is_not_a_line_and_a_holdout_of_0_has_no_figures():
    book = [row | {"credit_line": row["credit_line"] or 5} for row in small_book()]
    figures = trained(DEFAULT_SCHEMA, book, holdout=0)["metrics"]
    assert figures["line"]["rows_in"] == sum(row["approved"] for row in book)
    assert figures["line"]["r2_out"] is figures["approval"]["error_out"] is None


@pytest.mark.parametrize("unless_approved", [None, 0])
def test_a_value_that_exists_only_after_approval_is_a_leak(unless_approved):
    book = [
        r | {"spend": 5 + n if r["approved"] else unless_approved}
        for n, r in enumerate(small_book())
    ]
    warnings = trained(with_field("spend", required=False), book)["warnings"]
    assert [warning["field"] for warning in warnings if warning["code"] == "leak"] == ["spend"]


def test_a_category_of_rare_values_that_only_declines_have_is_a_leak():
    book = [r | {"why": None if r["approved"] else f"w{n}"} for n, r in enumerate(small_book())]
    values = [r["why"] for r in book if r["why"]]
    schema = with_field("why", type="category", values=values, required=False)
    assert "leak" in codes(trained(schema, book)["warnings"])


def test_a_mistyped_line_is_pointed_out():
    book = small_book()
    assert "heavy_tail" not in codes(trained(DEFAULT_SCHEMA, book)["warnings"])
    next(r for r in book if r["approved"])["credit_line"] = 980000
    warnings = trained(DEFAULT_SCHEMA, book, holdout=0)["warnings"]
    assert any(w["field"] == "credit_line" and "980000" in w["detail"] for w in warnings)


def hard_books():
    rng, book = np.random.default_rng(0), small_book(1200)
    noise = {f"n{n}": {"type": "number"} for n in range(60)}
    wide = [r | dict(zip(noise, rng.normal(size=60).tolist(), strict=True)) for r in book[:30]]
    unshrunk = {"fields": {name: spec | {"features": ["linear"]} for name, spec in noise.items()}}
    one_class = book[:320] + [r | {"approved": True} for r in book[320:400]]
    towns = with_field("town", type="category", values=[f"t{n}" for n in range(1000)])
    tails = [r | {"x": float(np.clip(rng.standard_cauchy() ** 5, -1e15, 1e15))} for r in book]
    return {
        "ten rows": (DEFAULT_SCHEMA, book[:10], {}, "too_few_rows"),
        "more fields than rows": ({"fields": noise}, wide, {}, "too_few_rows"),
        "overfitting": (unshrunk, wide, {"holdout": 0.5}, "overfitting"),
        "one class held out": (DEFAULT_SCHEMA, one_class, {"split": "latest"}, "one_class_holdout"),
        "always missing": (with_field("x", required=False), book, {}, "constant_field"),
        "a thousand values": (
            towns,
            [r | {"town": f"t{n % 1000}"} for n, r in enumerate(book)],
            {},
            "many_categories",
        ),
        "heavy tails": (with_field("x", features=["auto", "^10"]), tails, {}, "heavy_tail"),
        "ties": (
            with_field("x"),
            [r | {"x": int(n < 3)} for n, r in enumerate(book)],
            {},
            "nearly_constant_field",
        ),
        "all approved": (
            DEFAULT_SCHEMA,
            [r for r in book if r["approved"]],
            {},
            "no_approval_model",
        ),
        "no signal": (
            {"fields": {"x": {"type": "boolean"}}},
            [r | {"x": True} for r in book],
            {},
            "no_better_than_baseline",
        ),
    }


@pytest.mark.parametrize("case", hard_books())
@pytest.mark.slow
def test_a_hard_book_gives_a_usable_model_and_a_warning(case):
    schema, records, options, code = hard_books()[case]
    version = trained(schema, records, **options)
    assert code in codes(version["warnings"])
    # JSON has null for a number that is not finite.
    for model, predictor in (("approval", "approval_score"), ("line", "line_estimate")):
        assert {a[predictor] is None for a in decide(version, records)} == {version[model] is None}
    assert code in model_card(read_version(version))


@pytest.mark.parametrize(
    ("records", "options", "words"),
    [
        (small_book(9), {}, "at least 10 records"),
        (
            [row | {"approved": False} for row in small_book(50)],
            {},
            "No training record was approved",
        ),
        ([row | {"decided_at": None} for row in small_book(50)], {"split": "latest"}, "decided_at"),
    ],
)
def test_an_impossible_book_says_why(records, options, words):
    with pytest.raises(Invalid, match=words):
        trained(DEFAULT_SCHEMA, records, **options)
