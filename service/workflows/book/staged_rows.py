"""Keeps other changes off the rows that an import has staged, and sweeps those rows away."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from service.domain.errors import Conflict
from service.store import state
from service.store.database import Connection, Database
from service.store.staging import LOANS, RECORDS

Result = TypeVar("Result")

_SWEPT_AT_ONCE = 5_000


class _Staged(Exception):
    pass


def require_unstaged(
    connection: Connection, records: Sequence[str] = (), loans: Sequence[str] = ()
) -> None:
    """Call this before a change that builds on what is stored under these identities.

    A change that built on a row which an import is about to replace would undo the import's work.
    """
    if RECORDS.any_staged(connection, records) or LOANS.any_staged(connection, loans):
        raise _Staged


def write_unstaged(database: Database, change: Callable[[Connection], Result]) -> Result:
    """Runs a change that calls `require_unstaged`, and waits briefly if an import is in its way."""
    with suppress(_Staged), database.write() as connection:
        return change(connection)
    with database.book_lock():
        sweep(database)
        with database.write() as connection:
            return change(connection)


def sweep_if_idle(database: Database) -> None:
    """Cleans up after an import that was killed."""
    with database.read() as connection:
        needed = state.read(connection).needs_sweep
    if needed:
        with suppress(Conflict), database.book_lock(0):
            sweep(database)


def sweep(database: Database) -> None:
    """The caller holds the book's lock."""
    with database.read() as connection:
        current = state.read(connection)
    if not current.needs_sweep:
        return
    for table in (RECORDS, LOANS):
        after: int | None = 0
        while after is not None:
            with database.write() as connection:
                state.lock(connection)
                after = table.sweep(connection, after, _SWEPT_AT_ONCE)
    with database.write() as connection:
        state.update(connection, needs_sweep=False)
