"""SQLite's settings, and the file locks that its users take turns by."""

import fcntl
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from service.domain.errors import Conflict
from service.store import timeouts
from service.store.timeouts import Wait

# For RETURNING and DROP COLUMN. The latter could corrupt a database until this release.
OLDEST = (3, 35, 5)

# Without these, SQLite's driver searches in vain for an adapter at each null and each boolean.
# An empty dict's `get` gives None like a lambda, without the cost of a call into Python.
sqlite3.register_adapter(type(None), dict[None, None]().get)
sqlite3.register_adapter(bool, int)


def check_version() -> None:
    with closing(sqlite3.connect(":memory:")) as connection, suppress(sqlite3.OperationalError):
        # The JSON functions are optional, and were left out by default until 3.38.
        if sqlite3.sqlite_version_info >= OLDEST and connection.execute("SELECT json(1)"):
            return
    raise Conflict(
        "sqlite_too_old",
        f"Creditline needs SQLite {'.'.join(map(str, OLDEST))} or later, with its JSON functions. "
        f"This Python has {sqlite3.sqlite_version}. Use another Python, or PostgreSQL.",
    )


def prepare(connection: sqlite3.Connection, record: Any) -> None:
    # The driver's own BEGIN comes too late to protect a read followed by a write.
    connection.isolation_level = None
    with Wait(timeouts.LOCK_SECONDS) as wait:
        wait_for_locks(connection, wait.seconds)
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;"
            "PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY;"
        )


def wait_for_locks(connection: Any, seconds: float) -> None:
    """For SQLite's own locks, as when another program is writing."""
    connection.execute(f"PRAGMA busy_timeout = {round(seconds * 1000)}")


def revision(connection: Any) -> str:
    return str(connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0])


@contextmanager
def file_lock(path: str, wait: Wait) -> Iterator[bool]:
    """Whether it was got in time. flock has no deadline of its own, so this asks repeatedly."""
    with Path(path).open("ab", buffering=0) as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if not wait.is_over:
                    time.sleep(min(0.0001 + wait.so_far / 20, 0.02))
                    continue
                is_held = False
            else:
                is_held = True
            break
        yield is_held


@contextmanager
def turn_to_write(database: str, seconds: float) -> Iterator[None]:
    """SQLite's own lock goes to whoever asks at the right moment, which is mostly its last holder.

    Here the next in line holds a second lock, which the last holder cannot get past.
    """
    with ExitStack() as held:
        with Wait(seconds) as wait, file_lock(f"{database}.next.lock", wait) as is_next:
            if not (is_next and held.enter_context(file_lock(f"{database}.write.lock", wait))):
                raise TimeoutError(
                    f"another process kept the write lock for {wait.so_far:.0f} seconds"
                )
        yield
