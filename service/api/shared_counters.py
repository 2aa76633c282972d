"""Counters that all of a server's workers add to, in anonymous shared memory.

prometheus_client's multiprocess mode needs a folder of mapped files. Even under /dev/shm, a killed
server leaves the folder behind, and counting raises an error if a cleaner has removed it.
"""

import mmap
import threading
from collections.abc import Iterator

import orjson

# A row is a name as JSON, and then its counts.
_NAME_BYTES, _COLUMNS = 128, 16
_ROW_BYTES = _NAME_BYTES + 8 * _COLUMNS
_SLOT_BYTES = 4_096 * _ROW_BYTES

Name = tuple[str, ...]


class SharedCounters:
    """Create this before forking. Each worker writes to its own slot, so workers share no lock."""

    def __init__(self, slots: int = 1) -> None:
        self.slots = slots
        self._memory = memoryview(mmap.mmap(-1, slots * _SLOT_BYTES))
        self._lock = threading.Lock()
        self.use_slot(0)

    def use_slot(self, slot: int) -> None:
        """A new worker continues from the counts that the slot's last worker left."""
        self._start, self._own = slot * _SLOT_BYTES, dict(self._rows(slot))

    def _counts_at(self, start: int) -> "memoryview[float]":
        return self._memory[start + _NAME_BYTES : start + _ROW_BYTES].cast("d")

    def _rows(self, slot: int) -> Iterator[tuple[Name, "memoryview[float]"]]:
        for start in range(slot * _SLOT_BYTES, (slot + 1) * _SLOT_BYTES, _ROW_BYTES):
            if not self._memory[start]:
                return
            name = bytes(self._memory[start : start + _NAME_BYTES]).rstrip(b"\0")
            yield tuple(orjson.loads(name)), self._counts_at(start)

    def add(self, name: Name, *amounts: tuple[int, float]) -> None:
        """Adds each (column, amount) to the named row. A full slot ignores new names."""
        with self._lock:
            if (counts := self._own.get(name)) is None:
                if (used := len(self._own) * _ROW_BYTES) == _SLOT_BYTES:
                    return
                start, text = self._start + used, orjson.dumps(name).ljust(_NAME_BYTES, b"\0")
                # The first byte goes last, so that no reader finds half a name.
                self._memory[start + 1 : start + _NAME_BYTES] = text[1:]
                self._memory[start] = text[0]
                counts = self._own[name] = self._counts_at(start)
            for column, amount in amounts:
                counts[column] += amount

    def totals(self) -> dict[Name, list[float]]:
        totals: dict[Name, list[float]] = {}
        for slot in range(self.slots):
            for name, counts in self._rows(slot):
                earlier = totals.get(name, [0.0] * _COLUMNS)
                totals[name] = [a + b for a, b in zip(earlier, counts, strict=True)]
        return totals
