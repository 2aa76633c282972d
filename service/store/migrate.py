"""Bring a database up to this release, however many processes try at once."""

from pathlib import Path

import sqlalchemy as sa

from service.domain.errors import Conflict
from service.store.database import Connection, Database, lock_number

_PACKAGED = Path(__file__).parents[1] / "_migrations"
SCRIPTS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "migrations"
# A script's name starts with its revision, so an ordinary start need not load Alembic.
REVISIONS = sorted(path.name.partition("_")[0] for path in SCRIPTS.glob("versions/*.py"))


def _is_current(connection: Connection) -> bool:
    if not sa.inspect(connection).has_table("alembic_version"):
        return False
    revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if revision is not None and revision not in REVISIONS:
        raise Conflict(
            "newer_database",
            f"This database is at revision {revision}, written by a newer release; this one "
            f"knows up to {REVISIONS[-1]}. Upgrade Creditline. The database was not changed.",
        )
    return revision == REVISIONS[-1]


def migrate(database: Database) -> bool:
    """Whether this process was the one to migrate."""
    with database.read() as connection:
        current = _is_current(connection)
    if database.is_sqlite:
        with database.connect() as connection:
            if connection.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal":
                with database.turn_to_write():
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL").all()
    if current:
        return False

    from alembic import command, config

    with database.write() as connection:
        if not database.is_sqlite:
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(lock_number("migrate"))))
        if _is_current(connection):
            return False
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
        command.upgrade(settings, "head")
    return True
