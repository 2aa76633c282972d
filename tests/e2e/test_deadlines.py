"""Whatever the database does, every request ends, and the service recovers by itself.

Each outage lasts until its requests have been refused. Timeouts that must end a request are short,
and timeouts that must not be what ends it are longer than the test would wait.
"""

import fcntl
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import psycopg
import pytest

from service.store import postgresql, sqlite, timeouts
from service.store.database import CONNECTIONS
from service.workflows.cache import wait_for_caches
from tests.support.api import APPLICANT, eventually
from tests.support.load import DECISIONS, OTHERS, Load, all_at_once
from tests.support.postgres import Postgres
from tests.support.proxies import StallingProxy

NEVER = 3600
SHORT_TIMEOUTS = {
    "store.timeouts.DECISION_SECONDS": 2,
    "store.timeouts.LOCK_SECONDS": NEVER,
    "store.postgresql.connect_seconds": "lambda parameters: 2",
    "store.postgresql._PROBE_AFTER_SECONDS": 0.2,
    "store.postgresql._PROBE_TIMEOUT_SECONDS": 1,
    "store.database._FIRST_TRY_SECONDS": 1,
    "server.micro_batching._MIN_SECONDS_LEFT": 0.5,
}


def check_refused(replies):
    refusals = {
        (x.status_code, x.json().get("code"), x.headers.get("Retry-After")) for x in replies
    }
    assert refusals == {(503, "database_unavailable", "2")}


def waiting_for_locks(connection):
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pid IN"
    waiting += " (SELECT pid FROM pg_locks JOIN pg_database d ON d.oid = database"
    return connection.execute(f"{waiting} WHERE datname = current_database())").fetchone()[0]


def test_the_timeouts_are_those_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/reference/operations.md").read_text()
    for seconds in (timeouts.DECISION_SECONDS, timeouts.CONNECT_SECONDS, timeouts.LOCK_SECONDS):
        assert f"| {seconds} seconds |" in manual
    assert f"| {timeouts.STATEMENT_SECONDS // 60} minutes |" in manual


def test_postgresql_is_frozen(serve):
    with Postgres() as postgres, ThreadPoolExecutor() as pool:
        server = serve(postgres.url, patches=SHORT_TIMEOUTS).with_small_book()
        with Load().on(server) as load, closing(psycopg.connect(postgres.url)) as other:
            # This request is in the middle of a statement that may rightly take long.
            other.execute("LOCK TABLE audit")
            reading = pool.submit(server.http.get, "/v1/audit")
            # And an import holds a second connection, for its lock.
            importing = pool.submit(server.http.post, "/v1/applicants/import", json=[APPLICANT])
            eventually(lambda: waiting_for_locks(other) == 2)
            with postgres.frozen():
                wait_for_caches()
                # If these waited one after another, the last would outlast the client's timeout.
                check_refused(all_at_once(server, (DECISIONS + OTHERS) * 6, apart_seconds=0.02))
                check_refused([reading.result(), importing.result()])
                server.get("/health/live")
            other.rollback()
            load.wait_for_successes()
        check_refused(load.failed.values())
        load.check_nothing_is_lost_or_doubled(server)
        server.retrain()
        assert len(server.workers) == 2


def test_a_proxy_stops_forwarding_and_later_serves_only_new_connections(serve, new_database):
    with StallingProxy(new_database("postgresql")) as proxy:
        server = serve(proxy.url, patches=SHORT_TIMEOUTS).with_small_book()
        proxy.stall(new_connections_too=True)
        check_refused(all_at_once(server, DECISIONS * 5, apart_seconds=0.02))
        proxy.allow_new_connections()
        eventually(lambda: {x.status_code for x in all_at_once(server, DECISIONS * 2)} == {200})


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_commit_that_is_never_answered_is_safe_to_retry(
    new_api, new_database, monkeypatch, is_committed
):
    with StallingProxy(new_database("postgresql")) as proxy:
        api, key = new_api(proxy.url).with_small_book(), {"Idempotency-Key": "a"}
        monkeypatch.setattr(timeouts, "DECISION_SECONDS", 1)
        proxy.stall_at(b"COMMIT\0", forward_it=is_committed)
        api.predict(status=503, headers=key)
        assert len(api.everything("/v1/predictions")) == is_committed
        monkeypatch.undo()
        again = api.predict(headers=key)
        assert [item["id"] for item in api.everything("/v1/predictions")] == [again["id"]]


