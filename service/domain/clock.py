"""Timestamps are fixed-width UTC text, so they sort alike in JSON, SQLite and PostgreSQL."""

import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache


def timestamp(when: datetime) -> str:
    """A datetime with no time zone is taken as UTC."""
    in_utc = when.astimezone(UTC) if when.tzinfo else when
    return in_utc.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def now() -> str:
    return at_second(int(time.time()))


@lru_cache(1)
def at_second(second: int) -> str:
    return timestamp(datetime.fromtimestamp(second, UTC))


def earliest_day(at: str) -> str:
    """Returns the date in the westernmost time zone, since lenders give dates in their own zone."""
    # Subtracting hours from the earliest possible date would overflow.
    return (datetime.fromisoformat(max(at, "0001-01-02")) - timedelta(hours=12)).date().isoformat()


def latest_day(at: str) -> str:
    """Returns the date in the easternmost time zone."""
    return (datetime.fromisoformat(at) + timedelta(hours=14)).date().isoformat()
