"""PostgreSQL in other set-ups: poolers, failover, unusual defaults and limited privileges."""

import secrets
import socket
from contextlib import closing
from urllib.parse import quote

import pytest
import sqlalchemy as sa

from service.domain.errors import Invalid, Unavailable
from service.store import timeouts
from service.store.database import Database
from tests.support.api import APPLICANT
from tests.support.load import DECISIONS, OTHERS, Load, all_at_once
from tests.support.postgres import free_port, fresh_database, run, with_url
from tests.support.proxies import StallingProxy, pgbouncer
from tests.support.tour import Tour


@pytest.fixture
def url(new_database):
    return new_database("postgresql")


def set_default(url, setting):
    run(url, f"ALTER DATABASE {sa.make_url(url).database} SET {setting}")


@pytest.fixture
def user(url):
    run(url, f"CREATE ROLE {(name := 'user_' + secrets.token_hex(4))} LOGIN PASSWORD 'x'")
    run(url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    yield name
    run(url, f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")


def test_behind_pgbouncer_everything_works_and_no_session_keeps_anything(serve, url):
    left_behind = (
        "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'"
        " UNION SELECT name FROM pg_prepared_statements UNION SELECT locktype FROM pg_locks"
        " WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    )
    with pgbouncer(url) as pooled:
        server = serve(pooled)
        Tour(server).build().read()
        server.kill()
        assert [run(pooled, left_behind) for _ in range(4)] == [[]] * 4


def test_behind_pgbouncer_with_a_default_of_serializable_no_write_fails(serve, url):
    set_default(url, "default_transaction_isolation = serializable")
    book = ",".join(APPLICANT) + "".join(f"\n{n},1,1,1" for n in range(7000))
    with pgbouncer(url) as pooled:
        server = serve(pooled).with_small_book()
        with Load().on(server) as load:
            assert server.upload(book)["created"] == 7000
            assert all(x.is_success for x in all_at_once(server, OTHERS * 2))
        assert load.failed == {}
        load.check_nothing_is_lost_or_doubled(server)
        server.kill()


def test_a_write_turns_synchronous_commit_on(url):
    set_default(url, "synchronous_commit = off")
    with closing(Database(url)) as database, database.write() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


@pytest.mark.parametrize(
    "written", ["{h}:{a},{h}:{b}/{name}?", "/{name}?host={h},{h}&port={a},{b}&"]
)
def test_a_url_with_two_hosts_and_its_own_timeout(url, written):
    real = sa.make_url(url)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = {"h": real.host, "a": silent.getsockname()[1], "b": real.port}
        start = url.partition("@")[0] + "@" + written.format(**hosts, name=real.database)
        with closing(Database(f"{start}connect_timeout=2")) as database:
            # This caller times out on the first host. The next caller resumes its attempt.
            with timeouts.timeout_budget(0.5), pytest.raises(Unavailable), database.read():
                pass
            with database.read() as connection:
                used = connection.connection.driver_connection.info
                assert (used.port, used.get_parameters()["connect_timeout"]) == (real.port, "2")


def test_a_url_is_read_as_libpq_reads_it(url, tmp_path):
    real, [[folders]] = sa.make_url(url), run(url, "SHOW unix_socket_directories")
    start, folder = url.partition("@")[0], quote(folders.partition(",")[0], safe="")
    for written in (
        f"{start}@/{real.database}?host={tmp_path},{real.host}&port={real.port}",
        f"{start}@{folder}:{real.port}/{real.database}",
        url.replace("postgresql:", "postgres:"),
        url.replace("postgresql:", "postgresql+psycopg:"),
    ):
        with closing(Database(written)) as database, database.read() as connection:
            assert connection.scalar(sa.func.current_database()) == real.database
    for wrong in ("?sslmod=require", "?connect_timeout=soon", "%zz"):
        with pytest.raises(Invalid, match="must look like"):
            Database(url + wrong)


def test_a_transaction_timeout_is_retryable(url):
    # As transaction_timeout does, which servers before 17 lack.
    ending = "DO $$BEGIN RAISE SQLSTATE '25P04'; END$$"
    with closing(Database(url)) as database, pytest.raises(Unavailable), database.write() as own:
        own.exec_driver_sql(ending)


def test_after_a_failover_connections_to_a_read_only_server_are_dropped(new_api, url):
    api = new_api(url).with_small_book()
    with api.installation.database.write() as connection:
        connection.exec_driver_sql("SET default_transaction_read_only = on")
    api.predict(status=503)
    api.predict()


def test_a_burst_takes_at_most_twelve_connections_a_worker(serve, new_api, url):
    with closing(new_api(url).with_small_book().installation.database), StallingProxy(url) as proxy:
        server = serve(proxy.url, "--workers=1", "--no-trainer")
        imports = [("POST", "/v1/applicants/import", [APPLICANT] * 50)]
        replies = all_at_once(server, (DECISIONS + OTHERS + imports) * 4)
        assert all(reply.is_success for reply in replies)
        assert 1 < proxy.peak_connections <= 12


def test_a_user_with_few_rights_in_a_schema_beside_other_programs_tables(
    new_api, command, monkeypatch, url, user
):
    own = with_url(url, username=user, password="x")
    monkeypatch.setenv("CREDITLINE_DATABASE_URL", own)
    assert "may not create tables" in command.fails("models list")
    run(url, "CREATE TABLE jobs (theirs int); CREATE TABLE alembic_version (version_num text)")
    run(url, f"CREATE SCHEMA lending; ALTER ROLE {user} SET search_path = lending")
    new_api(with_url(url, query={"options": "-csearch_path=lending"}))
    run(url, f"GRANT USAGE ON SCHEMA lending TO {user}")
    assert "lacks a right" in command.fails("models list")
    run(url, f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA lending TO {user}")
    run(url, f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA lending TO {user}")
    Tour(new_api(own)).build().read()
    assert run(url, "SELECT * FROM jobs") == []


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_new_database_in_another_encoding_is_refused(
    command, monkeypatch, postgres_url, encoding
):
    with fresh_database(postgres_url, encoding) as url:
        monkeypatch.setenv("CREDITLINE_DATABASE_URL", url)
        assert f"encoding is {encoding}" in command.fails("models list")
        assert run(url, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []


def test_a_server_that_is_not_there_is_named_in_a_sentence(command, monkeypatch):
    monkeypatch.setenv("CREDITLINE_DATABASE_URL", f"postgresql://x@127.0.0.1:{free_port()}/x")
    assert "Connection refused" in command.fails("serve --port 0")


def test_concurrent_requests_for_the_book_lock_all_get_it(new_api, url):
    api = new_api(url).with_small_book()
    posts = [
        ("POST", "/v1/outcomes", {"external_id": f"R0-{n}", "defaulted": True}) for n in range(30)
    ]
    assert {reply.status_code for reply in all_at_once(api, posts)} == {201}
