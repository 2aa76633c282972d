"""The points scorecard: its evidence against optbinning's, and its points against decisions."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from service.domain.decisioning.linear_predictor import weighted_terms
from service.domain.structs import as_json
from service.domain.training.holdout import held_out
from service.domain.training.options import training_options
from service.domain.versions.formats import read_version
from service.domain.versions.points import Scale, points_scorecard
from service.files.scorecard_table import write_scorecard
from service.learning.terms import Term
from tests.support import books, paper
from tests.support.api import APPLICANT
from tests.support.books import codes

FIXTURES = sorted((Path(__file__).parents[2] / "fixtures").iterdir())
HOMES = ["own", "missing", "=1+1", "-", "castle"]
SCHEMA = {
    "fields": {
        "income": {"type": "number", "min": 0, "direction": "up", "features": ["auto", "log"]},
        "debt": {"type": "number", "min": 0},
        "years": {"type": "number", "features": ["< 1", "> 5"]},
        "late": {
            "type": "integer",
            "missing_codes": [-9, -8],
            "features": ["auto", ">= 2", "<= 0"],
        },
        "balance": {"type": "number", "required": False, "features": ["linear", "^2", "^3"]},
        "trend": {"type": "number", "features": ["log", "^10", "> -1e6"]},
        "home": {"type": "category", "values": HOMES, "required": False},
        "insured": {"type": "boolean"},
        "constant": {"type": "number"},
    },
    "derived": {
        "burden": {"ratio": ["debt", "income"], "features": ["auto", "> 0.3"]},
        "cover": {"ratio": ["years", "balance"]},
    },
}


def applicants(count, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "income": rng.integers(0, 60, count) * 1000.0,
        "debt": rng.integers(0, 30, count) * 600.0,
        "years": rng.exponential(4, count).round(),
        "late": rng.choice([-9, -8, 0, 0, 1, 2, 3, 7], count),
        "balance": np.where(rng.random(count) < 0.1, None, rng.normal(0, 900, count).round()),
        "trend": rng.uniform(-0.9, 3, count).round(2),
        "home": rng.choice(np.array([*HOMES[:4], None]), count, p=[0.4, 0.3, 0.2, 0.02, 0.08]),
        "insured": rng.random(count) < 0.4,
        "constant": np.full(count, 7.0),
    }
    rows = zip(*(x.tolist() for x in columns.values()), strict=True)
    return [dict(zip(columns, x, strict=True)) for x in rows]


def labelled(target, count=1200):
    """No one whose home is "-" is bad."""
    rows, noise = applicants(count), np.random.default_rng(1).logistic(size=count)
    for n, x in enumerate(rows):
        merit = x["income"] / 2e4 - x["debt"] / 1e4 + (x["years"] > 5) - (x["late"] >= 2)
        is_good = bool(merit + x["insured"] - x["trend"] / 3 + noise[n] > 0 or x["home"] == "-")
        x |= {"external_id": f"R{n}", target: is_good == (target == "approved")}
    return rows


def card_of(version):
    return as_json(points_scorecard(read_version(version), Scale()))


def at_every_edge(card, usual):
    """Changes one field at a time: to each edge, beside it, far outside, and to no value."""
    for field in (x for x in card["fields"] if not x["formula"]):
        values = [x["value"] for x in field["bins"] if x["kind"] != "range"]
        for edge in (x["high"] for x in field["bins"] if x["high"] is not None):
            values += [edge, math.nextafter(edge, -math.inf), math.nextafter(edge, math.inf)]
        values += [-1e9, -3.5, 0, 1e9] * (field["bins"][0]["kind"] == "range")
        for n, x in enumerate([*values, *field["missing_codes"]]):
            # A derived field forgives a float's last digit, and exact fractions do not.
            is_source = any(field["field"] in (y["formula"] or "") for y in card["fields"])
            x = round(x, 9) if is_source and type(x) is float else x
            yield usual[n % len(usual)] | {field["field"]: x}


def check_on_paper(version, text, people):
    log_odds, key = paper.log_odds_from_points(text), "risk" if version.get("risk") else "approval"
    for person, answer in zip(people, books.decide(version, people), strict=True):
        own = log_odds(person) * (-1 if key == "risk" else 1)
        served = answer["default_probability" if key == "risk" else "approval_probability"]
        assert expit(own) == pytest.approx(served, rel=1e-9, abs=1e-12), person


def check_every_edge(version, usual):
    card = points_scorecard(read_version(version), Scale())
    check_on_paper(
        version,
        b"".join(write_scorecard(card, "csv")).decode(),
        [*usual, *at_every_edge(as_json(card), usual)],
    )


def by_optbinning(column, bad, starts):
    """Returns a row for each bin, the missing values' last, and the total information value."""
    from optbinning import OptimalBinning

    # It would merge a pure bin with the next one, unless that bin's values are special codes.
    bins = np.where(np.isnan(column), -1, np.digitize(column, starts))
    pure = [n for n in range(len(starts) + 1) if len({*bad[bins == n]}) < 2]
    mixed = [n for n in range(len(starts) + 1) if n not in pure]
    splits = [starts[n - 1] for n in mixed[1:]]
    binning = OptimalBinning(
        user_splits=splits,
        user_splits_fixed=[True] * len(splits),
        special_codes={str(n): [*column[bins == n]] for n in pure} or None,
        monotonic_trend=None,
    )
    *rows, missing, total = binning.fit(column, bad).binning_table.build().to_dict("records")
    found = dict(zip(mixed + pure, rows, strict=False))
    return [*map(found.get, sorted(found)), missing], total["IV"]


