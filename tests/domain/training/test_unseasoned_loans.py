"""Synthetic books with a known hazard, and a real one, as they were known on some day."""

from datetime import date, timedelta

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from service.domain.errors import Invalid
from service.domain.oversight.cutoffs import priced
from service.domain.versions.formats import read_version
from tests.support import books

SCHEMA = {"fields": {name: {"type": "number"} for name in ("x", "y", "drifting")}}
TODAY = date(2026, 6, 30)


@pytest.fixture(scope="module")
def book():
    """Three years of ever more loans. A default comes between 3 and 24 months, evenly.

    `drifting` tells how new a loan is, and nothing of its risk.
    """
    rng, count = np.random.default_rng(0), 20_000
    x, y, noise = rng.normal(size=(3, count))
    days, risk = 1095 * rng.random(count) ** 2, expit(-2 + x - np.abs(y) / 2)
    ends = np.where(rng.random(count) < risk, rng.uniform(91, 730, count), np.inf)
    x, y, drifting = x.tolist(), y.tolist(), (noise - days / 200).tolist()
    return [
        {"external_id": f"L{n}", "x": x[n], "y": y[n], "drifting": drifting[n]}
        | {
            "decided_at": f"{(start := TODAY - timedelta(int(days[n])))}T12:00:00Z",
            "risk": float(risk[n]),
        }
        | {"defaulted": (is_bad := bool(ends[n] <= int(days[n])))}
        | {"as_of": str(start + timedelta(int(ends[n])) if is_bad else TODAY)}
        for n in range(count)
    ]


def risks(version, records):
    return np.array([x["default_probability"] for x in books.decide(version, records)])


def true_rate(records):
    return np.mean([row["risk"] for row in records])


def test_by_default_the_fit_recovers_the_true_level_and_ranking(book):
    version = books.trained(SCHEMA, book)
    found, true = risks(version, book), true_rate(book)
    assert np.mean([row["defaulted"] for row in book]) < 0.45 * true
    assert found.mean() == pytest.approx(true, rel=0.05)
    assert spearmanr(found, [row["risk"] for row in book])[0] > 0.98
    assert (version["risk"]["horizon_months"], version["warnings"]) == (34, [])
    assert np.take(version["risk"]["default_timing"], [2, 10, 17, 24]) == pytest.approx(
        [0, 1 / 3, 2 / 3, 1], abs=0.03
    )


@pytest.mark.slow
def test_every_figure_covers_the_whole_performance_window(book):
    version, true = books.trained(SCHEMA, book), pytest.approx(true_rate(book), rel=0.12)
    figures, report = version["metrics"]["risk"], version["report"]
    assert (figures["predicted_rate_out"], figures["default_rate_out"]) == (true, true)
    assert np.mean([x["observed"] for x in report["risk"]["calibration"]]) == true
    bins = report["fields"]["x"]
    assert np.average([x["default_rate"] for x in bins], weights=[x["loans"] for x in bins]) == true
    everyone = priced(read_version(version).report.risk.cutoffs, margin=0, loss_rate=1)[-1]
    assert (everyone.default_rate, -everyone.profit / everyone.total_line) == (true, true)


@pytest.mark.slow
def test_a_window_counts_only_its_own_defaults(book):
    version = books.trained(SCHEMA, book, risk={"months": 10})
    assert risks(version, book).mean() == pytest.approx(true_rate(book) / 3, rel=0.07)
    assert version["risk"]["horizon_months"] == 10
    assert "late_defaults" in books.codes(
        books.trained(SCHEMA, book, risk={"months": 6})["warnings"]
    )


def test_a_window_that_no_loan_has_run_for_gives_no_model(book):
    with pytest.raises(Invalid, match="20,000 more loans are unseasoned"):
        books.trained(SCHEMA, book, risk={"months": 48})


@pytest.mark.slow
def test_a_snapshot_that_gives_every_default_one_day_does_not_inflate_the_risk(book):
    snapshot = [row | {"as_of": str(TODAY)} for row in book]
    for months, share in ((None, 1), (10, 1 / 3)):
        version = books.trained(SCHEMA, snapshot, risk={"months": months})
        assert risks(version, book).mean() == pytest.approx(share * true_rate(book), rel=0.15)


def test_a_handful_of_old_loans_does_not_set_the_level_of_all_the_unseasoned(book):
    unseasoned = [row for row in book if row["decided_at"] > "2025-07"]
    old = [row for row in book if row["decided_at"] < "2024-01"]
    with pytest.raises(Invalid, match="more loans are unseasoned"):
        books.trained(SCHEMA, unseasoned + old[:14], risk={"months": 24})


def test_an_oversampled_unseasoned_book_gives_the_true_level_too(book):
    sample = [row for n, row in enumerate(book) if row["defaulted"] or n % 5 == 0]
    version = books.trained(SCHEMA, sample, risk={"base_rate": float(true_rate(book))})
    assert risks(version, book).mean() == pytest.approx(true_rate(book), rel=0.07)
    assert version["warnings"] == []


def test_the_latest_split_holds_out_loans_that_have_shown_something(book):
    figures = books.trained(SCHEMA, book, split="latest")["metrics"]["risk"]
    assert figures["defaults_out"] / figures["defaults_in"] == pytest.approx(0.25, abs=0.05)


def test_with_undated_defaults_the_probability_has_no_period(book):
    version = books.trained(
        SCHEMA, [row | {"as_of": None} if row["defaulted"] else row for row in book]
    )
    assert (version["risk"]["horizon_months"], version["risk"]["default_timing"]) == (None, [])
    assert "young_outcomes" in books.codes(version["warnings"])


@pytest.mark.parametrize(("as_of", "defaults"), [("2025-02-28", 1), ("2025-03-01", 0)])
def test_a_month_after_the_last_of_january_is_the_last_of_february(book, as_of, defaults):
    others = [row | {"decided_at": None} for row in book[:1000]]
    loan = book[0] | {"external_id": "new", "decided_at": "2025-01-31T23:00:00Z"}
    version = books.trained(
        SCHEMA, [*others, loan | {"defaulted": True, "as_of": as_of}], risk={"months": 1}
    )
    known = version["data"]["outcomes"]
    assert (known["loans"], known["defaults"] - sum(x["defaulted"] for x in others)) == (
        1001,
        defaults,
    )
    assert "undated_outcomes" in books.codes(version["warnings"])


def test_a_real_growing_book_predicts_its_eventual_defaults():
    known = books.known_on("2011-12-31")
    version = books.trained(books.schema_of("club_dated"), known)
    found, eventually = risks(version, known), [row["eventually"] for row in known]
    assert found.mean() == pytest.approx(np.mean(eventually), rel=0.2)
    assert roc_auc_score(eventually, found) >= 0.65
