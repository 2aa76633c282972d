import csv
import io
import json
from pathlib import Path
from statistics import fmean

import pytest

from service.domain.access import Caller
from service.domain.structs import as_json
from service.workflows.oversight.monitoring import check_alarms
from service.workflows.scoring.predict import predict_many
from service.workflows.scoring.request import PredictionRequest
from tests.support import books
from tests.support.api import APPLICANT, WEAK, clock_at
from tests.support.books import csv_text
from tests.support.people import challenge, draft, new_key, person, two_admins

RESULTS, INFER = "/v1/challenger", "/v2/models/creditline/infer"
VERSION_OF = {"champion": 1, "challenger": 2, None: 1}
# It refers more and grants less, and its predictions have keys that the champion's lack.
RIVAL = {
    "values": {"burden": "current_debt / annual_income"},
    "interest_rate": "0.129",
    "refer_between": [0.3, 0.8],
    "line": {"max": 5000},
}


def applicants(count):
    rows = map(books.as_applicant, books.small_book(count, seed=1))
    return [x | {"subject_id": f"P{n}"} for n, x in enumerate(rows)]


# The last has no id.
MIXED = [*applicants(40), APPLICANT]


@pytest.fixture
def running(live_on_sqlite):
    """Version 2 challenges version 1 for half of the people."""
    challenge(live_on_sqlite, draft(live_on_sqlite, RIVAL))
    return live_on_sqlite


def arms(api, sent):
    return [x["arm"] for x in api.batch(sent, "record=false")]


def decisions(predictions):
    unshared = ("id", "created_at", "recorded", "arm")
    return [{k: v for k, v in x.items() if k not in unshared} for x in predictions]


def by_own_versions(api, sent, query=""):
    """What each applicant's version says when it is pinned."""
    pinned = {n: api.batch(sent, f"record=false&version={n}&{query}") for n in (1, 2)}
    found = arms(api, sent)
    assert {"champion", "challenger"} <= set(found)
    return decisions(pinned[VERSION_OF[arm]][at] for at, arm in enumerate(found))


def test_the_share_is_near_its_target_and_a_larger_one_keeps_the_same_people(live_on_sqlite):
    api, drawn = live_on_sqlite, []
    sent = [APPLICANT | {"external_id": f"A{n}"} for n in range(3000)]
    for version, share in ((draft(api, RIVAL), 0.1), (2, 0.5), (draft(api, {"cutoff": 0.6}), 0.5)):
        challenge(api, version, share)
        drawn.append({at for at, arm in enumerate(arms(api, sent)) if arm == "challenger"})
    assert [len(x) / 3000 for x in drawn] == pytest.approx([0.1, 0.5, 0.5], abs=0.02)
    assert drawn[0] < drawn[1]
    assert len(drawn[1] & drawn[2]) / 3000 == pytest.approx(0.25, abs=0.03)


def test_a_person_keeps_one_arm_across_requests_replicas_and_spellings(live, new_api, database_url):
    replica, names = new_api(database_url), [f"Zoé {n}" for n in range(16)]
    assert replica.predict(APPLICANT | {"subject_id": "P"})["arm"] is None
    challenge(live, draft(live, RIVAL))
    first = arms(live, [APPLICANT | {"subject_id": x} for x in names])
    assert set(first) == {"champion", "challenger"}
    for ids in (
        lambda x: {"subject_id": x, "external_id": f"another application of {x}"},
        lambda x: {"subject_id": f" {x} ".replace("é", "e\u0301")},
        lambda x: {"subject_id": None, "external_id": x},
    ):
        assert arms(replica, [APPLICANT | ids(x) for x in reversed(names)]) == first[::-1]
    alone = [replica.predict(APPLICANT | {"subject_id": x}) for x in names]
    assert [(x["arm"], x["model_version"]) for x in alone] == [(x, VERSION_OF[x]) for x in first]


@pytest.mark.parametrize("query", ["", "explain=true", "record=false&explain=true"])
def test_each_prediction_of_a_mixed_batch_is_its_own_versions(running, query):
    expected = by_own_versions(running, MIXED, query.removeprefix("record=false&"))
    assert decisions(running.batch(MIXED, query)) == expected
    counted = sum(running.get(RESULTS)[arm]["decisions"] for arm in ("champion", "challenger"))
    assert counted == (0 if "record" in query else 40)


