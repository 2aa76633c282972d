"""Each release runs here, and today's code must answer as it does."""

import json
import re
import subprocess

import pytest

from tests.support import tour
from tests.support.api import APPLICANT
from tests.support.postgres import fresh_database
from tests.support.release import FIRST, LATEST, broken, content_of
from tests.support.server import CREDITLINE, environment
from tests.support.tour import Tour

# Sentences for people. Their codes, fields and order are held to the release.
REWORDED = r"(reasons/\d+/text|warnings/\d+/detail|/\d+ reasons|/\d+ warnings)$"
# Drift now pools the versions that differ only in policy.
DRIFT = r"/drift/(requests|.*/psi)$"
# A new version's group figures now follow its policy.
OF_NEW_VERSIONS = r"/format$|/report/groups/.*/(approval_rate|mean_line|adverse_impact_ratio)$"
# Its values are now rounded. The first release gave only the fields with a direction.
WOULD_CHANGE = r"[/ ]would[_ ]change(/\d+/value|_text|, in words)?$"
# A proposal's notes are for people too, and it took no account of the stored book's schema.
PROPOSED = r"infer/content/(notes|schema/currency|schema/fields/home/values)$"
# The inference protocol has its errors in plain JSON. Their keys are the release's.
# Its list of extensions has grown.
PROTOCOL = r"/v2/.*/infer/headers/Content-Type$|/v2/content/extensions$"
# Each side trains its own versions, and sums in its own order. A stored version is held to the bit.
OF_TRAINING = 1e-9
# A review's record has the moment of the review, which differs between the two sides.
AFTER_A_REVIEW = (
    r"models/(7|live)/.*fingerprint$|/v1/models(\?limit=2)?/content/items/[01]/data/fing"
)
# A new version's bin table now cuts at a field's declared steps. A stored version's is held.
AT_STEPS = r"/report/fields/years_in_residence$"
# The amounts lent and lost now follow each version's own lines.
LENT = r"/repayment/.*/(total|defaulted)_line$"
FORMAT = r"/format$"
# The SQL now reads text columns. tests/domain/versions runs it against the service.
SQL = r"format=sql/content"
# Alarms now allow for many comparisons, and a mean of one or two lines is withheld.
GROUPS = r"/groups/.*/(alarm|mean_line)$"
# Advice has moved out of these sentences, into the key `advice`.
ADVISED = (
    r"/(import|erase)[^/]*/content/detail$|/jobs.*/(problem/detail|error)$|/infer/content/notes$"
)
# The warning `policy_dropped` now names each setting by its label.
LABELLED = r"/(promote|rollback)[^/]*/content/warnings/\d+/detail$"
# By release, the places in its replies that have changed on purpose since.
CHANGED = {
    FIRST: [REWORDED, DRIFT, OF_NEW_VERSIONS, PROPOSED, PROTOCOL, SQL, GROUPS, ADVISED, LABELLED],
    LATEST: [WOULD_CHANGE, LENT, FORMAT, SQL, GROUPS, ADVISED, LABELLED],
}


def test_every_route_answers_the_same_calls_as_the_release_does(
    released, commit, serve, new_database, database_url
):
    kind = "sqlite" if database_url.startswith("sqlite") else "postgresql"
    servers = serve(database_url, program=released), serve(new_database(kind))
    before, today = tours = [Tour(server, masked=True).build() for server in servers]
    for each in tours:
        if commit == LATEST:
            each.lend().read_loans()
        each.read()
    changed = [*CHANGED[commit], AFTER_A_REVIEW, AT_STEPS, WOULD_CHANGE]
    assert list(broken(before.replies, today.replies, changed, rounding=OF_TRAINING)) == []
    left_out = [
        (method, path)
        for path, methods in before.server.get("/openapi.json")["paths"].items()
        for method in methods
        if not any(
            (method.upper() == asked and re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), at))
            for asked, at in before.asked
        )
    ]
    assert left_out == []


