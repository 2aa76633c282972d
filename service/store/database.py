"""Connections, transactions and locks, with the differences between the two databases."""

import re
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa

from service.domain.errors import Conflict, Invalid, Problem, Unavailable
from service.store import postgresql, sqlite, timeouts
from service.store.timeouts import TimedSemaphore, Wait

Connection = sa.Connection

# The connections of one process. The reserved ones are for decisions and health checks.
CONNECTIONS, _KEPT_OPEN, _RESERVED = 6, 4, 2
_ALL_IN_USE = ("database_unavailable", "Every connection to the database is in use. Try again.")
# A connection from the pool may have gone silent, while a new one would work.
_FIRST_TRY_SECONDS = 3
# PostgreSQL's error codes.
_READ_ONLY, _NO_PRIVILEGE, _UNTRANSLATABLE = "25006", "42501", "22P05"
_IDLE_TOO_LONG, _TRANSACTION_TOO_LONG = "25P03", "25P04"
_OTHER_REVISION = (
    "release_mismatch",
    "The database now belongs to another release of Creditline. Restart with the newest one.",
)


def _parse(text: str) -> tuple[sa.URL, dict[str, Any], float]:
    """Returns the engine's URL, the driver's parameters, and the timeout for connecting."""
    with suppress(sa.exc.ArgumentError, psycopg.ProgrammingError, ValueError):
        if re.match(r"postgres(ql)?(\+\w+)?://", text):
            given = postgresql.parse_url(text)
            return sa.URL.create("postgresql+psycopg"), given, postgresql.connect_seconds(given)
        url = sa.make_url(text)
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            path = str(Path(str(url.database)).resolve())
            return url.set(drivername="sqlite", database=path), {}, timeouts.CONNECT_SECONDS
    raise Invalid(
        "bad_setting",
        "CREDITLINE_DATABASE_URL must look like sqlite:///path.db or postgresql://user@host/db.",
    )


