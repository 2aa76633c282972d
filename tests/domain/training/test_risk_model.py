import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from service.domain.errors import Invalid
from service.domain.oversight.cutoffs import priced
from service.domain.training.warnings import blocking_codes
from service.domain.versions.formats import read_version
from tests.support import books

LINEAR = {"type": "number", "features": ["linear"]}
SCHEMA = {"fields": {"x": LINEAR, "y": LINEAR}}


def loans(count=4000, start=-2.0, slope=1.0):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, count)).tolist()
    chance = rng.logistic(size=count).tolist()
    return [
        {"external_id": f"L{n}", "x": x[n], "y": y[n]}
        | {"defaulted": start + slope * (x[n] - y[n] / 2) + chance[n] > 0}
        for n in range(count)
    ]


def warned(version):
    return {(x["code"], x["field"]) for x in version["warnings"]}


def risks(version, applicants):
    return np.array([x["default_probability"] for x in books.decide(version, applicants)])


def test_outcomes_alone_train_the_logistic_regression_of_scikit_learn():
    version = books.trained(SCHEMA, records := loans(), holdout=0)
    reference = LogisticRegression(C=np.inf, tol=1e-10).fit(
        [[row["x"], row["y"]] for row in records], [row["defaulted"] for row in records]
    )
    assert list(version["risk"]["weights"].values()) == pytest.approx(
        [*reference.intercept_, *reference.coef_[0]], abs=1e-3
    )
    assert version["risk"]["seed_weights"] != version["risk"]["weights"]
    assert (version["approval"], version["line"], version["warnings"]) == (None, None, [])
    [decision] = books.decide(version, records[:1])
    assert (decision["decision"], decision["reasons"][0]["code"]) == ("refer", "no_approval_model")


def test_outcomes_leave_the_other_two_models_as_they_were():
    before, after = (
        books.trained(books.DEFAULT_SCHEMA, book(1500))
        for book in (books.small_book, books.repaid_book)
    )
    assert (before["risk"], bool(after["risk"])) == (None, True)
    for key in ("approval", "line", "profile"):
        assert before[key] == after[key]
    approved = sum(row["approved"] for row in books.small_book(1500))
    known = after["data"]["outcomes"]
    assert known["approved"] == {"known": approved, "unknown": 0}
    assert known["declined"] == {"known": 0, "unknown": 1500 - approved}


def test_up_means_that_more_can_only_lower_the_risk():
    schema = {"fields": {name: {"type": "number", "direction": "up"} for name in "xy"}}
    version, steps = books.trained(schema, loans()), np.linspace(-3, 3, 50).tolist()
    along_x, along_y = (risks(version, [{"x": 0, "y": 0, n: at} for at in steps]) for n in "xy")
    assert (np.diff(along_x) <= 0).all()
    assert (np.diff(along_y) <= 0).all()
    assert along_y[0] > 2 * along_y[-1]
    assert ("against_direction", "x") in warned(version)


def test_a_missing_value_has_a_risk_of_its_own():
    records = [
        row | {"y": None} if n % (3 if row["defaulted"] else 30) == 0 else row
        for n, row in enumerate(loans())
    ]
    version = books.trained({"fields": {"x": LINEAR, "y": LINEAR | {"required": False}}}, records)
    without, average = risks(version, [{"x": 0}, {"x": 0, "y": 0}])
    assert without > 4 * average


def test_too_few_defaults_get_a_warning_and_fewer_still_no_model():
    assert ("too_few_defaults", "defaulted") in warned(books.trained(SCHEMA, loans(200)))
    records = books.repaid_book(100)
    version = books.trained(books.DEFAULT_SCHEMA, records)
    assert (version["risk"], ("too_few_defaults", "defaulted") in warned(version)) == (None, True)
    with pytest.raises(Invalid, match="needs 10 defaults"):
        books.trained(SCHEMA, loans(200, start=-6))


def test_a_rare_default_is_judged_by_its_ranking_and_not_by_the_error():
    assert warned(books.trained(SCHEMA, loans(10_000, start=-4))) == set()
    assert warned(books.trained(SCHEMA, loans(slope=0))) == {
        ("no_better_than_baseline", "defaulted")
    }


@pytest.mark.parametrize(
    "late",
    [
        lambda n, bad: 90 + n % 60 if bad else n % 30,
        # Only some defaults show in it, but no good loan does.
        lambda n, bad: n if bad and n % 2 else 0,
        lambda n, bad: None if bad and n % 2 else n % 7,
    ],
)
def test_a_field_that_gives_the_outcome_away_is_named(late):
    records = [row | {"late": late(n, row["defaulted"])} for n, row in enumerate(loans())]
    schema = {"fields": SCHEMA["fields"] | {"late": {"type": "number", "required": False}}}
    assert [x for code, x in warned(books.trained(schema, records)) if code == "leak"] == ["late"]


