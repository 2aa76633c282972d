"""SQLite's settings, and the file locks that make its writers queue."""

import fcntl
import io
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from service.domain.errors import Conflict
from service.store import timeouts
from service.store.timeouts import Wait

# RETURNING and DROP COLUMN are needed. Before this release, DROP COLUMN could corrupt a database.
MIN_VERSION = (3, 35, 5)

# Without these, SQLite's driver searches in vain for an adapter at each null and each boolean.
# An empty dict's `get` gives None like a lambda, without the cost of a call into Python.
sqlite3.register_adapter(type(None), dict[None, None]().get)
sqlite3.register_adapter(bool, int)


def check_version() -> None:
    with closing(sqlite3.connect(":memory:")) as connection, suppress(sqlite3.OperationalError):
        # The JSON functions are optional, and were left out by default until 3.38.
        if sqlite3.sqlite_version_info >= MIN_VERSION and connection.execute("SELECT json(1)"):
            return
    raise Conflict(
        "sqlite_too_old",
        f"Creditline needs SQLite {'.'.join(map(str, MIN_VERSION))} or later, with its JSON "
        f"functions. This Python has {sqlite3.sqlite_version}. Use another Python, or PostgreSQL.",
    )


def prepare(connection: sqlite3.Connection, record: Any) -> None:
    # The driver's own BEGIN comes too late to protect a read followed by a write.
    connection.isolation_level = None
    with Wait(timeouts.LOCK_SECONDS) as wait:
        set_busy_timeout(connection, wait.seconds)
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;"
            "PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY;"
            # Writers wait for a checkpoint, and a page that changes often is copied once for each.
            "PRAGMA wal_autocheckpoint = 4000;"
            # 16 MB hold the index pages that one transaction of an import with random ids changes.
            "PRAGMA cache_size = -16000;"
        )


def set_busy_timeout(connection: Any, seconds: float) -> None:
    """Sets how long to wait for SQLite's own locks, as when another program is writing."""
    connection.execute(f"PRAGMA busy_timeout = {round(seconds * 1000)}")


def revision(connection: Any) -> str:
    return str(connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0])


@contextmanager
def file_lock(path: str, wait: Wait) -> Iterator[bool]:
    """Yields whether the lock was acquired in time. flock has no timeout, so this polls."""
    with io.FileIO(path, "a") as file:
        is_held = False
        while not is_held:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_held = True
            except BlockingIOError:
                if wait.is_over:
                    break
                time.sleep(min(0.00001 + wait.elapsed / 50, 0.02))
        yield is_held


@contextmanager
def write_lock(database: str, seconds: float) -> Iterator[None]:
    """A fair lock for writers. SQLite's own lock mostly goes back to its last holder.

    Here the next writer holds a second lock while it waits, so the last holder cannot overtake it.
    """
    with ExitStack() as held:
        with Wait(seconds) as wait, file_lock(f"{database}.next.lock", wait) as is_next:
            if not (is_next and held.enter_context(file_lock(f"{database}.write.lock", wait))):
                raise TimeoutError(
                    f"another process kept the write lock for {wait.elapsed:.0f} seconds"
                )
        yield
