from tests.support.api import APPLICANT, WEAK
from tests.support.books import small_book


def test_a_comparison_uses_unseen_records_and_real_requests(live):
    live.batch([APPLICANT, APPLICANT, WEAK])
    live.post("/v1/applicants", small_book(50, seed=1), 201)
    rule = {
        "id": "r",
        "when": [{"field": "years_in_job", "op": "<", "value": 5}],
        "then": "decline",
    }
    live.put("/v1/policy", {"rules": [rule]})
    found = live.get("/v1/models/live/compare/2")
    assert found["records"]["rows"] == live.get("/v1/models/1")["data"]["holdout_rows"] + 50
    assert found["requests"]["flips"]["approve_to_decline"] == 2
    assert found["requests"]["total_line"]["change"] == -2 * live.predict()["credit_line"]
    assert found["metrics"]["approval"]["difference"]["value"] == 0
    assert (list(found["changes"]["policy"]), found["changes"]["weights"]["line"]) == (
        ["rules"],
        {},
    )
    live.retrain(holdout=0)
    found = live.get("/v1/models/1/compare/3")
    assert (found["records"]["rows"], found["metrics"]["approval"]) == (0, None)