def test_declined_records_with_a_filler_outcome_are_not_loans():
    filled = [row | {"defaulted": bool(row["defaulted"])} for row in books.repaid_book()]
    version, true = (books.trained(books.DEFAULT_SCHEMA, x) for x in (filled, books.repaid_book()))
    assert version["risk"] == true["risk"]
    assert ("declined_with_outcome", "defaulted") in warned(version)


def test_an_applicant_whom_officers_would_have_declined_is_flagged():
    version = books.trained(books.DEFAULT_SCHEMA, books.repaid_book())
    newcomers = books.small_book(1000, seed=1)
    flagged = np.array(
        ["unlike_borrowers" in books.codes(x["warnings"]) for x in books.decide(version, newcomers)]
    )
    granted = np.array([row["approved"] for row in newcomers])
    assert flagged[granted].mean() < 0.03
    assert flagged[~granted].mean() > 0.2


@pytest.mark.parametrize("name", books.WITH_OUTCOMES)
def test_on_a_real_book_the_holdout_figures_are_those_of_the_weights_served(name):
    version = books.trained(books.schema_of(name), books.with_outcomes(name))
    held = [row for row in books.held_out_records(name) if row["defaulted"] is not None]
    figures, found = version["metrics"]["risk"], risks(version, held)
    bad = [row["defaulted"] for row in held]
    assert figures["auc_out"] == pytest.approx(roc_auc_score(bad, found))
    assert figures["brier_out"] == pytest.approx(np.mean((found - bad) ** 2))
    assert figures["brier_out"] < figures["baseline_brier_out"]
    assert not books.codes(version["warnings"]) & {"leak", "no_better_than_baseline"}


@pytest.mark.parametrize("named", [False, True], ids=["with no ids", "under new ids"])
@pytest.mark.slow
def test_copies_of_a_default_stay_on_one_side_of_the_holdout(named):
    schema, found = {"fields": {f"x{n}": {"type": "number"} for n in range(12)}}, []
    for seed in range(12):
        noise = np.random.default_rng(seed).normal(size=(600, 12)).round(3).tolist()
        rows = [
            dict(zip(schema["fields"], x, strict=True)) | {"defaulted": n < 60}
            for n, x in enumerate(noise)
        ]
        rows += rows[:60] * 7
        rows = [x | {"external_id": f"{seed}-{n}"} for n, x in enumerate(rows)] if named else rows
        version = books.trained(schema, rows)
        assert version["metrics"]["risk"]["defaults_out"] % 8 == 0
        found.append(
            (version["metrics"]["risk"]["auc_out"], not blocking_codes(read_version(version)))
        )
    auc, went_live = np.mean(found, axis=0)
    assert auc == pytest.approx(0.5, abs=0.08)
    assert not went_live


def test_records_that_agree_by_chance_are_split_one_by_one():
    coarse = [row | {"x": round(row["x"]), "y": round(row["y"])} for row in loans()]
    fine, found = (books.trained(SCHEMA, x)["data"]["holdout_rows"] for x in (loans(), coarse))
    assert found == fine


def test_a_holdout_far_from_its_prediction_is_miscalibrated_and_blocks():
    before, after = loans(1600, start=-0.5), loans(2000, start=0.55)[1600:]
    rows = [
        x | {"decided_at": f"{2015 + n // 1600}-01-01T00:00:00Z"}
        for n, x in enumerate(before + after)
    ]
    version = books.trained(SCHEMA, rows, split="latest")
    figures = version["metrics"]["risk"]
    assert (figures["predicted_rate_out"], figures["default_rate_out"]) == pytest.approx(
        (0.4, 0.57), abs=0.04
    )
    assert blocking_codes(read_version(version)) == ["miscalibrated"]
    assert warned(books.trained(SCHEMA, rows)) == set()


@pytest.mark.slow
def test_the_base_rate_undoes_the_oversampling_of_defaults():
    whole = loans(30_000, start=-3.5)
    rate = float(np.mean([row["defaulted"] for row in whole]))
    sample = [row for n, row in enumerate(whole) if row["defaulted"] or n % 10 == 0]
    assert risks(books.trained(SCHEMA, sample), whole).mean() > 4 * rate
    version, true = (
        books.trained(SCHEMA, sample, risk={"base_rate": rate}),
        books.trained(SCHEMA, whole),
    )
    assert risks(version, whole).mean() == pytest.approx(rate, rel=0.05)
    assert version["metrics"]["risk"]["default_rate_out"] == pytest.approx(rate, rel=0.1)
    assert warned(version) == set()
    kept, truly = (priced(read_version(x).report.risk.cutoffs, 0.1, 0.7) for x in (version, true))
    [own], [other] = ([x for x in table if x.decline_above == 0.05] for table in (kept, truly))
    assert (own.approval_rate, own.default_rate) == pytest.approx(
        (other.approval_rate, other.default_rate), rel=0.15
    )
