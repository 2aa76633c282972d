"""Commits predictions in groups, so that concurrent requests share one write to disk."""

import threading
from collections.abc import Sequence
from typing import Any

from service.store import idempotency, predictions
from service.store.database import Database
from service.store.idempotency import Retry


class Entry:
    def __init__(self, rows: Sequence[Sequence[Any]], retry: Retry | None) -> None:
        self.rows, self.retry = rows, retry
        # True once on disk, and False if the idempotency key was in use already.
        self.outcome: bool | Exception | None = None
        self.asleep = threading.Lock()
        self.asleep.acquire()


class Ledger:
    """The thread at the head of the line commits for all who wait, then wakes the next head."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._guard = threading.Lock()
        self._line: list[Entry] = []

    def record(self, entry: Entry) -> bool:
        with self._guard:
            self._line.append(entry)
            is_head = len(self._line) == 1
        if not is_head:
            entry.asleep.acquire()
        if entry.outcome is None:
            self._lead()
        if isinstance(entry.outcome, Exception):
            raise entry.outcome
        return bool(entry.outcome)

    def _lead(self) -> None:
        group = self._line[:]
        self.commit(group)
        with self._guard:
            del self._line[: len(group)]
            woken = self._line[:1] + group[1:]
        for entry in woken:
            entry.asleep.release()

    def commit(self, group: list[Entry]) -> None:
        """Gives each entry its outcome."""
        try:
            refused = self._write(group) if group else set()
        except Exception as error:
            for entry in group:
                entry.outcome = error
        else:
            for entry in group:
                entry.outcome = entry not in refused

    def _write(self, group: list[Entry]) -> set[Entry]:
        # Claiming in one order keeps two workers from each waiting on the other's key.
        claims = sorted((entry.retry, index) for index, entry in enumerate(group) if entry.retry)
        with self._database.write() as connection:
            refused = {
                group[index]
                for retry, index in claims
                if not idempotency.claim(connection, retry, [row[0] for row in group[index].rows])
            }
            rows = [row for entry in group if entry not in refused for row in entry.rows]
            predictions.add(connection, rows)
        return refused
