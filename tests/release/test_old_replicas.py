"""A replica that is left running through a migration can write nothing more."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from service.domain.errors import Unavailable
from service.store import migrate, tables
from service.store.database import Database
from service.workflows.cache import wait_for_caches
from service.workflows.jobs import attempts
from tests.support.api import APPLICANT, eventually
from tests.support.load import Load
from tests.support.postgres import engine_of, run
from tests.support.release import LATEST
from tests.support.server import environment

# What a release writes without reading the state. No request can stop at just these points.
BLIND_WRITES = """
import sys, types
sys.path.insert(0, sys.argv[1])
from service.store import database, idempotency, jobs, keys, tables
from service.store.bulk import insert_{rows_or_columns} as insert

job = {job}
row = dict(id="p", created_at="", model_version=1, key_id="k", decision="approve")
writes = [
    lambda c: insert(c, tables.predictions, {rows}),
    lambda c: idempotency.drop_expired(c),
    lambda c: keys.add_session(c, "token", "secret", 60),
    lambda c: keys.drop_session(c, "token"),
    lambda c: jobs.claim(c, "job", 15),
    lambda c: jobs.update(c, job, status="failed"),
    lambda c: jobs.add_file_part(c, "job", 0, b"x"),
    lambda c: jobs.drop_file_part(c, "job", 0),
]
if hasattr(tables, "events"):
    from service.store import events
    writes += [
        lambda c: events.claim(c, "event", 15),
        lambda c: events.postpone(c, "event", 15),
        lambda c: events.drop(c, "event"),
    ]
opened = database.Database(sys.argv[2])
for _ in sys.stdin:
    done = []
    for write in writes:
        try:
            with opened.write() as connection:
                write(connection)
            done.append(True)
        except Exception:
            done.append(False)
    print(set(done), flush=True)
"""


def everything_in(url):
    with engine_of(url).connect() as connection:
        return [connection.execute(x.select()).all() for x in tables.metadata.sorted_tables]


def upgrade(url, before_commit=lambda connection: None):
    with closing(Database(url)) as database:
        sa.event.listen(database.engine, "commit", before_commit)
        return migrate.migrate(database)


def test_a_released_replica_stops_deciding_and_is_not_ready(serve, new_api, released, database_url):
    old = serve(database_url, "--no-trainer", program=released, workers=1)
    command = [released, "demo"]
    subprocess.run(command, env=environment(database_url), check=True, capture_output=True)
    job, last = old.post("/v1/admin/retrain", {"promote": True}, 202), []

    def note_the_last(connection):
        last.append(connection.scalar(sa.text("SELECT count(*) FROM predictions")))

    wait_for_caches()
    # Some of these decisions are made already, and wait for the migration's locks.
    with Load().on(old) as load:
        assert upgrade(database_url, note_the_last)
        before = everything_in(database_url)
        refused = len(load.failed)
        eventually(lambda: len(load.failed) > refused + 12)
    for method, path, details in (
        ("GET", "/health/ready", {}),
        ("POST", "/v1/predictions", {"json": APPLICANT}),
        ("POST", "/v1/applicants", {"json": APPLICANT}),
        ("POST", "/v1/admin/keys", {"json": {"role": "read", "name": "late"}}),
        ("POST", "/v1/admin/retrain", {"json": {}}),
        ("PUT", "/v1/policy", {"json": {"cutoff": 0.7}}),
        ("POST", "/v1/admin/erase", {"json": {"external_id": "L0", "force": True}}),
    ):
        assert old.http.request(method, path, **details).status_code >= 500, path
    assert everything_in(database_url) == before
    with engine_of(database_url).connect() as connection:
        assert set(last) == {connection.scalar(sa.text("SELECT count(*) FROM predictions"))}
    assert new_api(database_url).finished(job)["result"]["promoted"]


def test_a_releases_writes_that_read_no_state_fail_too(released, commit, database_url):
    subprocess.run([released, "keys", "list"], env=environment(database_url), check=True)
    script = BLIND_WRITES.format(
        rows_or_columns="columns" if commit == LATEST else "rows",
        rows="{k: [x] for k, x in row.items()}"
        if commit == LATEST
        else "[*row], [[*row.values()]]",
        job=f"{'types.SimpleNamespace' if commit == LATEST else 'dict'}(id='job', attempts=1)",
    )
    command = [sys.executable, "-c", script, released.parent, database_url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as old:
        print(file=old.stdin, flush=True)
        assert old.stdout.readline() == "{True}\n"
        with engine_of(database_url).begin() as connection:
            connection.execute(sa.text("DELETE FROM predictions"))
        assert upgrade(database_url)
        assert old.communicate("\n")[0] == "{False}\n"


def test_a_migration_that_loses_a_deadlock_tries_again(programs, new_database):
    url = new_database("postgresql")
    subprocess.run([programs[LATEST], "keys", "list"], env=environment(url), check=True)
    with ThreadPoolExecutor(1) as pool, engine_of(url).begin() as old:
        old.execute(sa.text("SET deadlock_timeout = '1min'; SELECT FROM predictions"))
        migrated = pool.submit(upgrade, url)
        eventually(lambda: waiting_for_locks(url))
        old.execute(sa.text("SELECT FROM state"))
    assert migrated.result()


def waiting_for_locks(url):
    return run(url, "SELECT count(*) FROM pg_locks WHERE NOT granted")[0][0]


def test_todays_replica_stops_after_a_later_migration(live, database_url):
    live.post("/v1/admin/retrain", {}, 202)
    live.predict()
    before = everything_in(database_url)
    with engine_of(database_url).begin() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    refusals = [
        live.predict(status=503),
        live.post("/v1/admin/keys", {"role": "read", "name": "late"}, 503),
    ]
    wait_for_caches()
    refusals.append(live.get("/health/ready", 503))
    assert {x["code"] for x in refusals} == {"release_mismatch"}
    with pytest.raises(Unavailable, match="another release"):
        attempts.claim(live.installation)
    assert everything_in(database_url) == before


def test_a_later_migration_waits_for_a_write_and_refuses_the_next(
    new_api, new_database, monkeypatch
):
    api = new_api(url := new_database("postgresql"))
    later = sa.text("UPDATE alembic_version SET version_num = '9999'")
    monkeypatch.setattr(migrate, "REVISIONS", [*migrate.REVISIONS, "9999"])
    monkeypatch.setattr(migrate, "_upgrade", lambda connection: connection.execute(later))
    with ThreadPoolExecutor(2) as pool, api.installation.database.write():
        migrated = pool.submit(upgrade, url)
        eventually(lambda: waiting_for_locks(url) == 1, 10)
        late = pool.submit(api.post, "/v1/admin/keys", {"role": "read", "name": "late"}, 503)
        eventually(lambda: waiting_for_locks(url) == 2, 10)
    assert (migrated.result(), late.result()["code"]) == (True, "release_mismatch")
