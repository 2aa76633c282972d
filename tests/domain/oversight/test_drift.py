import pytest

from service.domain.oversight.drift import stability


def test_a_bin_that_empties_raises_the_drift_alarm():
    emptied = stability([50, 30, 20], [60, 40, 0])
    assert (emptied.psi, emptied.alarm) == (pytest.approx(0.78, abs=0.01), True)
    assert not stability([50, 30, 20], [48, 33, 19]).alarm


def test_an_alarm_needs_a_psi_over_a_quarter_on_30_requests():
    under, over = (stability([5000, 5000], [n, 10_000 - n]) for n in (7350, 7400))
    assert (under.psi < 0.25 < over.psi, under.alarm, over.alarm) == (True, False, True)
    assert [stability([5000, 5000], [n, 0]).alarm for n in (29, 30)] == [False, True]
