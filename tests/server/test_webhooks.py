import re
import subprocess
import time
from email.utils import formatdate

import pytest

from service.domain.errors import Invalid
from service.server.webhook_dispatcher import back_off, claim, parse_retry_after
from service.settings import read_settings
from service.workflows.oversight.monitoring import check_alarms
from tests.support import books
from tests.support.api import APPLICANT, DECLINE, WEAK, eventually
from tests.support.books import DEFAULT_SCHEMA
from tests.support.postgres import engine_of
from tests.support.receiver import SECRET
from tests.support.server import CREDITLINE, environment

RICHER = [
    books.as_applicant(row) | {"annual_income": 3 * row["annual_income"]}
    for row in books.small_book(100, seed=1)
]


def waiting(api):
    return float(re.search(r"^creditline_webhooks_waiting (.+)", api.get("/metrics"), re.M)[1])


def test_each_kind_of_event_arrives_signed_and_names_no_applicant(serve, database_url, receiver):
    server = serve(database_url, alarm_check_seconds=1, **receiver.start().settings)
    failed = server.retrain("failed")
    server.post("/v1/applicants", books.small_book(), 201)
    trained = server.retrain()
    prediction = server.predict(APPLICANT | {"external_id": "APP-X"})
    review = DECLINE | {"note": "NOTE-X"}
    server.post(f"/v1/predictions/{prediction['id']}/review", review)
    # A command that lacks the settings still leaves its event.
    server.put("/v1/policy", {"cutoff": 0.6})
    subprocess.run(
        [CREDITLINE, "models", "promote", "2"], env=environment(database_url), check=True
    )
    server.batch(RICHER)
    alarm = {"code": "input_drift", "field": "annual_income", "final": False}
    eventually(lambda: alarm in receiver.data_of("alarm.raised") and not waiting(server))
    assert receiver.data_of("job.finished") == [
        {"id": failed["id"], "kind": "retrain", "status": "failed"},
        {"id": trained["id"], "kind": "retrain", "status": "succeeded"},
    ]
    assert receiver.data_of("prediction.reviewed") == [{"id": prediction["id"]}]
    assert [x["version"] for x in receiver.data_of("version.live")] == [1, 2]
    assert {path for path, _, _ in receiver.attempts} == {"/hook?from=creditline"}
    assert all(set(event) == {"type", "timestamp", "data"} for *_, event in receiver.attempts)
    assert "-X" not in str(receiver.accepted.values())
    assert SECRET not in str(server.log)


def test_no_event_is_lost_to_an_outage_a_redirect_or_a_killed_trainer(
    serve, database_url, receiver
):
    server = serve(database_url, **receiver.settings).with_small_book()
    eventually(lambda: "ConnectionRefusedError" in str(server.log))
    assert waiting(server) == 2
    receiver.answer = 307
    receiver.start()
    eventually(lambda: len({identity for _, identity, _ in receiver.attempts}) == 2)
    assert (waiting(server), "/elsewhere" in str(receiver.attempts)) == (2, False)
    server.kill()
    receiver.answer = 204
    server = serve(database_url, **receiver.settings)
    eventually(lambda: not waiting(server))
    # Every attempt at an event had its id and its body.
    assert all(receiver.accepted[identity] == event for _, identity, event in receiver.attempts)


def test_a_reply_that_never_ends_delays_no_job(serve, new_database, receiver):
    receiver.answer, patches = "drip", {"server.webhook_dispatcher.DEADLINE_SECONDS": 600}
    server = serve(new_database("sqlite"), patches=patches, **receiver.start().settings)
    server.with_small_book()
    eventually(lambda: receiver.attempts)
    server.retrain()
    assert (len(receiver.attempts), waiting(server)) == (1, 3)


def test_a_reply_that_never_ends_times_out_and_is_retried(serve, new_database, receiver):
    receiver.answer, patches = "drip", {"server.webhook_dispatcher.DEADLINE_SECONDS": 1}
    server = serve(new_database("sqlite"), patches=patches, **receiver.start().settings)
    server.retrain("failed")
    eventually(lambda: "TimeoutError: no answer" in str(server.log))
    receiver.answer = 204
    eventually(lambda: receiver.data_of("job.finished"))


