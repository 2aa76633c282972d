import numpy as np
import pytest

from service.domain.decisioning.decider import Decider
from service.domain.oversight.drift import DriftMeter, stability
from service.domain.schema.bins import histogram, predictor_profile
from service.domain.schema.matrix import matrix_of
from service.domain.versions.formats import read_version
from tests.support import books

STEPS = {"years_in_job": 4, "current_debt": 20_000}


def test_a_bin_that_empties_raises_the_drift_alarm():
    emptied = stability([50, 30, 20], [60, 40, 0], 10)
    assert (emptied.psi, emptied.alarm) == (pytest.approx(0.78, abs=0.01), True)
    assert not stability([50, 30, 20], [48, 33, 19], 10).alarm


def test_an_alarm_needs_a_psi_over_a_quarter_on_30_requests():
    under, over = (stability([5000, 5000], [n, 10_000 - n], 10) for n in (7350, 7400))
    assert (under.psi < 0.25 < over.psi, under.alarm, over.alarm) == (True, False, True)
    assert [stability([5000, 5000], [n, 0], 10).alarm for n in (29, 30)] == [False, True]


@pytest.mark.slow
def test_a_hundred_fields_with_no_drift_seldom_raise_an_alarm():
    fields, rng = {f"x{n}": {"type": "number"} for n in range(100)}, np.random.default_rng(0)
    rows = [
        dict(zip(fields, x, strict=True)) | {"credit_line": 1000 + x[0]}
        for x in rng.normal(size=(1000, 100)).tolist()
    ]
    linear = {name: spec | {"features": ["linear"]} for name, spec in fields.items()}
    decider = Decider(read_version(books.trained({"fields": linear}, rows)))

    def alarms(shift):
        meter, values = DriftMeter(decider), rng.normal(size=(80, 100))
        values[:, 7] += shift
        meter.add(values)
        return [name for name, found in meter.report().inputs.items() if found.alarm]

    assert sum(bool(alarms(0)) for _ in range(200)) <= 10
    assert alarms(1.2) == ["x7"]


def with_terms(rows):
    return [row | {"term": (36, 60)[n % 2], "one": 1} for n, row in enumerate(rows)]


@pytest.fixture(scope="module")
def decider():
    fields = books.DEFAULT_SCHEMA["fields"] | {name: {"type": "number"} for name in ("term", "one")}
    return Decider(
        read_version(books.trained({"fields": fields}, with_terms(books.small_book(2000))))
    )


def drifted(decider, change, share=1):
    rows, meter = with_terms(books.small_book(1000, seed=1)), DriftMeter(decider)
    rows = [row | change(row) if n < share * 1000 else row for n, row in enumerate(rows)]
    for page in (rows[:300], rows[300:]):
        meter.add(matrix_of(decider.schema, page))
    return {name: found for name, found in meter.report().inputs.items() if found.alarm}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("term", lambda row: {36: 6, 60: 48}[row["term"]]),
        ("term", lambda row: {36: 36, 60: 48}[row["term"]]),
        ("one", lambda row: 0),
        (
            "annual_income",
            lambda row: row["annual_income"] * (100 if row["annual_income"] > 9e4 else 1),
        ),
        pytest.param("age", lambda row: row["age"] + 15, id="a monitored field"),
    ],
)
def test_values_that_training_never_saw_are_drift(decider, name, value):
    found = drifted(decider, lambda row: {name: value(row)})
    assert list(found) == [name]
    assert found[name].psi > 0.25


def test_a_few_unseen_values_are_an_alarm_whatever_the_psi(decider):
    [found] = drifted(decider, lambda row: {"term": 48}, share=0.02).values()
    assert (found.unseen, found.psi < 0.25) == (20, True)
    assert drifted(decider, lambda row: {"term": 48}, share=0.005) == {}


def test_like_applicants_raise_no_alarm_even_without_the_monitored_field(decider):
    assert drifted(decider, lambda row: {}) == drifted(decider, lambda row: {"age": None}) == {}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("most", [1, 9], ids=["four scores", "dozens of scores"])
def test_the_training_records_show_no_drift_where_many_share_a_score(seed, most):
    rows = [
        row | {name: min(row[name] // step, most) for name, step in STEPS.items()}
        for row in books.small_book(1000, seed)
    ]
    schema = {"fields": {name: {"type": "number"} for name in STEPS}}
    decider = Decider(read_version(books.trained(schema, rows, holdout=0)))
    meter = DriftMeter(decider)
    meter.add(matrix_of(decider.schema, rows))
    assert max(meter.report().score.psi, meter.report().line_estimate.psi) < 1e-6


def test_more_than_eight_recurring_values_are_known_too_and_an_unrecorded_field_has_no_drift():
    extra = {
        "term": {"type": "integer"},
        "late": {"type": "integer", "use": "rules", "required": False},
    }
    rows = [row | {"term": 12 * (1 + n % 10)} for n, row in enumerate(books.small_book(1000))]
    schema = {"fields": books.DEFAULT_SCHEMA["fields"] | extra}
    decider = Decider(read_version(books.trained(schema, rows)))
    assert drifted(decider, lambda row: {"late": 1, "term": 12 * (1 + row["age"] % 10)}) == {}
    found = drifted(decider, lambda row: {"term": 12 * (2 + row["age"] % 9) - 1})
    assert (list(found), found["term"].unseen) == (["term"], 1000)


def test_the_last_bit_of_a_shared_score_decides_no_bin():
    scores = np.repeat([-0.3, 0.0, 0.1 + 0.2, 7.7], 50)
    seen = predictor_profile(scores)
    for way in (-np.inf, np.inf):
        assert histogram(np.nextafter(scores, way), seen.cuts) == seen.counts
