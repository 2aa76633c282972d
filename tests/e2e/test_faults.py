"""No decision that a client has received is lost, whatever crashes or is killed."""

import json
import os
import resource
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import psycopg
import pytest
import sqlalchemy as sa

from service.store import tables
from service.store.database import Database
from tests.support.api import ADMIN_KEY, APPLICANT, eventually
from tests.support.load import Load
from tests.support.postgres import Postgres
from tests.support.server import CREDITLINE, environment

# This training lasts long enough to be killed: the textbook pocket algorithm
# never converges on this book.
SLOW = {"pocket": {"variant": "textbook", "iterations": 100_000}}


def test_kill_9_of_workers_and_then_of_everything(serve, database_url):
    server = serve(database_url).with_small_book()
    with Load().on(server) as load:
        for worker in server.workers:
            os.kill(worker, signal.SIGKILL)
            load.wait_for_successes()
        server.kill()
    assert load.failed
    load.check_nothing_is_lost_or_doubled(serve(database_url))


def test_postgresql_crashes_and_returns(serve):
    with Postgres() as postgres:
        server = serve(postgres.url).with_small_book()
        with Load().on(server) as load:
            postgres.crash()
            eventually(lambda: server.http.get("/health/ready").status_code == 503 and load.failed)
            server.get("/health/live")
            postgres.start()
            load.wait_for_successes()
        load.check_failures_are_retryable()
        load.check_nothing_is_lost_or_doubled(server)
        server.retrain()
        assert len(server.workers) == 2


def test_the_log_leaves_out_the_row_that_postgresql_quotes(serve, new_database):
    server = serve(url := new_database("postgresql")).with_small_book()
    with full_disk(server, url):
        server.predict(APPLICANT | {"external_id": "APP-X"}, status=503)
    assert "unavailable" in str(server.log)
    assert "APP-X" not in str(server.log)


