import numpy as np
import pytest

from service.learning.terms import Term
from tests.support.scorecards import ByHand, rule

SCHEMA = {"fields": {name: {"type": "number", "required": False} for name in "abc"}}
POLICY = {
    "refer_between": [0.4, 0.6],
    "risk": {"refer_above": 0.5, "decline_above": 0.7},
    **rule(("c", ">", 1.5)),
}


@pytest.fixture(scope="module")
def decider():
    weights = {Term("a", "linear"): 1, Term("b", "linear"): -1}
    return ByHand(SCHEMA, POLICY, weights, seen=(-1, 1), risk={Term("c", "linear"): -1}).decider


@pytest.fixture(scope="module")
def values():
    rng = np.random.default_rng(0)
    return np.where(rng.random((1100, 3)) < 0.02, np.nan, rng.normal(size=(1100, 3)))


def test_a_long_batch_gives_what_each_applicant_gets_alone(decider, values):
    assert decider.decide(values) == [decider.decide(row[None])[0] for row in values]


def test_skipping_the_ranking_changes_only_the_reasons(decider, values):
    whole, quick = decider.by_column(values), decider.by_column(values, with_reasons=False)
    assert set(whole["decision"]) == {"approve", "refer", "decline"}
    assert quick["reasons"] != whole["reasons"]
    assert quick | {"reasons": whole["reasons"]} == whole