def test_a_challengers_decision_is_real_and_is_replayed_and_exported_with_its_arm(running):
    made = new_key(running, name="shop", role="score").batch(MIXED[-12:])
    for x in made:
        stored = running.recorded(x)
        assert stored.items() >= x.items()
        assert (stored["trial"], bool(stored["final"])) == (False, x["decision"] != "refer")
        assert running.get(f"/v1/predictions/{x['id']}/replay")["matches"]
    exported = csv.DictReader(io.StringIO(running.get("/v1/predictions?format=csv")))
    assert {x["id"]: x["arm"] or None for x in exported} == {x["id"]: x["arm"] for x in made}
    assert {x["arm"] for x in made} == set(VERSION_OF)


def test_a_request_with_no_id_or_a_pinned_version_has_no_arm(running):
    found = [running.batch([APPLICANT] * 9), *(running.batch(MIXED, f"version={n}") for n in "12")]
    assert [{(x["arm"], x["model_version"], x["trial"]) for x in each} for each in found] == [
        {(None, 1, False)},
        {(None, 1, False)},
        {(None, 2, True)},
    ]
    assert [running.get(RESULTS)[arm]["decisions"] for arm in ("champion", "challenger")] == [0, 0]


def test_a_retry_gets_the_first_arms_even_after_the_test_has_ended(running):
    retry = {"Idempotency-Key": "once"}
    first = running.batch(MIXED, headers=retry)
    assert running.batch(MIXED, headers=retry) == first
    running.call("DELETE", RESULTS, status=204)
    assert running.batch(MIXED, headers=retry) == first
    assert len(running.everything("/v1/predictions")) == len(MIXED)


def test_errors_in_a_mixed_batch_carry_the_requests_row_numbers(running):
    found, sent = arms(running, MIXED), list(MIXED)
    rows = [max(at for at, x in enumerate(found) if x == arm) for arm in ("champion", "challenger")]
    for at in rows:
        sent[at] = sent[at] | {"current_debt": -1}
    sent[:3] = "no object", APPLICANT | {"subject_id": 7}, APPLICANT | {"subject_id": " "}
    errors = running.batch(sent, status=422)["errors"]
    assert errors == running.batch(sent, "version=1", 422)["errors"]
    assert errors.keys() == {str(at) for at in (0, 1, 2, *rows)}
    assert running.predict(sent[rows[1]], status=422)["errors"].keys() == {"current_debt"}
    assert running.everything("/v1/predictions") == []


def test_requests_that_are_decided_together_each_get_their_own_arms_and_errors(running):
    caller, sent = Caller("cli", "cli:me", "admin"), applicants(24)
    *found, pinned, refused = predict_many(
        running.installation,
        [
            *(PredictionRequest(caller, [x], single=True) for x in sent[:8]),
            PredictionRequest(caller, sent[8:16], explain=True),
            PredictionRequest(caller, sent[16:], record=False),
            PredictionRequest(caller, [APPLICANT | {"subject_id": "P0"}], version=1),
            PredictionRequest(caller, [APPLICANT, {"subject_id": "P0"}], version=1),
        ],
    )
    plain, explained = (by_own_versions(running, sent, x) for x in ("", "explain=true"))
    together = json.loads(json.dumps([as_json(x) for each in found for x in each]))
    assert decisions(together) == plain[:8] + explained[8:16] + plain[16:]
    assert (pinned[0].arm, list(map(int, refused.errors))) == (None, [1])
    good, bad = predict_many(
        running.installation,
        [PredictionRequest(caller, x) for x in (sent, [APPLICANT, {"subject_id": "P0"}])],
    )
    assert ([x.arm for x in good], list(map(int, bad.errors))) == (arms(running, sent), [1])


