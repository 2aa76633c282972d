"""The standard's lending example gives the figures of its compatibility kit."""

import pytest

from tests.support.books import codes
from tests.support.lending_example import KIT_CASE, POLICY, SCHEMA


@pytest.fixture
def decide(new_api):
    api = new_api()
    api.put("/v1/schema", SCHEMA)
    api.promote(api.put("/v1/policy?on=0", POLICY)["model_version"])
    return lambda **changes: api.predict(KIT_CASE | changes, "explain=true&record=false")


def test_the_case_of_the_kit_is_approved(decide):
    answer = decide()
    assert (answer["decision"], answer["credit_line"]) == ("approve", 350_000)
    assert (answer["values"]["score"], answer["values"]["risk"]) == (130, "low")
    assert answer["values"]["installment"] == pytest.approx(1680.880325608555, abs=1e-8)


def test_the_payments_are_those_of_the_kit(decide):
    for amount, rate, months, payment in [
        (600_000, 0.0375, 360, 2778.69354943277),
        (30_000, 0.0475, 60, 562.707359373292),
        (600_000, 0.0399, 360, 2861.03377700389),
    ]:
        values = decide(amount=amount, rate=rate, months=months)["values"]
        assert values["payment"] == pytest.approx(payment, abs=1e-8)


def test_each_route_is_reached(decide):
    for changes, decision, reasons in [
        # 0.8 of what is left is just under, and then just over, the installment.
        ({"income": 4101.10}, "decline", {"unaffordable"}),
        ({"income": 4101.11}, "approve", set()),
        ({"bankrupt": True, "bureau_score": 500}, "decline", {"bankrupt"}),
        ({"bureau_score": 589}, "refer", {"high_risk"}),
        ({"bureau_score": 590}, "approve", set()),
        ({"existing_customer": False, "age": 50, "bureau_score": 579}, "refer", {"low_score"}),
    ]:
        answer = decide(**changes)
        assert (answer["decision"], codes(answer["reasons"])) == (decision, reasons), changes
