import numpy as np
import pytest

from service.domain.errors import Invalid
from service.domain.oversight.groups import group_report
from service.domain.schema.bins import cuts_of
from service.domain.schema.validation import parse_schema

SCHEMA = parse_schema({"fields": {"origin": {"type": "number", "use": "monitor"}}})


def groups_of(*groups):
    """Each group is its value, how many were approved, and how many applied."""
    rows = [(x, n < approved) for x, approved, count in groups for n in range(count)]
    values, approved = np.array(rows, float).T
    return group_report(SCHEMA, values[:, None], approved, approved)["origin"]


@pytest.mark.parametrize(
    ("best", "other", "alarm"),
    [
        pytest.param((1000, 2000), (799, 2000), True, id="just under four fifths"),
        pytest.param((1000, 2000), (800, 2000), False, id="exactly four fifths"),
        pytest.param((1000, 2000), (0, 30), True, id="the smallest group that counts"),
        pytest.param((1000, 2000), (0, 29), False, id="one too few"),
        pytest.param((50, 100), (36, 100), True, id="a gap of 2.02 standard errors"),
        pytest.param((50, 100), (37, 100), False, id="a gap of 1.87 standard errors"),
    ],
)
def test_an_alarm_needs_a_ratio_under_four_fifths_that_is_beyond_chance(best, other, alarm):
    first, second = groups_of((1, *best), (2, *other))
    assert (first.alarm, second.alarm) == (False, alarm)
    assert second.adverse_impact_ratio == pytest.approx(other[0] / other[1] / 0.5)


def test_neither_a_tiny_group_nor_the_unknown_are_the_yardstick():
    groups = groups_of((1, 5, 5), (2, 50, 100), (np.nan, 100, 100))
    assert [group.adverse_impact_ratio for group in groups] == [2, 1, 2]


def test_a_rare_code_of_a_monitored_field_is_a_group_of_its_own():
    assert [group.count for group in groups_of((1, 12, 12), (2, 388, 388))] == [12, 388]


def by_age(ages, approved, **spec):
    schema = parse_schema({"fields": {"age": {"type": "number", "use": "monitor"} | spec}})
    outcomes = np.array(approved, float)
    return group_report(schema, np.array(ages, float)[:, None], outcomes, outcomes)["age"]


@pytest.mark.parametrize(("others", "few"), [(955, 45), (20_000, 30), (200, 30)])
@pytest.mark.parametrize("span", [(65, 80), (18, 21)], ids=["old", "young"])
def test_a_small_group_at_either_end_cannot_hide(others, few, span):
    rng = np.random.default_rng(0)
    ages = [*rng.integers(21, 65, others), *rng.integers(*span, few)]
    groups = by_age(ages, [1] * others + [0] * few)
    assert sum(group.count for group in groups) == others + few
    worst = groups[-1 if span[0] > 60 else 0]
    assert worst.alarm
    assert worst.approval_rate < 0.3


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.8])
def test_the_ends_seldom_add_an_alarm_by_chance(rate):
    rng = np.random.default_rng(0)
    added = 0
    for _ in range(100):
        ages, approved = rng.uniform(18, 80, 5000), rng.random(5000) < rate
        quartiles = by_age(ages, approved, groups=cuts_of(ages, 4))
        added += any(x.alarm for x in by_age(ages, approved)) > any(x.alarm for x in quartiles)
    assert added < 10


def test_splitting_the_ends_off_hides_no_gap_between_quartiles():
    ages = np.linspace(20, 80, 240)
    approved = np.arange(240) % 10 < np.select([ages < 35, ages > 65], [6, 8], 7)
    groups = by_age(ages, approved)
    assert [(x.count, x.alarm) for x in groups] == [
        (30, True), (30, True), (60, False), (60, False), (30, False), (30, False)
    ]  # fmt: skip


def test_small_groups_at_an_end_are_tested_together():
    groups = groups_of(
        *((kids, 240, 240) for kids in range(4)), *((kids, 0, 15) for kids in range(4, 8))
    )
    assert [group.group for group in groups if group.alarm] == [
        "over 5, up to 6",
        "over 6, up to 7",
    ]
    ages = np.linspace(20, 84, 100)
    assert by_age(ages, ages < 64)[-1].alarm


def test_a_lucky_small_group_does_not_mask_a_gap_to_a_large_one():
    groups = groups_of((1, 16, 30), (2, 5000, 10_000), (3, 3900, 10_000))
    assert [group.alarm for group in groups] == [False, False, True]


def test_declared_groups_start_at_their_values():
    groups = by_age([24.9, 25, 61.9, 62, 62, np.nan], [1] * 6, groups=[25, 62])
    assert [(group.group, group.count) for group in groups] == [
        ("under 25", 1),
        ("from 25, under 62", 2),
        ("62 or over", 2),
        ("missing", 1),
    ]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"monitor": True}, "Only a field with"),
        ({"use": "rules", "groups": [25]}, "Only a monitored field"),
        ({"use": "monitor", "groups": [62, 25]}, "rising"),
        ({"use": "monitor", "groups": [1], "type": "boolean"}, "takes no groups"),
    ],
)
def test_misplaced_groups_are_refused(spec, words):
    with pytest.raises(Invalid, match=words):
        parse_schema({"fields": {"age": {"type": "number"} | spec}})
