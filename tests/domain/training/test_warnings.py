import re
from copy import deepcopy

import numpy as np
import pytest

from tests.support.books import DEFAULT_SCHEMA, codes, small_book, trained


def directed(**directions):
    schema = deepcopy(DEFAULT_SCHEMA)
    for name, direction in directions.items():
        schema["fields"][name]["direction"] = direction
    return schema


@pytest.mark.parametrize("rows", [400, 20_000])
@pytest.mark.slow
def test_a_direction_against_the_data_is_named_and_one_with_it_is_not(rows):
    right = {"annual_income": "up", "current_debt": "down", "years_in_job": "up"}
    assert trained(directed(**right), small_book(rows))["warnings"] == []
    found = trained(directed(**right | {"annual_income": "down"}), small_book(rows))["warnings"]
    assert [x["field"] for x in found if x["code"] == "against_direction"] == ["annual_income"]


def labelled(strength, share_declined, seed=0):
    rng, book = np.random.default_rng(seed + 100), small_book(3000, seed)
    merit = strength * np.log([row["annual_income"] for row in book]) + rng.normal(size=len(book))
    approved = (merit > np.quantile(merit, share_declined)).tolist()
    return [
        row | {"approved": x, "credit_line": None} for row, x in zip(book, approved, strict=True)
    ]


def test_a_good_ranking_of_rare_declines_beats_the_baseline():
    version = trained(DEFAULT_SCHEMA, labelled(1, 0.04))
    figures = version["metrics"]["approval"]
    assert figures["error_out"] >= figures["baseline_error_out"]
    assert "no_better_than_baseline" not in codes(version["warnings"])


@pytest.mark.parametrize("share_declined", [0.04, 0.5])
@pytest.mark.slow
def test_labels_that_are_noise_do_not_beat_the_baseline(share_declined):
    versions = (trained(DEFAULT_SCHEMA, labelled(0, share_declined, seed)) for seed in range(10))
    assert sum("no_better_than_baseline" in codes(x["warnings"]) for x in versions) >= 8


def test_each_mistyped_line_is_named_by_its_record_held_out_or_not():
    book = small_book()
    granted = [index for index, row in enumerate(book) if row["approved"]]
    for chosen in ([granted[0]], granted[:3], granted[3:8]):
        typed = [row | {"credit_line": 5e6} if n in chosen else row for n, row in enumerate(book)]
        found = trained(DEFAULT_SCHEMA, typed, holdout=0.5)["warnings"]
        named = {x["detail"].split(",")[0] for x in found if x["field"] == "credit_line"}
        assert named == {f"The credit line of record {index + 1}" for index in chosen}


@pytest.mark.parametrize(
    ("rows", "typos", "times"), [(1000, 8, 1000), (3000, 14, 100), (30_000, 25, 40)]
)
@pytest.mark.slow
def test_many_mistyped_lines_do_not_hide_each_other(rows, typos, times):
    book = small_book(rows)
    for row in [row for row in book if row["approved"]][:typos]:
        row["credit_line"] = 5000 * times
    found = [
        x["detail"]
        for x in trained(DEFAULT_SCHEMA, book)["warnings"]
        if x["field"] == "credit_line"
    ]
    assert sum("of record" in detail for detail in found) == min(typos, 10)
    assert typos <= 10 or found[-1].endswith(f": {typos - 10}.")


def with_parts(first, second, target):
    """Two more fields, which say little alone and give the target together."""
    rng, book = np.random.default_rng(3), small_book(1500)
    for row in book:
        row["defaulted"] = bool(rng.random() < 0.3) if row["approved"] else None
        whole = row["credit_line"] or 0 if target == "credit_line" else 9000 * bool(row[target])
        row[first] = float(rng.uniform(0, 40_000))
        row[second] = whole - row[first]
    schema = deepcopy(DEFAULT_SCHEMA)
    schema["fields"] |= {
        name: {"type": "number", "features": ["linear"]} for name in (first, second)
    }
    return schema, book


@pytest.mark.parametrize("target", ["credit_line", "approved", "defaulted"])
@pytest.mark.slow
def test_fields_that_give_the_target_together_are_named_and_keep_a_version_back(new_api, target):
    api = new_api()
    schema, book = with_parts("part_a", "part_b", target)
    api.put("/v1/schema", schema)
    api.post("/v1/applicants", book, 201)
    result = api.retrain()["result"]
    word = {"credit_line": "explain", "approved": "approvals", "defaulted": "defaults"}[target]
    [detail] = [
        x["detail"] for x in result["warnings"] if x["code"] == "leak" and word in x["detail"]
    ]
    assert set(re.findall(r"\w+_\w+", detail)) == {"part_a", "part_b"}
    assert not result["promoted"]


def test_a_formula_over_what_applicants_state_is_named_and_is_not_a_leak():
    found = trained(*with_parts("savings", "other_income", "credit_line"))["warnings"]
    assert {"leak", "follows_a_formula"} & set(codes(found)) == {"follows_a_formula"}