def test_a_receiver_that_asks_for_a_pause_gets_no_event_during_it(serve, new_database, receiver):
    receiver.answer, receiver.retry_after = 429, "900"
    server = serve(url := new_database("sqlite"), workers=1, **receiver.start().settings)
    before_the_attempt = time.time()
    server.with_small_book().retrain()
    eventually(lambda: "status 429" in str(server.log))
    with engine_of(url).connect() as connection:
        [due] = connection.exec_driver_sql("SELECT due FROM events WHERE attempts > 0").scalars()
    assert due >= before_the_attempt + 899
    assert (len(receiver.attempts), waiting(server)) == (1, 3)


def test_a_pause_is_seconds_or_a_date_and_at_most_an_hour(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    assert parse_retry_after(formatdate(1_800_000_600, usegmt=True)) == 600
    headers = ("120", "9" * 400, "Fri, 31 Dec 9999 23:59:59 GMT")
    assert [parse_retry_after(x) for x in headers] == [120, 3600, 3600]
    for invalid in ("", "-5", "soon", "nan", formatdate(0), "1 Jan 99999999999999999999 00:00 GMT"):
        assert parse_retry_after(invalid) == 0


def test_an_event_whose_sender_died_falls_due_again_and_waits_longer_at_each_failure(
    new_api, database_url, later
):
    api = new_api(database_url, webhook_url="http://127.0.0.1/never-called")
    api.retrain("failed")
    for attempt, pause in enumerate([17, 2, 4, 8], 1):
        later(1)
        message = claim(api.installation.database)
        assert message.attempts == attempt
        if attempt > 1:
            back_off(api.installation.database, message)
        later(pause - 1)
        assert claim(api.installation.database) is None


def test_an_alarm_is_announced_once_while_it_stands(live):
    live.batch(RICHER)
    raised = check_alarms(live.installation)
    assert "annual_income" in [alarm.field for alarm in raised]
    assert check_alarms(live.installation) == []
    live.retrain(promote=True, holdout=0.5)
    assert check_alarms(live.installation) == []
    live.post("/v1/admin/rollback")
    assert check_alarms(live.installation) == raised
    eventually(lambda: f"creditline_alarms {len(raised)}.0" in live.get("/metrics"))
    # With no webhook set up, nothing piles up.
    assert waiting(live) == 0


def test_an_alarm_for_one_group_is_new_though_anothers_clears_meanwhile(live):
    age = DEFAULT_SCHEMA["fields"]["age"] | {"groups": [30, 50]}
    live.put("/v1/schema", {"fields": DEFAULT_SCHEMA["fields"] | {"age": age}})

    def raised_by(*groups):
        live.batch([base | {"age": years} for base, years, size in groups for _ in range(size)])
        return [alarm.code for alarm in check_alarms(live.installation) if alarm.field == "age"]

    assert "adverse_impact" in raised_by((WEAK, 20, 30), (APPLICANT, 40, 30))
    assert raised_by((APPLICANT, 20, 200), (WEAK, 60, 30)) == ["adverse_impact"]
    assert raised_by((WEAK, 60, 1)) == []


@pytest.mark.parametrize(
    ("url", "secret", "words"),
    [
        ("https://lender.test/hook", "", "Set both"),
        ("", SECRET, "Set both"),
        ("lender.test/hook", SECRET, "must look like"),
        ("https://user:word@lender.test", SECRET, "must look like"),
        ("https://lender.test:port", SECRET, "must look like"),
        ("https://lender.test/a b", SECRET, "must look like"),
        ("https://lender.test", SECRET.removeprefix("whsec_"), "must be whsec_"),
        ("https://lender.test", "whsec_c2hvcnQ=", "16 or more"),
        ("https://lender.test", "whsec_not base64, though long enough", "in base64"),
    ],
)
def test_bad_settings_are_refused_by_name(monkeypatch, url, secret, words):
    monkeypatch.setenv("CREDITLINE_WEBHOOK_URL", url)
    monkeypatch.setenv("CREDITLINE_WEBHOOK_SECRET", secret)
    with pytest.raises(Invalid, match=words):
        read_settings()
