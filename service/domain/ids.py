"""Version 7 UUIDs: they start with the time, so they sort by it."""

import os
import struct
import time
from datetime import datetime
from functools import lru_cache

from service.domain import clock

# The OpenAPI document quotes this, so it must mean the same in Python and in JavaScript.
PATTERN = r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$(?!\n)"


def _start(milliseconds: int) -> str:
    digits = f"{max(milliseconds, 0):012x}"
    return f"{digits[:8]}-{digits[8:]}"


@lru_cache(4)
def _counts(count: int) -> list[str]:
    return struct.pack(f">{count}H", *range(count)).hex(" ", 2).split()


def new_ids(count: int, at_ns: int | None = None) -> tuple[list[str], str]:
    """Returns ids in rising order, and their timestamp, which is by default the current time."""
    milliseconds, rest = divmod(at_ns or time.time_ns(), 1_000_000)
    noise = os.urandom(6).hex()
    # The 12 bits after the version refine the time; the last 16 count within the batch.
    head = f"{_start(milliseconds)}-7{rest * 4096 // 1_000_000:03x}-8{noise[:3]}-{noise[3:11]}"
    timestamp = clock.at_second(milliseconds // 1000)
    return [head + digits for digits in _counts(count)], timestamp


def new_id() -> str:
    return new_ids(1)[0][0]


def first_id_at(timestamp: str) -> str:
    return _start(int(datetime.fromisoformat(timestamp).timestamp()) * 1000)
