"""PostgreSQL as it is run: perhaps behind a pooler, and perhaps no longer answering.

A pooler hands each transaction to another session, so nothing here outlasts a transaction: no
setting, no lock and no prepared statement.
"""

import os
import socket
import struct
import threading
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from service.store import timeouts
from service.store.timeouts import Wait

Result = TypeVar("Result")

# The URL may overrule these.
_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
    "client_encoding": "utf8",
    "fallback_application_name": "creditline",
}
_SUSPICION_SECONDS, _PROBE_SECONDS = 2, 5
# The protocol's GSSENCRequest. Any server that runs answers it at once, before it asks who we are.
_PROBE = struct.pack("!II", 8, 80877104)


def parameters_of(url: str) -> dict[str, Any]:
    """As libpq reads them. SQLAlchemy's `+driver` after the scheme is passed over."""
    return _DEFAULTS | conninfo_to_dict(f"postgresql://{url.partition('://')[2]}")


def opening_seconds(parameters: dict[str, Any]) -> float:
    """Time to get past each silent host to the last, and no less than the URL asks for one."""
    others: int = parameters.get("host", "").count(",")
    return max(float(parameters["connect_timeout"]) * max(others, 1) + 2, timeouts.OPENING_SECONDS)


def begin(
    isolation: str, revision: str | None = None, *, writes: bool = False, holds_lock: bool = False
) -> str:
    """What opens a transaction, whatever the server's defaults are.

    It divides by zero unless the database is at the `revision`, which needs no further round trip.
    """
    # PostgreSQL compiles queries that it thinks costly, and `bulk.among` makes ours look so.
    # Compiling takes longer than running them.
    settings: dict[str, object] = {"jit": "off"}
    # The server must find out when we are gone, or our locks would block everyone else.
    # A reader may well be idle for long, as when a slow client takes an export.
    idle_seconds = timeouts.DECISION_SECONDS if timeouts.is_urgent() else 60 * writes
    settings["idle_in_transaction_session_timeout"] = idle_seconds * 1000
    if writes or holds_lock:
        settings |= {"tcp_keepalives_idle": 10, "tcp_keepalives_interval": 5}
    if timeouts.is_urgent():
        settings["statement_timeout"] = round(timeouts.seconds_left(idle_seconds) * 1000) + 1
    statements = [f"BEGIN ISOLATION LEVEL {isolation}"]
    statements += [f"SET LOCAL {name} = {value}" for name, value in settings.items()]
    if writes:
        statements.append(_unless_chosen("synchronous_commit", "on", instead_of="off"))
    if not timeouts.is_urgent():
        statements.append(
            _unless_chosen("lock_timeout", f"{timeouts.LOCK_SECONDS}s", instead_of="0")
        )
    if revision:
        # The read also locks this table, so no migration can begin until the transaction ends.
        statements.append(f"SELECT 1 / (version_num = '{revision}')::int FROM alembic_version")
    return "; ".join(statements)


def _unless_chosen(name: str, value: str, instead_of: str) -> str:
    return (
        f"SELECT set_config('{name}', '{value}', true)"
        f" WHERE current_setting('{name}') = '{instead_of}'"
    )


class _WatchedConnection(psycopg.Connection[Any]):
    """TCP cannot tell a frozen server from a busy one, because its kernel goes on answering."""

    def wait(self, gen: Generator[Any, Any, Result], *timing: Any, **named: Any) -> Result:
        try:
            with Wait(timeouts.STATEMENT_SECONDS) as wait:
                return super().wait(self._watched(gen, wait), *timing, **named)
        except TimeoutError as error:
            self.close()
            raise psycopg.OperationalError(str(error)) from None

    def _watched(
        self, steps: Generator[Any, Any, Result], wait: Wait
    ) -> Generator[Any, Any, Result]:
        """psycopg resumes this ten times a second, even while nothing arrives."""
        ready, probed = None, 0.0
        while True:
            try:
                wanted = steps.send(ready)
            except StopIteration as done:
                result: Result = done.value
                return result
            if wait.is_over:
                raise TimeoutError(f"no answer in {wait.so_far:.0f} seconds")
            # A wait that ends soon anyway needs no probe.
            is_long = wait.seconds > timeouts.DECISION_SECONDS
            if is_long and wait.so_far > probed + _SUSPICION_SECONDS:
                if not self._server_runs():
                    raise TimeoutError("the server has stopped answering")
                probed = wait.so_far
            ready = yield wanted

    def _server_runs(self) -> bool:
        try:
            with (
                socket.socket(fileno=os.dup(self.fileno())) as own,
                socket.socket(own.family) as probe,
            ):
                probe.settimeout(_PROBE_SECONDS)
                probe.connect(own.getpeername())
                probe.sendall(_PROBE)
                probe.recv(1)
        except OSError as error:
            # A server that refuses newcomers may still be finishing our statement.
            return not isinstance(error, TimeoutError)
        return True


class Connector:
    """Connects on a thread, since libpq's timeout is for each host and leaves out name lookups."""

    def __init__(self) -> None:
        # The next caller takes these over, so a slow way to a second host is found in the end.
        self._outlasted: list[Future[_WatchedConnection]] = []

    def connect(self, dialect: object, record: object, positional: Any, named: Any) -> Any:
        attempt = self._taken_over() or self._started(positional, named)
        with Wait(timeouts.STATEMENT_SECONDS) as wait:
            try:
                return attempt.result(wait.seconds)
            except TimeoutError:
                self._outlasted.append(attempt)
                raise psycopg.OperationalError("connection timeout expired") from None

    def _taken_over(self) -> Future[_WatchedConnection] | None:
        with suppress(IndexError):
            while (attempt := self._outlasted.pop()).done() and attempt.exception():
                pass
            return attempt
        return None

    def _started(self, positional: Any, named: Any) -> Future[_WatchedConnection]:
        attempt: Future[_WatchedConnection] = Future()

        def connect() -> None:
            try:
                opened = _WatchedConnection.connect(
                    *positional, **named | {"autocommit": True, "prepare_threshold": None}
                )
            except Exception as error:
                attempt.set_exception(error)
            else:
                attempt.set_result(opened)

        threading.Thread(target=connect, daemon=True).start()
        return attempt

    def forget(self) -> None:
        self._outlasted.clear()
