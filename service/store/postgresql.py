"""Opens PostgreSQL connections and transactions, and detects a server that stops answering.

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

# The URL may override these.
_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
    "client_encoding": "utf8",
    "fallback_application_name": "creditline",
}
_PROBE_AFTER_SECONDS, _PROBE_TIMEOUT_SECONDS = 2, 5
# The protocol's GSSENCRequest, which a running server answers at once, before authentication.
_PROBE = struct.pack("!II", 8, 80877104)


def parse_url(url: str) -> dict[str, Any]:
    """Parses the URL as libpq does. SQLAlchemy's `+driver` after the scheme is ignored."""
    return _DEFAULTS | conninfo_to_dict(f"postgresql://{url.partition('://')[2]}")


def connect_seconds(parameters: dict[str, Any]) -> float:
    """Returns enough time to reach the URL's last host when the earlier hosts do not answer."""
    others: int = parameters.get("host", "").count(",")
    return max(float(parameters["connect_timeout"]) * max(others, 1) + 2, timeouts.CONNECT_SECONDS)


def begin(
    isolation: str, revision: str | None = None, *, writes: bool = False, holds_lock: bool = False
) -> str:
    """Returns the SQL that begins a transaction, and overrides the server's defaults for it.

    The SQL divides by zero unless the database is at `revision`. That check saves a round trip.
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
        statements.append(_replace_setting("synchronous_commit", "on", instead_of="off"))
    if not timeouts.is_urgent():
        statements.append(
            _replace_setting("lock_timeout", f"{timeouts.LOCK_SECONDS}s", instead_of="0")
        )
    if revision:
        # The read also locks this table, so no migration can begin until the transaction ends.
        statements.append(f"SELECT 1 / (version_num = '{revision}')::int FROM alembic_version")
    return "; ".join(statements)


def _replace_setting(name: str, value: str, instead_of: str) -> str:
    return (
        f"SELECT set_config('{name}', '{value}', true)"
        f" WHERE current_setting('{name}') = '{instead_of}'"
    )


class _WatchedConnection(psycopg.Connection[Any]):
    """TCP cannot tell a frozen server from a busy one, because its kernel goes on answering."""

    def wait(self, gen: Generator[Any, Any, Result], *args: Any, **kwargs: Any) -> Result:
        try:
            with Wait(timeouts.STATEMENT_SECONDS) as wait:
                return super().wait(self._watched(gen, wait), *args, **kwargs)
        except TimeoutError as error:
            self.close()
            raise psycopg.OperationalError(str(error)) from None

    def _watched(
        self, steps: Generator[Any, Any, Result], wait: Wait
    ) -> Generator[Any, Any, Result]:
        """psycopg resumes this generator ten times a second, even while nothing arrives."""
        ready, probed = None, 0.0
        while True:
            try:
                wanted = steps.send(ready)
            except StopIteration as done:
                result: Result = done.value
                return result
            if wait.is_over:
                raise TimeoutError(f"no answer in {wait.elapsed:.0f} seconds")
            # A wait that ends soon anyway needs no probe.
            is_long = wait.seconds > timeouts.DECISION_SECONDS
            if is_long and wait.elapsed > probed + _PROBE_AFTER_SECONDS:
                if not self._server_responds():
                    raise TimeoutError("the server has stopped answering")
                probed = wait.elapsed
            ready = yield wanted

    def _server_responds(self) -> bool:
        try:
            with (
                socket.socket(fileno=os.dup(self.fileno())) as own,
                socket.socket(own.family) as probe,
            ):
                probe.settimeout(_PROBE_TIMEOUT_SECONDS)
                probe.connect(own.getpeername())
                probe.sendall(_PROBE)
                probe.recv(1)
        except OSError as error:
            # A server that refuses new connections may still be finishing our statement.
            return not isinstance(error, TimeoutError)
        return True


class Connector:
    """Connects on a thread, since libpq's timeout is for each host and leaves out name lookups."""

    def __init__(self) -> None:
        # The next caller resumes an attempt that timed out, so a second host is reached in the end.
        self._timed_out: list[Future[_WatchedConnection]] = []

    def connect(self, dialect: object, record: object, args: Any, kwargs: Any) -> Any:
        attempt = self._resume() or self._start(args, kwargs)
        with Wait(timeouts.STATEMENT_SECONDS) as wait:
            try:
                return attempt.result(wait.seconds)
            except TimeoutError:
                self._timed_out.append(attempt)
                raise psycopg.OperationalError("connection timeout expired") from None

    def _resume(self) -> Future[_WatchedConnection] | None:
        with suppress(IndexError):
            while (attempt := self._timed_out.pop()).done() and attempt.exception():
                pass
            return attempt
        return None

    def _start(self, args: Any, kwargs: Any) -> Future[_WatchedConnection]:
        attempt: Future[_WatchedConnection] = Future()

        def connect() -> None:
            try:
                opened = _WatchedConnection.connect(
                    *args, **kwargs | {"autocommit": True, "prepare_threshold": None}
                )
            except Exception as error:
                attempt.set_exception(error)
            else:
                attempt.set_result(opened)

        threading.Thread(target=connect, daemon=True).start()
        return attempt

    def reset(self) -> None:
        self._timed_out.clear()