def test_what_the_release_stored_reads_replays_and_is_recognised(released, serve, database_url):
    old = serve(database_url, program=released)
    Tour(old).build()
    before, exported = Tour(old).decide().read(), old.get("/v1/models/4/export")
    decided = len(old.everything("/v1/predictions"))
    original = old.batch(tour.APPLICANTS, "record=false&version=4")
    old.kill()
    server = serve(database_url, "--no-trainer")
    # Nothing is masked: retries find their first answers, and files keep their checksums.
    today = Tour(server).decide().read()
    assert (
        list(
            broken(
                before.replies,
                today.replies,
                [f"/replayed/{REWORDED}", DRIFT, PROTOCOL, SQL, GROUPS, WOULD_CHANGE],
            )
        )
        == []
    )
    predictions = server.everything("/v1/predictions")
    assert len(predictions) == decided
    assert all(server.get(f"/v1/predictions/{x['id']}/replay")["matches"] for x in predictions)
    again = server.upload(tour.FILE_WITHOUT_IDS)
    assert (again["created"], again["updated"], again["unchanged"]) == (0, 0, 3)
    number = server.post("/v1/admin/models/import", exported, 201)["model_version"]
    copy = server.batch(tour.APPLICANTS, f"record=false&version={number}")
    for answer in original:
        del answer["model_version"], answer["created_at"]
    assert list(broken(original, copy, [REWORDED])) == []


def test_the_loans_that_the_latest_release_stored_read_the_same(programs, serve, database_url):
    old = serve(database_url, program=programs[LATEST])
    Tour(old).build().lend()
    before = Tour(old).read().read_loans()
    old.kill()
    today = Tour(serve(database_url, "--no-trainer")).read().read_loans()
    assert list(broken(before.replies, today.replies, CHANGED[LATEST])) == []


@pytest.mark.parametrize(("commit", "variant"), [(FIRST, "tuned"), (LATEST, "margin")])
def test_jobs_that_the_release_queued_run_as_they_were_asked(
    released, variant, serve, database_url
):
    old = serve(database_url, "--no-trainer", program=released)
    old.put("/v1/schema", tour.MODEL["schema"])
    old.post("/v1/applicants", tour.RECORDS, 201)
    importing = old.upload(tour.FILE_WITHOUT_IDS, status=202, headers={"Prefer": "respond-async"})
    training = old.post("/v1/admin/retrain", None, 202)
    old.kill()
    server = serve(database_url)
    assert server.finished(importing)["result"]["created"] == 3
    version = server.get(f"/v1/models/{server.finished(training)['model_version']}")
    assert version["options"]["pocket"]["variant"] == variant


def test_commands_print_the_same_json_and_csv(released, serve, new_database, tmp_path):
    Tour(serve(url := new_database("sqlite"), program=released)).build()
    (tmp_path / "book.csv").write_text(tour.FILE_WITHOUT_IDS)
    (tmp_path / "next.json").write_text(json.dumps(tour.APPLICANTS))

    def printed(program, line):
        command = [program, *line.split()]
        # With a book stored, a proposal now extends that book's schema.
        settings = environment(new_database("sqlite") if "infer" in line else url)
        text = subprocess.check_output(command, env=settings, cwd=tmp_path, text=True)
        if "--json" in line:
            return json.loads(re.sub(r'(?<="created_at":")[^"]+', "", text))
        return content_of("text/csv", text)

    lines = (
        "models list --json",
        "models show 2 --json",
        "models compare 1 4 --json",
        "models export 4 --json",
        "monitor --since 2020-01-01 --json",
        "schema infer book.csv --json",
        "import book.csv --dry-run --json",
        "predict next.json --no-record --explain --json",
        "predict book.csv --no-record --explain",
    )
    # The release goes first, because it refuses the database once that is migrated.
    before, today = ({x: printed(program, x) for x in lines} for program in (released, CREDITLINE))
    assert list(broken(before, today, [REWORDED, DRIFT, WOULD_CHANGE])) == []


