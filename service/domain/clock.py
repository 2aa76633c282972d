"""Moments are UTC text of one width, so they sort alike in JSON, SQLite and PostgreSQL."""

from datetime import UTC, datetime


def stamp(moment: datetime) -> str:
    """A moment with no zone is taken as UTC."""
    in_utc = moment.astimezone(UTC) if moment.tzinfo else moment
    return in_utc.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def now() -> str:
    return stamp(datetime.now(UTC))