def test_a_connection_that_went_silent_is_replaced_unnoticed(new_api, new_database, monkeypatch):
    monkeypatch.setattr("service.store.database._FIRST_TRY_SECONDS", 0.5)
    with StallingProxy(new_database("postgresql")) as proxy:
        api = new_api(proxy.url)
        proxy.stall(new_connections_too=False)
        assert api.get("/v1/applicants")["total"] == 0


def test_a_slow_statement_is_not_taken_for_a_frozen_server(new_api, new_database, monkeypatch):
    database = new_api(new_database("postgresql")).installation.database
    monkeypatch.setattr(postgresql, "_PROBE_AFTER_SECONDS", 0.1)
    probe = postgresql._WatchedConnection._server_responds
    with (
        patch.object(
            postgresql._WatchedConnection, probe.__name__, autospec=True, side_effect=probe
        ) as spy,
        database.read() as connection,
    ):
        assert connection.exec_driver_sql("SELECT 7 FROM pg_sleep(0.5)").scalar() == 7
    assert spy.called


def test_a_lock_in_postgresql_leaves_no_session_waiting(new_api, new_database, monkeypatch):
    api = new_api(url := new_database("postgresql")).with_small_book()
    monkeypatch.setattr(timeouts, "DECISION_SECONDS", 1)
    monkeypatch.setattr(timeouts, "LOCK_SECONDS", NEVER)
    with ThreadPoolExecutor() as pool, closing(psycopg.connect(url)) as other:
        other.execute("LOCK TABLE predictions")
        check_refused(pool.submit(all_at_once, api, DECISIONS * 3).result(60))
        eventually(lambda: not waiting_for_locks(other))
    assert api.everything("/v1/predictions") == []


def test_decisions_have_connections_that_other_work_cannot_take(new_api, new_database, monkeypatch):
    api = new_api(url := new_database("postgresql")).with_small_book()
    monkeypatch.setattr(timeouts, "LOCK_SECONDS", NEVER)
    with ThreadPoolExecutor() as pool, closing(psycopg.connect(url)) as other:
        other.execute("LOCK TABLE audit")
        stuck = pool.submit(all_at_once, api, [("GET", "/v1/audit", None)] * 2 * CONNECTIONS)
        eventually(lambda: waiting_for_locks(other) >= 4)
        api.predict()
        api.get("/health/ready")
        assert not stuck.done()


def test_a_suspended_process_holds_sqlites_lock_file(serve, new_database):
    url = new_database("sqlite")
    server = serve(url, "--workers=1", patches=SHORT_TIMEOUTS).with_small_book()
    with Load().on(server) as load:
        with Path(url.removeprefix("sqlite:///") + ".write.lock").open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            check_refused(all_at_once(server, DECISIONS * 40, apart_seconds=0.01))
            server.predict(query="record=false")
            server.get("/health/ready")
        load.wait_for_successes()
    check_refused(load.failed.values())
    load.check_nothing_is_lost_or_doubled(server)


@pytest.mark.parametrize("holder", ["lock file", "another program"])
def test_writers_to_sqlite_wait_side_by_side(new_api, monkeypatch, holder):
    api = new_api().with_small_book()
    database = api.installation.database
    monkeypatch.setattr(timeouts, "LOCK_SECONDS", 1)
    everyone, write_lock = threading.Barrier(30, timeout=60), sqlite.write_lock

    def once_all_are_waiting(*args):
        everyone.wait()
        return write_lock(*args)

    monkeypatch.setattr(sqlite, "write_lock", once_all_are_waiting)
    with closing(sqlite3.connect(database.url.database)) as other:
        if holder == "another program":
            other.execute("BEGIN IMMEDIATE")
        with Path(f"{database.url.database}.write.lock").open() as file:
            if holder == "lock file":
                fcntl.flock(file, fcntl.LOCK_EX)
            check_refused(all_at_once(api, [("POST", "/v1/applicants", APPLICANT)] * 30))
    monkeypatch.undo()
    api.post("/v1/applicants", APPLICANT, 201)
    assert api.get("/v1/applicants")["total"] == 400 + 1
