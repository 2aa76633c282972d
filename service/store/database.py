"""Connections, transactions and locks, with the differences between the two databases."""

import fcntl
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from service.domain.errors import Conflict, Invalid, Unavailable

Connection = sa.Connection

# Waiting this long for a lock, or for a silent server, counts as an outage.
_PATIENCE_SECONDS = 30
_POSTGRESQL_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": _PATIENCE_SECONDS * 1000,
}


def _parse(text: str) -> sa.URL:
    advice = (
        "CREDITLINE_DATABASE_URL must look like sqlite:///path.db or postgresql://user@host/db."
    )
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise Invalid("bad_setting", advice) from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise Invalid("bad_setting", advice)
    return url.set(drivername="sqlite", database=str(Path(str(url.database)).resolve()))


# Without these, SQLite's driver searches in vain for an adapter at each null and each boolean.
# An empty dict's `get` gives None like a lambda, without the cost of a call into Python.
sqlite3.register_adapter(type(None), dict[None, None]().get)
sqlite3.register_adapter(bool, int)


def _prepare_sqlite(connection: sqlite3.Connection, record: Any) -> None:
    # The driver's own BEGIN comes too late to protect a read followed by a write.
    connection.isolation_level = None
    connection.executescript(
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;"
        "PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY;"
    )


def _prepare_postgresql(connection: Any, record: Any) -> None:
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false)"
        " WHERE current_setting('synchronous_commit') = 'off'"
    )
    # PostgreSQL compiles queries that it thinks costly, and `bulk.among` makes ours look so.
    # Compiling takes longer than running them.
    connection.execute("SET jit = off")
    connection.execute(
        "SELECT set_config('lock_timeout', %s, false) WHERE current_setting('lock_timeout') = '0'",
        [f"{_PATIENCE_SECONDS}s"],
    )
    connection.commit()


class Database:
    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.drivername == "sqlite"
        self.engine = sa.create_engine(
            self.url,
            connect_args={"timeout": _PATIENCE_SECONDS} if self.is_sqlite else _POSTGRESQL_OPTIONS,
            pool_size=4,
            max_overflow=8,
            pool_timeout=15,
            pool_use_lifo=True,
            pool_pre_ping=not self.is_sqlite,
            hide_parameters=True,
        )
        prepare = _prepare_sqlite if self.is_sqlite else _prepare_postgresql
        sa.event.listen(self.engine, "connect", prepare)

    def close(self) -> None:
        """Call before a fork. The next use opens new connections."""
        self.engine.dispose()

    @contextmanager
    def _outages_reported(self) -> Iterator[None]:
        driver = self.engine.dialect.loaded_dbapi
        try:
            yield
        except (sa.exc.TimeoutError, sa.exc.DBAPIError, driver.Error, OSError) as error:
            cause = getattr(error, "orig", error)
            away = (driver.OperationalError, driver.InterfaceError, sa.exc.TimeoutError, OSError)
            if not isinstance(cause, away) and type(cause) is not sqlite3.DatabaseError:
                raise
            raise Unavailable(
                "database_unavailable", "The database cannot be reached or written. Try again."
            ) from cause

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        with self._outages_reported(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """All its queries see the database as of one moment. On SQLite, so does any read."""
        with self.read() as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends."""
        with self.connect() as connection, ExitStack() as stack:
            if self.is_sqlite:
                stack.enter_context(self.turn_to_write())
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            try:
                yield connection
                connection.commit()
            finally:
                connection.rollback()

    @contextmanager
    def turn_to_write(self) -> Iterator[None]:
        """SQLite's own writers poll for the lock. A file lock wakes the next one at once."""
        with open(f"{self.url.database}.write.lock", "ab", buffering=0) as file:  # noqa: PTH123
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    @contextmanager
    def book_lock(self, wait_seconds: float = 5) -> Iterator[Callable[[], None]]:
        """Held across the transactions of an import, a schema change or an erasure.

        A crash frees it. Yields a check that fails once it is lost, as when PostgreSQL restarts.
        """
        with self._outages_reported(), ExitStack() as stack:
            if self.is_sqlite:
                file = stack.enter_context(Path(f"{self.url.database}.book.lock").open("ab"))

                def acquire() -> bool:
                    try:
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    except BlockingIOError:
                        return False
                    return True

            else:
                connection = stack.enter_context(self.engine.connect())
                connection.execution_options(isolation_level="AUTOCOMMIT").detach()
                attempt = sa.select(sa.func.pg_try_advisory_lock(lock_number("book")))

                def acquire() -> bool:
                    return bool(connection.scalar(attempt))

            deadline = time.monotonic() + wait_seconds
            while not acquire():
                if time.monotonic() >= deadline:
                    raise Conflict("import_running", "An import is running. Try again after it.")
                time.sleep(0.05)

            def confirm() -> None:
                with suppress(sa.exc.SQLAlchemyError):
                    if acquire():
                        return
                raise Unavailable("database_unavailable", "The database restarted. Try again.")

            yield confirm

    def flush_log(self, wait_milliseconds: int = 200) -> None:
        """Move SQLite's log into the main file, so that erased values are in neither."""
        if self.is_sqlite:
            with self.connect() as connection, self.turn_to_write():
                # A long reader blocks this, and predictions must not wait for one.
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {wait_milliseconds}")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {_PATIENCE_SECONDS * 1000}")

    def copy_to(self, path: Path) -> None:
        """A consistent copy of a SQLite database that may be in use."""
        with self.connect() as connection, closing(sqlite3.connect(path)) as copy:
            source: Any = connection.connection.driver_connection
            source.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")


def lock_number(name: str) -> int:
    return zlib.crc32(f"creditline:{name}".encode())
