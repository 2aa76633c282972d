import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.domain import limits
from tests.support.api import APPLICANT, WEAK
from tests.support.books import DEFAULT_SCHEMA, as_applicant, small_book

JSON = {"Content-Type": "application/json"}


def decision_of(prediction):
    return {k: v for k, v in prediction.items() if k not in ("id", "created_at", "recorded")}


def test_with_nothing_live_the_reply_says_what_to_do(api):
    assert api.predict(status=409)["code"] == "no_live_model"
    assert api.get("/health/ready")["live_version"] is None


def test_a_decision_is_recorded_as_answered_and_a_what_if_is_not(live):
    prediction = live.predict(APPLICANT | {"external_id": "A-1"})
    assert (prediction["decision"], prediction["model_version"], prediction["recorded"]) == (
        "approve",
        1,
        True,
    )
    stored = live.get(f"/v1/predictions/{prediction['id']}")
    assert stored == prediction | {
        "input": APPLICANT | {"external_id": "A-1"},
        "subject_id": None,
        "review": None,
        "final": {name: prediction[name] for name in ("decision", "credit_line", "reasons")}
        | {"by": "model", "at": prediction["created_at"]},
        "superseded_by": None,
        "outcome": None,
        "supersedes": None,
        "notice_due": False,
    }
    what_if = live.predict(dict(reversed(stored["input"].items())), "record=false")
    assert (what_if["id"], what_if["recorded"], decision_of(what_if)) == (
        None,
        False,
        decision_of(prediction),
    )
    assert live.everything("/v1/predictions") == [stored]
    assert live.get("/v1/applicants")["total"] == 400


def test_single_and_batch_agree_to_the_last_bit(live):
    applicants = [as_applicant(row) for row in small_book(300, seed=1)]
    singly = [
        live.predict(applicant, "record=false&explain=true") for applicant in applicants[:100]
    ]
    together = live.batch(applicants, "explain=true")
    assert list(map(decision_of, together[:100])) == list(map(decision_of, singly))
    assert live.batch([]) == []


def test_one_bad_row_is_named_and_nothing_is_recorded(live):
    problem = live.batch([APPLICANT, APPLICANT | {"annual_income": -1}, 7], status=422)
    assert list(problem["errors"]) == ["1", "2"]
    assert "Must be at least 0" in problem["errors"]["1"]["annual_income"][0]
    assert live.everything("/v1/predictions") == []


def test_bad_requests_get_a_problem_that_names_the_cause(live):
    def body(income):
        return json.dumps(APPLICANT).replace("62000", str(income))

    for content, headers, status, words in [
        *(
            (body(x), JSON, 400, "Not valid JSON")
            for x in ("NaN", "Infinity", "1e999", "[" * 99_999)
        ),
        (body("1e308"), JSON, 422, "annual_income: Must lie within"),
        (body("[" * 500 + "]" * 500), JSON | {"Idempotency-Key": "k"}, 422, "flat object"),
        (body(1).replace("annual", "anual"), JSON, 422, "Did you mean annual_income"),
        (body('1, "external_id": "a\\u0000"'), JSON, 422, "control characters"),
        ("[]", JSON, 422, "Must be a JSON object"),
        (b"\xff", JSON, 400, "Not valid JSON"),
        (body(1), {"Content-Type": "text/plain"}, 415, "application/json"),
        (" " * limits.APPLICANT_BYTES + body(1), JSON, 413, "1 MB"),
    ]:
        assert words in live.predict(None, "", status, content=content, headers=headers)["detail"]
    assert "Did you mean record" in live.predict(query="recrod=false", status=422)["detail"]
    assert live.predict(query="version=9", status=404)["code"] == "unknown_version"
    assert "10,000" in live.batch([{}] * (limits.BATCH_ROWS + 1), status=413)["detail"]
    assert live.get("/v1/nothing", 404)["code"] == "not_found"
    assert live.everything("/v1/predictions") == []