@pytest.mark.parametrize("commit", [FIRST])
def test_what_the_release_got_wrong_shows_in_replay_and_its_reviews_are_whole(
    released, serve, database_url
):
    old = serve(database_url, program=released)
    old.put("/v1/schema", tour.MODEL["schema"] | {"currency": "JPY"})
    old.post("/v1/applicants", tour.RECORDS, 201)
    old.retrain(promote=True)
    strong = APPLICANT | {"home": "own", "insured": True}
    in_sen = old.predict(strong)
    rule = {"id": "r", "when": [{"field": "burden", "op": ">", "value": 0.43}], "then": "decline"}
    old.set_policy({"rules": [rule], "refer_between": [0, 1]})
    at_the_limit = old.predict(strong | {"annual_income": 3001, "current_debt": 1290.43})
    first, second, mistyped = old.batch([strong | {"external_id": name} for name in "AAB"])
    author, colleague = old.key("officer", "same name"), old.key("officer", "same name")
    review = f"/v1/predictions/{mistyped['id']}/review"
    old.post(review, {"decision": "approve", "credit_line": 5_000_000}, key=author)
    old.kill()

    server = serve(database_url)
    replay = server.get(f"/v1/predictions/{at_the_limit['id']}/replay")
    assert (replay["recorded"]["decision"], replay["replayed"]["decision"]) == ("decline", "refer")
    assert not replay["matches"]
    # An old version still answers as it did, and a new one from its weights in whole yen.
    assert in_sen["credit_line"] % 1
    assert server.get(f"/v1/predictions/{in_sen['id']}/replay")["matches"]
    assert "not after policy" in server.get("/v1/models/2/card")
    number = server.set_policy({})
    assert server.predict(strong)["credit_line"] == int(in_sen["credit_line"])
    assert "not after policy" not in server.get(f"/v1/models/{number}/card")
    queue = server.everything("/v1/predictions", awaiting_review=True)
    assert [item["id"] for item in queue] == [second["id"]]
    assert server.get(f"/v1/predictions/{first['id']}")["superseded_by"] == second["id"]
    assert server.get(review.removesuffix("/review"))["review"]["outside_policy"] == ["max"]
    correction = {"decision": "approve", "credit_line": 5000}
    server.put(review, correction, 403, key=colleague)
    assert server.put(review, correction, key=author)["final"]["credit_line"] == 5000
    assert server.everything("/v1/applicants", external_id="B")[0]["credit_line"] == 5000


def test_a_decline_now_needs_a_reason_and_a_stored_one_reads_as_it_did(
    released, serve, database_url
):
    old = serve(database_url, program=released).with_small_book()
    when = [{"field": "current_debt", "op": ">", "value": 0}]
    old.set_policy({"rules": [{"id": "r", "when": when, "then": "refer", "reason": "Verify it"}]})
    declined, waiting = old.batch([APPLICANT] * 2)
    old.post(f"/v1/predictions/{declined['id']}/review", {"decision": "decline"})
    old.kill()
    server = serve(database_url, "--no-trainer")
    assert [x["text"] for x in server.recorded(declined)["final"]["reasons"]] == ["Verify it"]
    assert list(server.review(waiting, "decline", 422, reasons=[])["errors"]) == ["reasons"]


@pytest.mark.parametrize("commit", [FIRST])
def test_a_database_that_the_release_made_in_latin_1_still_opens(released, serve, postgres_url):
    with fresh_database(postgres_url, "LATIN1") as url:
        old = serve(url, program=released)
        old.post("/v1/applicants", APPLICANT | {"external_id": "Müller"}, 201)
        old.kill()
        server = serve(url)
        assert server.stored()[0]["external_id"] == "Müller"
        refusal = server.post("/v1/applicants", APPLICANT | {"external_id": "Łukasz"}, 409)
        assert refusal["code"] == "database_encoding"
