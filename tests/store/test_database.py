import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from service.domain.errors import Conflict
from service.store import sqlite, state, tables
from service.store.database import Database
from service.store.migrate import migrate
from tests.support.postgres import engine_of

MIGRATE = """
import sys
from service.store.database import Database
from service.store.migrate import migrate
print(flush=True)
input()
print(migrate(Database(sys.argv[1])))
"""


def test_tables_and_migrations_agree(api):
    with api.installation.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


@pytest.mark.slow
def test_of_eight_processes_on_an_empty_database_all_start_and_one_migrates(database_url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [
        subprocess.Popen([sys.executable, "-c", MIGRATE, database_url], **pipes) for _ in range(8)
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    migrated = [process.communicate()[0].strip() for process in processes]
    assert sorted(migrated) == ["False"] * 7 + ["True"]


def test_writers_that_read_first_lose_no_update(api, database_url):
    def increment(_):
        database = Database(database_url)
        for _ in range(50):
            with database.write() as connection:
                state.update(connection, last_record_id=state.lock(connection).last_record_id + 1)
        database.close()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(increment, range(8)))
    with api.installation.database.read() as connection:
        assert state.read(connection).last_record_id == 400


def test_a_newer_releases_database_is_refused_untouched(api, database_url):
    api.installation.database.close()
    database = Database(database_url)
    with database.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    database.close()
    before = database.is_sqlite and Path(database.url.database).read_bytes()
    with pytest.raises(Conflict, match="newer release"):
        migrate(database)
    with database.read() as connection:
        assert connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == "9999"
    assert before == (database.is_sqlite and Path(database.url.database).read_bytes())


@pytest.mark.parametrize("name", ["jobs", "alembic_version", "outcomes"])
def test_another_programs_table_is_named_and_nothing_is_touched(database_url, name):
    engine = engine_of(database_url)
    with engine.begin() as connection:
        connection.execute(sa.text(f"CREATE TABLE {name} (version_num text)"))
        connection.execute(sa.text(f"INSERT INTO {name} VALUES ('0003')"))
    with closing(Database(database_url)) as database:
        before = database.is_sqlite and Path(database.url.database).read_bytes()
        with pytest.raises(Conflict, match=f"another program's {name},.*database of its own"):
            migrate(database)
    assert sa.inspect(engine).get_table_names() == [name]
    assert before == (database.is_sqlite and Path(database.url.database).read_bytes())


def test_an_sqlite_that_is_too_old_is_refused_before_a_file_is_made(command, monkeypatch):
    monkeypatch.setattr(sqlite, "MIN_VERSION", (9, 1))
    assert "needs SQLite 9.1 or later" in command.fails("keys create --role read --name me")
    assert list(Path().iterdir()) == []