def test_tensors_give_each_rows_arm_and_name_a_version_only_if_all_rows_share_it(running):
    def infer(sent):
        inputs = [
            {"name": name, "shape": [len(sent)], "data": [x[name] for x in sent]}
            | {"datatype": "BYTES" if name.endswith("_id") else "FP64"}
            for name in sent[0]
        ]
        reply = running.post(INFER, {"inputs": inputs})
        return reply, {x["name"]: x["data"] for x in reply["outputs"]}

    found = arms(running, sent := applicants(12))
    reply, columns = infer(sent)
    assert (columns["arm"], reply.keys() & {"model_version", "parameters"}) == (found, set())
    for name in ("model_version", "decision", "credit_line", "interest_rate"):
        assert columns[name] == [x[name] for x in by_own_versions(running, sent)]
    reply, _ = infer([sent[found.index("challenger")]])
    assert (reply["model_version"], reply["parameters"]) == ("2", {"arm": "challenger"})


@pytest.fixture
def beside(running, command, monkeypatch):
    """The command line, on the same database."""
    monkeypatch.setenv("CREDITLINE_DATABASE_URL", running.installation.settings.database_url)
    return command


def write_file(sent):
    Path("in.csv").write_text(csv_text([sent[0], *([x.get(k) for k in sent[0]] for x in sent)]))


@pytest.mark.parametrize("option", ["", "--explain"])
def test_a_scored_file_has_the_columns_of_both_versions(running, beside, option):
    def scored(more):
        text = beside(f"predict in.csv {option} {more}").stdout
        rows = csv.DictReader(io.StringIO(text))
        return [{k: v for k, v in row.items() if v and k != "id"} for row in rows]

    write_file(MIXED)
    pinned, found = {n: scored(f"--no-record --version {n}") for n in (1, 2)}, scored("")
    assert [x.pop("arm", None) for x in found] == (expected := arms(running, MIXED))
    assert found == [pinned[VERSION_OF[arm]][at] for at, arm in enumerate(expected)]
    assert ("value of burden" in found[expected.index("challenger")]) == bool(option)
    assert running.get(RESULTS)["challenger"]["decisions"] == expected.count("challenger")


def test_a_challenger_that_requires_a_new_field_needs_force_and_refuses_no_one(running, beside):
    schema = running.get("/v1/schema")
    schema["fields"]["arrears"] = {"type": "number", "use": "rules"}
    running.put("/v1/schema", schema)
    draft(running, {"rules": [{"id": "late", "when": "arrears > 0", "then": "decline"}]})
    assert challenge(running, 3, status=409)["code"] == "newly_required_fields"
    challenge(running, 3, force=True)
    found = running.batch([x | {"arrears": 1} for x in MIXED[:12]], "record=false")
    own = [at for at, x in enumerate(found) if x["arm"] == "challenger"]
    assert [at for at, x in enumerate(found) if "late" in books.codes(x["reasons"])] == own
    # Without the field, a person is in neither arm, whichever arm their id gives.
    sent = [x | {"arrears": 1 if at % 2 else None} for at, x in enumerate(MIXED[:12])]
    expected = [x["arm"] if at % 2 else None for at, x in enumerate(found)]
    assert {*expected} == {"champion", "challenger", None}
    assert decisions(running.batch(sent)[::2]) == decisions(running.batch(sent[::2], "version=1"))
    write_file(sent)
    assert [x["arm"] for x in json.loads(beside("predict in.csv --json").stdout)] == expected


def change_schema(api, columns=None, **fields):
    schema = api.get("/v1/schema")
    api.put("/v1/schema", schema | {"fields": schema["fields"] | fields, "columns": columns or {}})


def test_versions_that_would_read_one_cell_differently_cannot_share_the_traffic(live_on_sqlite):
    api = live_on_sqlite
    change_schema(
        api,
        {"Pay": "annual_income"},
        util={"type": "number", "use": "rules", "percent": "fraction"},
    )
    api.retrain(promote=False)
    api.promote(2, force=True)
    change_schema(
        api, {"Pay": "current_debt"}, util={"type": "number", "use": "rules", "percent": "points"}
    )
    refusal = challenge(api, api.retrain()["model_version"], status=409)
    assert all(x in refusal["detail"] for x in ("the percentages of util", 'the column "Pay"'))