@contextmanager
def full_disk(server, url):
    """SQLite's files cannot grow. PostgreSQL raises its error for a full disk, quoting the row."""
    if url.startswith("sqlite"):
        for worker in server.workers:
            resource.prlimit(worker, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        yield
        for worker in server.workers:
            resource.prlimit(worker, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        return
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(
            "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN RAISE disk_full USING DETAIL = NEW::text; END';"
            "CREATE CONSTRAINT TRIGGER no_room AFTER INSERT ON predictions"
            " INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION no_room()"
        )
        yield
        connection.execute("DROP TRIGGER no_room ON predictions")


def test_the_disk_fills_and_is_freed(serve, database_url):
    server = serve(database_url).with_small_book()
    with Load().on(server) as load:
        with full_disk(server, database_url):
            eventually(lambda: len(load.failed) > 20)
        load.wait_for_successes()
    load.check_failures_are_retryable()
    load.check_nothing_is_lost_or_doubled(server)


def half_sent(server, path="/v1/predictions", body=json.dumps(APPLICANT).encode()):  # noqa: B008
    client = socket.create_connection(("127.0.0.1", server.port), timeout=20)
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ADMIN_KEY}\r\n"
    head += "Expect: 100-continue\r\n"
    client.sendall(
        f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    )
    assert b"100 Continue" in client.recv(100)
    client.sendall(body[:-3])
    return client, body[-3:]


def test_stalled_clients_hold_nobody_up_and_sigterm_waits_for_them(serve, database_url):
    server = serve(database_url, "--workers=1").with_small_book()
    with ExitStack() as stack:
        stalled = [half_sent(server) for _ in range(100)]
        for client, _ in stalled:
            stack.enter_context(client)
        server.predict(headers={"Connection": "close"})
        server.process.terminate()
        eventually(lambda: "Handling signal: term" in str(server.log))
        for client, rest in stalled:
            client.sendall(rest)
            assert client.recv(100).startswith(b"HTTP/1.1 200")
    assert server.process.wait(30) == 0
    with pytest.raises(ProcessLookupError):
        os.killpg(server.process.pid, 0)
    assert len(serve(database_url).everything("/v1/predictions")) == 101


def test_an_upload_that_breaks_off_imports_nothing(serve, new_database):
    server = serve(new_database("sqlite"))
    client, _ = half_sent(
        server, "/v1/applicants/import", ",".join(APPLICANT).encode() + b"\n1,1,1,12345"
    )
    with client:
        client.shutdown(socket.SHUT_WR)
        eventually(lambda: any(line.get("status") == 400 for line in server.log))
    assert server.stored() == []


def nth_pid(server, event, count):
    return eventually(lambda: server.pids(event)[count - 1 :])[0]


def test_a_job_outlives_its_trainer_and_its_lease(serve, database_url):
    server = serve(database_url, job_lease_seconds=1).with_small_book()
    job = server.post("/v1/admin/retrain", SLOW, 202)
    for process in (nth_pid(server, "trainer started", 1), nth_pid(server, "job started", 2)):
        os.kill(process, signal.SIGKILL)
    # Suspending the job for longer than its lease simulates a long training.
    os.kill(second := nth_pid(server, "job started", 3), signal.SIGSTOP)
    other_server = serve(database_url, job_lease_seconds=1)
    threading.Event().wait(1.5)
    assert server.predict()["model_version"] == 1
    os.kill(second, signal.SIGCONT)
    job = server.finished(job)
    assert (job["status"], job["attempts"], other_server.pids("job started")) == (
        "succeeded",
        2,
        [],
    )
    assert [version["version"] for version in server.everything("/v1/models")] == [2, 1]


def test_a_job_that_always_dies_stops_being_retried(serve, database_url):
    server = serve(database_url).with_small_book()
    job = server.post("/v1/admin/retrain", SLOW, 202)
    for count in (2, 3, 4):
        os.kill(nth_pid(server, "job started", count), signal.SIGKILL)
    job = server.finished(job)
    assert (job["status"], job["attempts"], "signal 9" in job["error"]) == ("failed", 3, True)
    assert server.retrain()["model_version"] == 2


def test_cancelling_a_running_job_ends_its_process_and_frees_the_trainer(serve, database_url):
    server = serve(database_url).with_small_book()
    job = server.post("/v1/admin/retrain", SLOW | {"promote": True}, 202)
    # Suspending the job simulates a long training.
    os.kill(nth_pid(server, "job started", 2), signal.SIGSTOP)
    server.call("DELETE", f"/v1/jobs/{job['id']}", status=204)
    eventually(lambda: any(line.get("exit_status") == -9 for line in server.log))
    assert server.retrain()["model_version"] == 2
    job = server.finished(job)
    assert (job["status"], job["problem"]["code"], job["attempts"]) == ("failed", "cancelled", 1)


def test_two_services_share_promotions_keys_and_jobs(serve, new_database):
    url = new_database("postgresql")
    one, two = serve(url).with_small_book(), serve(url)
    jobs = [server.post("/v1/admin/retrain", None, 202) for server in (one, two, one, two)]
    assert [one.finished(job)["model_version"] for job in jobs] == [2, 3, 4, 5]
    assert len(one.pids("job started") + two.pids("job started")) == 5
    for version in (2, 3, 4, 5):
        key = one.post("/v1/admin/keys", {"role": "score", "name": "shop"}, 201)
        with Load().on(two):
            two.predict(key=key["key"])
            one.promote(version)
            assert two.predict()["model_version"] == version
            one.call("DELETE", f"/v1/admin/keys/{key['id']}", status=204)
            two.predict(status=401, key=key["key"])


def test_a_separate_trainer_runs_the_jobs(serve, new_database):
    server = serve(url := new_database("sqlite"), "--no-trainer")
    with subprocess.Popen([CREDITLINE, "trainer"], env=environment(url)) as trainer:
        try:
            server.with_small_book()
        finally:
            trainer.terminate()
    assert (trainer.returncode, server.pids("job started")) == (0, [])


def test_an_import_hides_until_done_never_stops_scoring_and_leaves_nothing_if_killed(
    serve, database_url, tmp_path
):
    server, database = serve(database_url).with_small_book(), Database(database_url)
    before, path = server.stored(), tmp_path / "book.csv"
    path.write_text(
        "external_id," + ",".join(APPLICANT) + "".join(f"\nR0-{n},1,1,1,1" for n in range(100_000))
    )

    def rows_in_the_table():
        with database.read() as connection:
            return connection.scalar(sa.select(sa.func.count()).select_from(tables.applicants))

    command = [CREDITLINE, "import", path]
    with subprocess.Popen(command, env=environment(database_url)) as importer:
        eventually(lambda: rows_in_the_table() > 400)
        importer.kill()
    assert server.stored() == before
    server.retrain()
    assert server.get("/v1/models/2")["data"]["rows"] == 400
    eventually(lambda: rows_in_the_table() == 400)
    with Load().on(server) as load:
        subprocess.run(command, env=environment(database_url), check=True)
    assert load.failed == {}
    assert server.get("/v1/applicants")["total"] == rows_in_the_table() == 100_000
    database.close()


def test_a_backup_taken_under_load_restores(serve, new_database, tmp_path):
    server, copy = serve(url := new_database("sqlite")).with_small_book(), tmp_path / "copy.db"
    server.report("R0-1", True)
    with Load().on(server) as load:
        before = dict(load.answered)
        subprocess.run([CREDITLINE, "backup", copy], env=environment(url), check=True)
    load.answered = before
    restored = serve(f"sqlite:///{copy}")
    load.check_nothing_is_lost_or_doubled(restored)
    assert restored.stored() == server.stored()
    assert restored.outcomes() == {"R0-1": (True, None)}