class Database:
    """Every wait has a deadline, past which it raises `Unavailable`. See `timeouts`."""

    def __init__(self, url: str, revision: str | None = None) -> None:
        """With a `revision`, every transaction checks that the database is at that migration."""
        self.url, parameters, self._connect_seconds = _parse(url)
        self.is_sqlite, self._revision = self.url.drivername == "sqlite", revision
        self._connections = TimedSemaphore(CONNECTIONS, *_ALL_IN_USE)
        self._unreserved = TimedSemaphore(CONNECTIONS - _RESERVED, *_ALL_IN_USE)
        self._connector = postgresql.Connector()
        self._book_thread_lock = threading.Lock()
        self.engine = sa.create_engine(
            self.url,
            connect_args=parameters,
            pool_size=_KEPT_OPEN,
            max_overflow=CONNECTIONS - _KEPT_OPEN,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        if self.is_sqlite:
            sqlite.check_version()
            sa.event.listen(self.engine, "connect", sqlite.prepare)
        else:
            sa.event.listen(self.engine, "do_connect", self._connector.connect)

    def close(self) -> None:
        """Call before a fork. The next use opens new connections."""
        self.engine.dispose()
        self._connector.reset()

    @contextmanager
    def _errors_as_problems(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, self.engine.dialect.loaded_dbapi.Error, OSError) as error:
            cause = getattr(error, "orig", error)
            if problem := self._problem_of(cause):
                raise problem from cause
            raise

    def _problem_of(self, cause: BaseException) -> Problem | None:
        driver, code = self.engine.dialect.loaded_dbapi, getattr(cause, "sqlstate", None)
        if code == _UNTRANSLATABLE:
            detail = "The database's encoding lacks a character. Restore a dump into a UTF-8 one."
            return Conflict("database_encoding", detail)
        if code == _NO_PRIVILEGE:
            detail = "The database's user lacks a right. Make it the owner of Creditline's tables."
            return Unavailable("database_forbidden", detail)
        if code == _READ_ONLY:
            # After a failover, new connections may reach the new primary.
            self.engine.dispose()
        if (
            code in (_READ_ONLY, _IDLE_TOO_LONG, _TRANSACTION_TOO_LONG)
            or isinstance(cause, driver.OperationalError | driver.InterfaceError | OSError)
            or type(cause) is sqlite3.DatabaseError
        ):
            detail = "The database cannot be reached or written. Try again."
            return Unavailable("database_unavailable", detail)
        return None

    @contextmanager
    def _transaction(self, begin: str | None, holds_lock: bool = False) -> Iterator[Connection]:
        if not timeouts.seconds_left(1):
            raise Unavailable("database_unavailable", "The database took too long. Try again.")
        with self._errors_as_problems(), ExitStack() as stack:
            # Decisions wait for the holder of SQLite's write lock, so the holder is urgent too.
            is_urgent = timeouts.is_urgent() or holds_lock
            with timeouts.timeout_budget(self._connect_seconds):
                if not is_urgent:
                    stack.enter_context(self._unreserved.acquire(timeouts.CONNECT_SECONDS))
                stack.enter_context(self._connections.acquire(timeouts.CONNECT_SECONDS))
                connection = stack.enter_context(self.engine.connect())
                if begin and not self.is_sqlite:
                    _begin_on_postgresql(connection, begin)
            if self.is_sqlite:
                with Wait(timeouts.LOCK_SECONDS) as wait:
                    driver: Any = connection.connection.driver_connection
                    sqlite.set_busy_timeout(driver, wait.seconds)
                    if begin:
                        connection.begin()
                        driver.execute(begin)
                        if self._revision and sqlite.revision(driver) != self._revision:
                            raise Unavailable(*_OTHER_REVISION)
            try:
                yield connection
            except Unavailable:
                # Another connection found the server gone. A rollback would wait for it again.
                connection.invalidate()
                raise

    def read(self, isolation: str = "READ COMMITTED") -> AbstractContextManager[Connection]:
        if self.is_sqlite:
            return self._transaction("BEGIN")
        return self._transaction(postgresql.begin(isolation, self._revision))

    def snapshot(self) -> AbstractContextManager[Connection]:
        """A read whose queries all see the same state. On SQLite, every read is a snapshot."""
        return self.read("REPEATABLE READ")

    @contextmanager
    def write(self, wait_seconds: float | None = None) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. `wait_seconds` is for SQLite."""
        with ExitStack() as stack:
            if self.is_sqlite:
                # The lock comes first, so that waiting writers hold no connection.
                stack.enter_context(self.write_lock(wait_seconds))
                begin = "BEGIN IMMEDIATE"
            else:
                begin = postgresql.begin("READ COMMITTED", self._revision, writes=True)
            connection = stack.enter_context(self._transaction(begin, holds_lock=self.is_sqlite))
            yield connection
            connection.commit()

    @contextmanager
    def write_lock(self, wait_seconds: float | None = None) -> Iterator[None]:
        lock = sqlite.write_lock(str(self.url.database), wait_seconds or timeouts.LOCK_SECONDS)
        with self._errors_as_problems(), lock:
            yield

    @contextmanager
    def book_lock(self, wait_seconds: float = 5) -> Iterator[Callable[[], None]]:
        """A lock held across the transactions of an import, a schema change or an erasure.

        A crash frees it. Yields a check that raises if the lock was lost, as in a database restart.
        """
        wait = Wait(wait_seconds)
        # One thread asks at a time, or waiting threads would use up the holder's connections.
        if self._book_thread_lock.acquire(timeout=wait.seconds):
            try:
                while True:
                    with self._book_lock_if_free() as confirm:
                        if confirm:
                            yield confirm
                            return
                    if wait.is_over:
                        break
                    time.sleep(0.05)
            finally:
                self._book_thread_lock.release()
        raise Conflict("import_running", "An import is running. Try again after it.")

    @contextmanager
    def _book_lock_if_free(self) -> Iterator[Callable[[], None] | None]:
        if self.is_sqlite:
            path = f"{self.url.database}.book.lock"
            with self._errors_as_problems(), sqlite.file_lock(path, Wait(0)) as is_held:
                yield (lambda: None) if is_held else None
            return
        attempt = sa.select(sa.func.pg_try_advisory_xact_lock(lock_number("book")))

        def confirm() -> None:
            with suppress(sa.exc.SQLAlchemyError):
                if connection.scalar(attempt):
                    return
            raise Unavailable("database_unavailable", "The database restarted. Try again.")

        # A transaction of its own holds the lock, since a pooler keeps nothing longer.
        with self._transaction(postgresql.begin("READ COMMITTED", holds_lock=True)) as connection:
            yield confirm if connection.scalar(attempt) else None

    def use_write_ahead_log(self) -> None:
        if self.is_sqlite:
            with self._transaction(None) as connection:
                if connection.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal":
                    with self.write_lock():
                        connection.exec_driver_sql("PRAGMA journal_mode = WAL").all()

    def checkpoint_wal(self, wait_seconds: float = 0.2) -> None:
        """Moves SQLite's log into the main file, so that erased values are in neither."""
        if self.is_sqlite:
            with self.write_lock(), self._transaction(None, holds_lock=True) as connection:
                # A long reader blocks this, and predictions must not wait for one.
                sqlite.set_busy_timeout(connection.connection.driver_connection, wait_seconds)
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()

    def copy_to(self, path: Path) -> None:
        """Makes a consistent copy of a SQLite database that may be in use."""
        with self._transaction(None) as connection, closing(sqlite3.connect(path)) as copy:
            source: Any = connection.connection.driver_connection
            source.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")


def _begin_on_postgresql(connection: Connection, begin: str, is_first_try: bool = True) -> None:
    try:
        with timeouts.timeout_budget(_FIRST_TRY_SECONDS) if is_first_try else nullcontext():
            connection.exec_driver_sql(begin)
    except sa.exc.DBAPIError as error:
        if isinstance(error.orig, psycopg.errors.DivisionByZero):
            raise Unavailable(*_OTHER_REVISION) from None
        if not (is_first_try and error.connection_invalidated):
            raise
        connection.rollback()
        _begin_on_postgresql(connection, begin, is_first_try=False)


def lock_number(name: str) -> int:
    return zlib.crc32(f"creditline:{name}".encode())
