"""Moments are UTC text of one width, so they sort alike in JSON, SQLite and PostgreSQL."""

import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache


def timestamp(moment: datetime) -> str:
    """A moment with no zone is taken as UTC."""
    in_utc = moment.astimezone(UTC) if moment.tzinfo else moment
    return in_utc.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def now() -> str:
    return at_second(int(time.time()))


@lru_cache(1)
def at_second(second: int) -> str:
    return timestamp(datetime.fromtimestamp(second, UTC))


def earliest_day(moment: str) -> str:
    """Its day in the westernmost time zone. Lenders give days in their own."""
    # The first moment that there is has no hours before it.
    return (
        (datetime.fromisoformat(max(moment, "0001-01-02")) - timedelta(hours=12)).date().isoformat()
    )


def latest_day(moment: str) -> str:
    """Its day in the easternmost time zone."""
    return (datetime.fromisoformat(moment) + timedelta(hours=14)).date().isoformat()
