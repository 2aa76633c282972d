"""After a failover or a restore, a number may stand for something else."""

import sqlite3
from contextlib import closing, contextmanager

import sqlalchemy as sa

from service.workflows.cache import wait_for_caches
from tests.support.api import APPLICANT
from tests.support.books import DEFAULT_SCHEMA
from tests.support.postgres import run, with_url


@contextmanager
def lost_afterwards(api, url):
    """The database goes back to where it stood before the block, under the running service."""
    name = sa.make_url(url).database
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(name)) as own, closing(sqlite3.connect(":memory:")) as copy:
            own.backup(copy)
            yield
            copy.backup(own)
    else:
        server = with_url(url, database="postgres")
        api.installation.database.close()
        run(server, f"CREATE DATABASE {name}_standby TEMPLATE {name}")
        yield
        run(server, f"DROP DATABASE {name} WITH (FORCE)")
        run(server, f"ALTER DATABASE {name}_standby RENAME TO {name}")
    wait_for_caches()


def test_a_new_version_under_a_lost_ones_number_decides(live, new_api, database_url):
    with lost_afterwards(live, database_url):
        assert live.set_policy({"line": {"max": 1000}}) == 2
        assert live.predict()["credit_line"] == 1000
    assert new_api(database_url).set_policy({"line": {"max": 700}}) == 2
    assert live.predict()["credit_line"] == 700
    assert live.get("/v1/models/2")["policy"]["line"]["max"] == 700


def test_a_new_schema_under_a_lost_ones_number_is_used(live, new_api, database_url):
    def add(api, name):
        field = {"type": "number", "required": False, "use": "monitor"}
        api.put("/v1/schema", {"fields": DEFAULT_SCHEMA["fields"] | {name: field}})

    with lost_afterwards(live, database_url):
        add(live, "lost")
        live.predict(APPLICANT | {"lost": 1})
    add(new_api(database_url), "kept")
    assert live.recorded(live.predict(APPLICANT | {"kept": 1}))["input"]["kept"] == 1
    live.post("/v1/predictions", APPLICANT | {"lost": 1}, 422)


def test_a_key_that_was_lost_stops_working(api, database_url):
    with lost_afterwards(api, database_url):
        key = api.key("read")
        wait_for_caches()
        api.get("/v1/models", key=key)
    api.get("/v1/models", 401, key=key)