@pytest.fixture(scope="module", params=["defaulted", "approved"])
def example(request):
    rows = labelled(request.param)
    return request.param, rows, books.trained(SCHEMA, rows)


@pytest.mark.slow
def test_the_evidence_equals_optbinnings_on_the_same_bins(example):
    target, rows, version = example
    book, _ = books.arrays(SCHEMA, rows)
    training = [rows[n - 1] for n in book.ids[~held_out(book, training_options({}), None)]]
    bad = np.array([x[target] == (target == "defaulted") for x in training], int)
    values, compared = [paper.values_of(SCHEMA, x) for x in training], []
    for field in (x for x in card_of(version)["fields"] if x["field"] != "constant"):
        column, bins = [x[field["field"]] for x in values], field["bins"]
        if code_of := {x["value"]: n for n, x in enumerate(bins) if x["kind"] == "value"}:
            column, starts = [*map(code_of.get, column)], [*range(1, len(code_of))]
        else:
            # Each of optbinning's bins holds its lower end.
            starts = [
                x["low"] if x["closed"] in ("left", "both") else math.nextafter(x["low"], math.inf)
                for x in bins
                if x["low"] is not None
            ]
        table, total = by_optbinning(np.array(column, float), bad, starts)
        assert field["information_value"] == pytest.approx(total)
        assert sum(x["count"] for x in bins) == len(training)
        for own, other in zip(bins, table, strict=False):
            assert [own[x] for x in ("count", "bads", "woe", "information_value")] == pytest.approx(
                [other[x] for x in ("Count", "Event", "WoE", "IV")]
            )
            # optbinning gives every pure bin a rate of 0.
            if own["goods"]:
                rate = own["default_rate"] if target == "defaulted" else 1 - own["approval_rate"]
                assert rate == pytest.approx(other["Event rate"])
                compared.append(own)
    assert any(not x["bads"] for x in compared) and len(compared) > 50


@pytest.mark.slow
def test_points_add_up_to_the_probability_at_every_edge(example):
    check_every_edge(example[2], applicants(100, seed=5))


@pytest.mark.slow
@pytest.mark.parametrize("target", ["defaulted", "approved"])
def test_the_apis_csv_alone_gives_the_served_probability_on_any_scale(new_api, target):
    (api := new_api()).put("/v1/schema", SCHEMA)
    api.post("/v1/applicants", labelled(target, 500), 201)
    api.retrain(promote=True)
    people = applicants(60, seed=5)
    people += [x | {"home": "castle", "income": 0} for x in people[:3]]
    key = "default_probability" if target == "defaulted" else "approval_probability"
    served = [x[key] for x in api.batch(people, "record=false")]
    for scale in ("", "points=-50&odds=0.25&pdo=1000"):
        text = api.get(f"/v1/models/live/scorecard?format=csv&{scale}")
        good = expit([*map(paper.log_odds_from_points(text), people)])
        assert (1 - good if target == "defaulted" else good) == pytest.approx(served, abs=1e-9)
    cells = [x for row in csv.reader(text.splitlines()) for x in row]
    assert "'=1+1" in cells
    assert all(math.isfinite(float(x)) for x in cells if x.startswith(("=", "+", "-", "@")))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_points_add_up_under_random_features(seed):
    rng, schema = np.random.default_rng(seed), json.loads(json.dumps(SCHEMA))
    for name in ("income", "debt", "years", "balance", "trend", "burden"):
        spec = schema["fields"].get(name) or schema["derived"][name]
        steps = [f"{op} {rng.choice([-1e6, 0, 0.3, 1, 5, 6000])}" for op in ("<", "<=", ">", ">=")]
        known = [
            "auto",
            "linear",
            f"^{rng.integers(2, 11)}",
            *steps,
            *["log"] * (name != "balance"),
        ]
        spec["features"] = rng.choice(known, rng.integers(0, 5), replace=False).tolist()
    version = books.trained(schema, labelled(("defaulted", "approved")[seed % 2], 400))
    check_every_edge(version, applicants(20, seed))