def test_a_file_reads_the_challengers_own_field_on_the_challengers_scale(running, beside):
    util = {"type": "number", "use": "rules", "required": False}
    change_schema(running, util=util | {"percent": "points"})
    challenge(
        running, draft(running, {"rules": [{"id": "high", "when": "util > 80", "then": "decline"}]})
    )
    change_schema(running, util=util | {"percent": "fraction"})
    write_file([APPLICANT | {"subject_id": f"P{n}", "util": "95%"} for n in range(12)])
    found = json.loads(beside("predict in.csv --json").stdout)
    assert {(x["arm"], x["decision"]) for x in found} == {
        ("champion", "approve"),
        ("challenger", "decline"),
    }


def test_under_a_second_approver_an_edit_of_the_schema_changes_no_files_decisions(running, beside):
    ann, _ = two_admins(running)
    write_file([WEAK])
    change_schema(ann, {"annual_income": {"field": "annual_income", "values": {"14000": 140000}}})
    assert json.loads(beside("predict in.csv --json").stdout)[0]["decision"] == "decline"


def test_a_small_challengers_adverse_impact_raises_an_alarm_once(live_on_sqlite):
    api, rule = live_on_sqlite, {"id": "new", "when": "years_in_job < 4", "then": "decline"}
    challenge(api, draft(api, {"rules": [rule]}), 0.1)
    traits = [{"age": 25, "years_in_job": 3}, {"age": 50}]
    api.batch([APPLICANT | traits[n % 2] | {"subject_id": f"P{n}"} for n in range(1000)])
    [alarm] = [x for x in api.get("/v1/monitoring")["alarms"] if x["code"] == "adverse_impact"]
    assert alarm["detail"].startswith("The challenger, version 2: Applicants whose age is 25")
    checks = [[x.code for x in check_alarms(api.installation)] for _ in range(2)]
    assert [x.count("adverse_impact") for x in checks] == [1, 0]


def test_a_test_needs_a_champion_another_version_and_a_share_under_one(running, new_api):
    assert challenge(running, 1, status=409)["code"] == "already_live"
    assert challenge(running, 9, status=404)["code"] == "unknown_version"
    for share in (0, 1, -0.1, "0.1", None):
        assert challenge(running, 2, share, 422)["errors"].keys() == {"share"}
    assert [challenge(running, 2, share)["id"] for share in (0.5, 1 - 2**-53, 1e-300)] == [1, 2, 3]
    empty = new_api()
    empty.put("/v1/policy?on=0", {})
    assert challenge(empty, 1, status=409)["code"] == "no_live_model"
    assert empty.call("DELETE", RESULTS, status=404)["code"] == "no_challenger"


@pytest.mark.parametrize(
    ("method", "path", "live_after"),
    [
        ("POST", "/v1/admin/models/3/promote", 3),
        ("POST", "/v1/admin/rollback", 1),
        ("DELETE", RESULTS, 2),
    ],
)
def test_a_promotion_a_rollback_or_a_stop_ends_the_test_and_its_results_stay(
    live_on_sqlite, method, path, live_after
):
    api = live_on_sqlite
    api.set_policy({"cutoff": 0.6})
    challenge(api, draft(api, RIVAL))
    api.batch(MIXED)
    before = api.get(RESULTS)
    api.call(method, path, status=200 if method == "POST" else 204)
    later = api.batch([x | {"external_id": None} for x in MIXED])
    assert {(x["arm"], x["model_version"]) for x in later} == {(None, live_after)}
    assert api.get(RESULTS, 404)["code"] == "no_challenger"
    challenge(api, draft(api, {"cutoff": 0.9}))
    api.predict(APPLICANT | {"external_id": "later"})
    api.report("later", defaulted=True)
    assert sum(api.get(RESULTS)[arm]["defaults"] for arm in ("champion", "challenger")) == 1
    newer, ended = api.get(f"{RESULTS}/tests")["items"]
    assert (newer["ended_at"], bool(ended["ended_at"])) == (None, True)
    assert api.get(f"{RESULTS}?test=1") == before | ended