def test_a_retry_returns_the_first_prediction_even_after_a_promotion(live):
    once = {"Idempotency-Key": "retry-1"}
    first = live.predict(headers=once)
    live.put("/v1/schema", {"fields": {"years_in_job": {"type": "number"}}})
    live.retrain(promote=True)
    assert live.predict(dict(reversed(APPLICANT.items())), headers=once) == first
    assert (
        live.predict({"years_in_job": 1}, status=409, headers=once)["code"]
        == "idempotency_conflict"
    )
    assert (
        live.predict({"years_in_job": 1}, headers=once, key=live.key("score"))["id"] != first["id"]
    )
    assert len(live.everything("/v1/predictions")) == 2


def test_concurrent_retries_make_one_prediction_each(live):
    def attempt(n):
        return n % 5, live.batch([APPLICANT, WEAK], headers={"Idempotency-Key": f"k{n % 5}"})[1][
            "id"
        ]

    with ThreadPoolExecutor(10) as pool:
        assert len(set(pool.map(attempt, range(40)))) == 5
    assert len(live.everything("/v1/predictions")) == 10


def test_a_score_key_makes_only_real_decisions(live):
    key = live.key("score")
    live.retrain()
    live.predict(query="record=false", status=403, key=key)
    live.predict(query="version=2", status=403, key=key)
    live.promote(2)
    assert live.predict(query="version=1", key=key)["model_version"] == 1


def test_a_field_that_only_the_current_schema_knows_is_accepted_and_recorded(live):
    live.predict(APPLICANT | {"inquiries": 2}, status=422)
    live.put(
        "/v1/schema", {"fields": DEFAULT_SCHEMA["fields"] | {"inquiries": {"type": "integer"}}}
    )
    prediction = live.predict(APPLICANT | {"inquiries": 2})
    assert decision_of(prediction) == decision_of(live.predict())
    assert live.get(f"/v1/predictions/{prediction['id']}")["input"]["inquiries"] == 2


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, "dcba"),
        ({"external_id": "b"}, "b"),
        ({"version": 2}, "dc"),
        ({"decision": "decline"}, "db"),
        ({"decision": "decline", "version": 1}, "b"),
        ({"since": "2020-01-01", "until": "2999-01-01"}, "dcba"),
        ({"until": "2020-01-01"}, ""),
    ],
)
def test_search_filters_and_pages(live, filters, expected):
    live.batch([APPLICANT | {"external_id": "a"}, WEAK | {"external_id": "b"}])
    live.retrain(promote=True)
    live.batch([APPLICANT | {"external_id": "c"}, WEAK | {"external_id": "d"}])
    found, cursor = "", {}
    while cursor is not None:
        page = live.get("/v1/predictions", params=filters | cursor | {"limit": 1})
        found += "".join(item["external_id"] for item in page["items"])
        cursor = page["next"] and {"cursor": page["next"]}
    assert found == expected


def test_the_export_keeps_a_formula_as_text(live):
    live.predict(WEAK | {"external_id": "=1+1"})
    [row] = csv.DictReader(io.StringIO(live.get("/v1/predictions?format=csv")))
    assert (row["external_id"], row["decision"], row["input.current_debt"]) == (
        "'=1+1",
        "decline",
        "40000",
    )


@pytest.mark.parametrize(
    "body",
    [
        '{"applicants": [{"a": 1}, {"a": 1, "a": 2}]}',
        '{"applicants": [{"b": {"a": 1, "a": 2}}]}',
        '{"a": [{"b": 1}], "a": [{"b": 1}]}',
        '{"applicants": [{"b": "12:30", "a": 1, "a": 2}]}',
        pytest.param('{"applicants": [' + '{"a": 1}, ' * 500 + '{"a": 1, "a": 2}]}', id="long"),
    ],
)
def test_a_key_that_comes_twice_is_refused_at_any_depth(live, body):
    headers = {"Content-Type": "application/json"}
    reply = live.http.post("/v1/predictions/batch", content=body, headers=headers)
    assert (reply.status_code, reply.json()["detail"]) == (400, 'An object has the key "a" twice.')
