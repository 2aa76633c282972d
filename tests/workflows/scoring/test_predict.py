import pytest

from service.domain.access import Caller
from service.domain.errors import Forbidden
from service.workflows.scoring.predict import predict
from service.workflows.scoring.request import PredictionRequest
from tests.support.api import APPLICANT

ONCE = {"Idempotency-Key": "once"}


def test_an_idempotency_key_holds_for_a_day_and_is_then_free(live, later):
    first = live.predict(headers=ONCE)
    later(24 * 3600 - 60)
    assert live.predict(headers=ONCE) == first
    later(120)
    second = live.predict(headers=ONCE)
    assert first["id"] != second["id"] == live.predict(headers=ONCE)["id"]


@pytest.mark.parametrize("query", ["version=1", "explain=true"])
def test_a_retry_with_other_options_is_another_request(live, query):
    live.predict(headers=ONCE)
    assert live.predict(query=query, status=409, headers=ONCE)["code"] == "idempotency_conflict"


def test_the_role_is_checked_whichever_way_a_request_came(live):
    with pytest.raises(Forbidden):
        predict(live.installation, PredictionRequest(Caller("id", "auditor", "read"), [APPLICANT]))
