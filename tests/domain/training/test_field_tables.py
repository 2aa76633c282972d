import pytest

from tests.support.books import trained

RECORDS = [{"x": x, "credit_line": 100 + 10 * x} for x in range(8)] * 10


def version_with(*features):
    return trained({"fields": {"x": {"type": "number", "features": features}}}, RECORDS, holdout=0)


def counts(version, name="x"):
    return [(row["bin"], row["count"]) for row in version["report"]["fields"][name]]


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (["< 1", "> 5"], {"under 1": 10, "at least 1, up to 5": 50, "over 5": 20}),
        (["<= 1", ">= 6"], {"up to 1": 20, "over 1, under 6": 40, "at least 6": 20}),
        (["> 3", "< 3", ">= 3"], {"under 3": 30, "exactly 3": 10, "over 3": 40}),
        (["> 0", "< 0"], {"exactly 0": 10, "over 0": 70}),
    ],
)
def test_steps_alone_are_the_only_cuts(features, expected):
    assert counts(version_with(*features)) == list(expected.items())


@pytest.mark.parametrize("other", ["auto", "linear"])
def test_steps_join_the_usual_cuts_and_drift_keeps_its_profile(other):
    version, usual = version_with(other, "< 1", "> 1.5"), version_with(other)
    first = [("up to 0", 10), ("exactly 1", 10), ("over 1.5, up to 2", 10)]
    assert counts(version) == first + counts(usual)[3:]
    assert version["profile"] == usual["profile"]


def test_a_ratio_at_a_threshold_falls_where_the_model_puts_it():
    # In floats, 1290.43 / 3001 is just over 0.43.
    lines = {1290.43: 900, 600: 900, 2000: 400}
    records = [{"debt": debt, "pay": 3001, "credit_line": x} for debt, x in lines.items()] * 20
    schema = {
        "fields": {name: {"type": "number", "features": []} for name in ("debt", "pay")},
        "derived": {"burden": {"ratio": ["debt", "pay"], "features": ["> 0.43"]}},
    }
    assert counts(trained(schema, records, holdout=0), "burden") == [
        ("up to 0.43", 40),
        ("over 0.43", 20),
    ]