def naive_figures(stored):
    """`stored` holds one arm's predictions."""
    counted = [x for x in stored if not x["superseded_by"]]
    verdicts = [x["final"] and x["final"]["decision"] for x in counted]
    lines = [x["final"]["credit_line"] for x in counted if x["final"]]
    outcomes = [x["outcome"]["defaulted"] for x in stored if x["outcome"]]
    return {
        "decisions": len(stored),
        "applications": len(counted),
        "approved": verdicts.count("approve"),
        "declined": verdicts.count("decline"),
        "awaiting_review": verdicts.count(None),
        "approval_rate": verdicts.count("approve") / len(counted),
        "mean_line": fmean(filter(None, lines)),
        "loans": len(outcomes),
        "defaults": sum(outcomes),
        "default_rate": fmean(outcomes),
    }


def test_the_figures_equal_a_naive_count_after_resends_reviews_outcomes_and_an_erasure(live):
    challenge(live, draft(live, RIVAL))
    sent, olga = applicants(200), person(live, "Olga", "officer")
    made = live.batch(sent)
    made[:20] = live.batch(sent[:20])
    referred = [x for x in made if x["decision"] == "refer" and x["arm"] == "challenger"]
    granted = [x for x in made if x["decision"] == "approve"]
    assert olga.review(referred[0], "approve", credit_line=4321)["arm"] == "challenger"
    for x in (referred[1], granted.pop()):
        olga.review(x, "decline")
    loans = enumerate([referred[0], *granted[5:]])
    reports = [{"external_id": x["external_id"], "defaulted": n % 4 == 0} for n, x in loans]
    live.post("/v1/outcomes", reports, 201)
    assert live.erase(external_id=granted[-1]["external_id"])["predictions"] == 1
    found, stored = live.get(RESULTS), live.everything("/v1/predictions")
    expected = {}
    for arm in ("champion", "challenger"):
        expected[arm] = naive_figures([x for x in stored if x["arm"] == arm])
        own = {k: x["value"] if type(x := found[arm][k]) is dict else x for k in expected[arm]}
        assert own == pytest.approx(expected[arm])
        groups = [(x["applications"], x["approval_rate"]) for x in found[arm]["groups"]["age"]]
        assert sum(count for count, _ in groups) == own["applications"]
        assert sum(n * rate["value"] for n, rate in groups) == pytest.approx(own["approved"])
    assert sum(x["applications"] for x in expected.values()) == 199
    for name, gap in found["differences"].items():
        naive = expected["challenger"][name] - expected["champion"][name]
        assert gap["low"] < gap["value"] == pytest.approx(naive) and naive < gap["high"]
    assert found["differences"]["mean_line"]["finding"] == "lower"


def test_with_no_decisions_or_few_there_are_too_few_to_tell(running):
    for _ in range(2):
        found = running.get(RESULTS)
        assert {(x["finding"], x["low"]) for x in found["differences"].values()} == {
            ("too_few", None)
        }
        assert found["challenger"]["default_rate"] == dict.fromkeys(("value", "low", "high"))
        running.batch(MIXED)


def test_young_loans_do_not_dilute_the_default_rate(live_on_sqlite):
    """A fifth of the old loans default, in their seventh month. The young are a month old."""
    api, reports = live_on_sqlite, []
    draft(api, {"line": {"max": 5000}})
    with clock_at("2024-01-15T12:00Z"):
        challenge(api, 2)
        old = api.batch([APPLICANT | {"external_id": f"old-{n}"} for n in range(200)])
    with clock_at("2025-01-15T12:00Z"):
        young = api.batch([APPLICANT | {"external_id": f"young-{n}"} for n in range(400)])
    bad = [
        x for arm in ("champion", "challenger") for x in [x for x in old if x["arm"] == arm][::5]
    ]
    for x in (*old, *young):
        as_of = "2024-08-01" if x in bad else "2025-02-15"
        reports.append({"external_id": x["external_id"], "defaulted": x in bad, "as_of": as_of})
    api.post("/v1/outcomes", reports, 201)
    found = api.get(RESULTS)
    assert (found["horizon_months"], found["differences"]["default_rate"]["finding"]) == (
        13,
        "within_chance",
    )
    for arm in ("champion", "challenger"):
        assert found[arm]["young_loans"] == sum(x["arm"] == arm for x in young)
        assert found[arm]["default_rate"]["value"] == pytest.approx(0.2, abs=0.01)
