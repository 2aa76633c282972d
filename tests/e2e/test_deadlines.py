"""Whatever the database does, every request ends, and the service recovers by itself."""

import fcntl
import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from service.store import timeouts
from service.store.database import CONNECTIONS
from service.workflows.cache import wait_for_caches
from tests.support.api import APPLICANT, eventually
from tests.support.load import DECISIONS, OTHERS, Load, all_at_once
from tests.support.middlemen import StallingProxy
from tests.support.postgres import Postgres

# The promise is ten. This leaves room for a busy machine, but none for one wait after another.
SECONDS = 13


def check_refused(replies):
    assert {(x.status_code, x.headers["Retry-After"]) for x in replies} == {(503, "2")}


def check_refused_in_time(replies):
    check_refused(replies)
    assert max(reply.elapsed.total_seconds() for reply in replies) < SECONDS


def waiting_for_locks(connection):
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pid IN"
    waiting += " (SELECT pid FROM pg_locks JOIN pg_database d ON d.oid = database"
    return connection.execute(f"{waiting} WHERE datname = current_database())").fetchone()[0]


def test_postgresql_is_frozen(serve):
    with Postgres() as postgres, ThreadPoolExecutor() as pool:
        server = serve(postgres.url).with_small_book()
        with Load().on(server) as load, closing(psycopg.connect(postgres.url)) as other:
            # This request is in the middle of a statement that may rightly take long.
            other.execute("LOCK TABLE audit")
            caught = pool.submit(server.http.get, "/v1/audit")
            # And an import holds a second connection, for its lock.
            importing = pool.submit(server.http.post, "/v1/applicants/import", json=[APPLICANT])
            eventually(lambda: waiting_for_locks(other) == 2)
            with postgres.frozen():
                # Their time counts from here: on a busy machine a helper takes seconds to start.
                under_way = pool.submit(wait, [caught, importing], SECONDS)
                wait_for_caches()
                replies = all_at_once(server, (DECISIONS + OTHERS) * 6, apart_seconds=0.05)
                check_refused_in_time(replies)
                assert under_way.result().done == {caught, importing}
                check_refused([caught.result(), importing.result()])
                server.get("/health/live")
            other.rollback()
            load.grows()
        check_refused_in_time(load.failed.values())
        load.check_nothing_is_lost_or_doubled(server)
        server.retrain()
        assert len(server.workers) == 2


def test_a_proxy_stops_forwarding_and_later_serves_only_new_connections(serve, new_database):
    with StallingProxy(new_database("postgresql")) as proxy:
        server = serve(proxy.url).with_small_book()
        proxy.stall(newcomers_too=True)
        check_refused_in_time(all_at_once(server, DECISIONS * 5, apart_seconds=0.1))
        proxy.let_newcomers_through()
        eventually(lambda: {x.status_code for x in all_at_once(server, DECISIONS * 2)} == {200})


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_commit_that_is_never_answered_is_safe_to_retry(
    new_api, new_database, monkeypatch, is_committed
):
    with StallingProxy(new_database("postgresql")) as proxy:
        api, once = new_api(proxy.url).with_small_book(), {"Idempotency-Key": "a"}
        monkeypatch.setattr(timeouts, "DECISION_SECONDS", 3)
        proxy.stall_at(b"COMMIT\0", passing_it_on=is_committed)
        api.predict(status=503, headers=once)
        assert len(api.everything("/v1/predictions")) == is_committed
        monkeypatch.undo()
        again = api.predict(headers=once)
        assert [item["id"] for item in api.everything("/v1/predictions")] == [again["id"]]


def test_a_connection_that_went_silent_is_replaced_unnoticed(new_api, new_database):
    with StallingProxy(new_database("postgresql")) as proxy:
        api = new_api(proxy.url)
        proxy.stall(newcomers_too=False)
        assert api.get("/v1/applicants")["total"] == 0


def test_a_slow_statement_is_not_taken_for_a_frozen_server(new_api, new_database):
    database = new_api(new_database("postgresql")).installation.database
    with database.read() as connection:
        assert connection.exec_driver_sql("SELECT 7 FROM pg_sleep(2.5)").scalar() == 7


def test_a_lock_in_postgresql_leaves_no_session_waiting(new_api, new_database, monkeypatch):
    api = new_api(url := new_database("postgresql")).with_small_book()
    monkeypatch.setattr(timeouts, "DECISION_SECONDS", 1)
    with closing(psycopg.connect(url)) as other:
        other.execute("LOCK TABLE predictions")
        check_refused_in_time(all_at_once(api, DECISIONS * 3))
        eventually(lambda: not waiting_for_locks(other), seconds=SECONDS)


def test_decisions_have_connections_that_other_work_cannot_take(new_api, new_database):
    api = new_api(url := new_database("postgresql")).with_small_book()
    with ThreadPoolExecutor() as pool, closing(psycopg.connect(url)) as other:
        other.execute("LOCK TABLE audit")
        stuck = pool.submit(all_at_once, api, [("GET", "/v1/audit", None)] * 2 * CONNECTIONS)
        eventually(lambda: waiting_for_locks(other) >= 4)
        api.predict()
        api.get("/health/ready")
        assert not stuck.done()


def test_a_suspended_process_holds_sqlites_lock_file(serve, new_database):
    server = serve(url := new_database("sqlite"), "--workers=1").with_small_book()
    with Load().on(server) as load:
        with Path(url.removeprefix("sqlite:///") + ".write.lock").open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            check_refused_in_time(all_at_once(server, DECISIONS * 20, apart_seconds=0.05))
            server.predict(query="record=false")
            server.get("/health/ready")
        load.grows()
    check_refused_in_time(load.failed.values())
    load.check_nothing_is_lost_or_doubled(server)


@pytest.mark.parametrize("holder", ["lock file", "another program"])
def test_writers_to_sqlite_wait_side_by_side(new_api, monkeypatch, holder):
    api = new_api().with_small_book()
    database = api.installation.database
    monkeypatch.setattr(timeouts, "LOCK_SECONDS", 1)
    with closing(sqlite3.connect(database.url.database)) as other:
        if holder == "another program":
            other.execute("BEGIN IMMEDIATE")
        with Path(f"{database.url.database}.write.lock").open() as file:
            if holder == "lock file":
                fcntl.flock(file, fcntl.LOCK_EX)
            check_refused_in_time(all_at_once(api, [("POST", "/v1/applicants", APPLICANT)] * 30))
    api.post("/v1/applicants", APPLICANT, 201)
