"""Counts that a service's workers add up, in memory that they share.

prometheus_client would keep them in mapped files, where a full disk kills the worker that counts.
"""

import mmap
import threading
from collections.abc import Iterator

import orjson

# A row is a name as JSON, and then its counts.
_NAME_BYTES, COUNTS_IN_A_ROW = 128, 16
_ROW_BYTES = _NAME_BYTES + 8 * COUNTS_IN_A_ROW
_SHEET_BYTES = 4_096 * _ROW_BYTES

Name = tuple[str, ...]


class SharedCounters:
    """Make it before the fork. Each worker writes a sheet of its own, so none waits for another."""

    def __init__(self, sheets: int = 1) -> None:
        self.sheets = sheets
        self._memory = memoryview(mmap.mmap(-1, sheets * _SHEET_BYTES))
        self._lock = threading.Lock()
        self.write_to(0)

    def write_to(self, sheet: int) -> None:
        """A new worker goes on where the last one with this sheet stopped."""
        self._start, self._own = sheet * _SHEET_BYTES, dict(self._rows(sheet))

    def _counts_at(self, start: int) -> "memoryview[float]":
        return self._memory[start + _NAME_BYTES : start + _ROW_BYTES].cast("d")

    def _rows(self, sheet: int) -> Iterator[tuple[Name, "memoryview[float]"]]:
        for start in range(sheet * _SHEET_BYTES, (sheet + 1) * _SHEET_BYTES, _ROW_BYTES):
            if not self._memory[start]:
                return
            name = bytes(self._memory[start : start + _NAME_BYTES]).rstrip(b"\0")
            yield tuple(orjson.loads(name)), self._counts_at(start)

    def add(self, name: Name, *amounts: tuple[int, float]) -> None:
        """Each amount comes after its place in the row. A full sheet takes no new name."""
        with self._lock:
            if (counts := self._own.get(name)) is None:
                if (used := len(self._own) * _ROW_BYTES) == _SHEET_BYTES:
                    return
                start, text = self._start + used, orjson.dumps(name).ljust(_NAME_BYTES, b"\0")
                # The first byte goes last, so that no reader finds half a name.
                self._memory[start + 1 : start + _NAME_BYTES] = text[1:]
                self._memory[start] = text[0]
                counts = self._own[name] = self._counts_at(start)
            for place, amount in amounts:
                counts[place] += amount

    def totals(self) -> dict[Name, list[float]]:
        found: dict[Name, list[float]] = {}
        for sheet in range(self.sheets):
            for name, counts in self._rows(sheet):
                earlier = found.get(name, [0.0] * COUNTS_IN_A_ROW)
                found[name] = [a + b for a, b in zip(earlier, counts, strict=True)]
        return found