@pytest.mark.parametrize("is_older", [False, True])
def test_a_ratio_has_exact_points_where_a_bend_is_within_rounding_error_of_a_step(is_older):
    """In older formats, a ratio has a value even if its divisor is negative."""
    schema = {"fields": {x: {"type": "number"} for x in ("income", "debt")}}
    schema["derived"] = {"burden": SCHEMA["derived"]["burden"]}
    version = books.trained(schema, labelled("approved", 200)) | {"makes_offers": not is_older}
    step = Term("burden", "step", op=">", threshold=0.3)
    for bend in (0.3, 0.1 + 0.2, math.nextafter(0.3, 0)):
        terms = [Term("burden", "ramp", low=0, high=bend), Term("burden", "ramp", low=bend, high=2)]
        version["approval"] |= {
            "terms": as_json(weighted_terms([*terms, step], np.array([0, 1, -2, 0.5]))),
            "averages": {"burden": 0.1},
        }
        version["report"]["bin_counts"] = None
        text = b"".join(
            write_scorecard(points_scorecard(read_version(version), Scale()), "csv")
        ).decode()
        check_on_paper(version, text, [{"income": 10, "debt": x} for x in (1, 3, 4, 30)])
        check_on_paper(version, text, [{"income": x, "debt": -4} for x in (-10, 0)])


@pytest.mark.slow
@pytest.mark.parametrize("risk", [{}, {"base_rate": 0.02, "months": 9}])
def test_unseasoned_loans_and_a_base_rate_count_as_in_the_versions_own_tables(new_api, risk):
    api = new_api().with_dated_book(**risk)
    version, card = api.get("/v1/models/live"), api.get("/v1/models/live/scorecard")
    [bins] = (x["bins"] for x in card["fields"] if x["field"] == "years_in_residence")
    table = version["report"]["fields"]["years_in_residence"]
    assert [(x["bin"], x["count"], x["default_rate"]) for x in bins] == [
        (x["bin"], x["loans"], pytest.approx(x["default_rate"])) for x in table
    ]
    for field in card["fields"]:
        goods, bads, count = (sum(x[k] for x in field["bins"]) for k in ("goods", "bads", "count"))
        assert bads / (goods + bads) == pytest.approx(version["metrics"]["risk"]["default_rate_in"])
        assert goods + bads != pytest.approx(count)


@pytest.mark.slow
@pytest.mark.parametrize("folder", FIXTURES, ids=lambda folder: folder.name)
def test_a_version_stored_without_counts_says_so_and_has_exact_points(folder):
    version = json.loads((folder / "model.json").read_text("utf-8"))
    card = card_of(version)
    assert codes(card["warnings"]) == {"no_counts"}
    assert {x["information_value"] for x in card["fields"]} == {None}
    stored = json.loads((folder / "expected.json").read_text("utf-8"))["predictions"]
    usual = [{x: found["input"].get(x) for x in version["schema"]["fields"]} for found in stored]
    # A negative divisor is then a valid value.
    del version["schema"]["fields"]["annual_income"]["min"]
    check_every_edge(version, usual)


def test_a_draft_and_an_export_keep_the_counts(live_on_sqlite, new_api):
    api, other = live_on_sqlite, new_api()
    card = api.get("/v1/models/1/scorecard")
    assert (card["model"], card["warnings"]) == ("approval", [])
    api.put("/v1/policy", {"cutoff": 0.7})
    assert api.get("/v1/models/2/scorecard") == card | {"version": 2}
    other.post("/v1/admin/models/import", api.get("/v1/models/2/export"), 201)
    assert other.get("/v1/models/1/scorecard") == card


def test_a_bad_scale_and_a_version_with_no_classifier_are_refused(live_on_sqlite, new_api):
    for query in ("pdo=0", "odds=-1", "points=nan", "pdo=inf", "odds=many", "format=xml"):
        problem = live_on_sqlite.get(f"/v1/models/1/scorecard?{query}", 422)
        assert [*problem["errors"]] == [query.partition("=")[0]]
    api = new_api()
    api.post("/v1/applicants", [x for x in books.small_book(100) if x["approved"]], 201)
    api.retrain()
    assert api.get("/v1/models/1/scorecard", 409)["code"] == "no_scorecard"


def test_the_command_gives_the_same_scorecard(live_on_sqlite, command, monkeypatch):
    api = live_on_sqlite
    monkeypatch.setenv("CREDITLINE_DATABASE_URL", api.installation.settings.database_url)
    assert command.json("models scorecard 1 --pdo 40") == api.get("/v1/models/1/scorecard?pdo=40")
    assert "Information values" in command("models scorecard").stdout
    assert "pdo" in command.fails("models scorecard --pdo 0")
    command("models scorecard --output card.csv")
    found = expit(paper.log_odds_from_points(Path("card.csv").read_text())(APPLICANT))
    assert found == pytest.approx(api.predict()["approval_probability"], abs=1e-9)
