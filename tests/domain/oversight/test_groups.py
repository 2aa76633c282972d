import numpy as np
import pytest

from service.domain.oversight.groups import group_report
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
