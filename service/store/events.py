"""The outbox of webhooks."""

import time

import msgspec
import sqlalchemy as sa

from service.domain.events import Event, OutboxMessage
from service.domain.ids import new_ids
from service.store import state
from service.store.database import Connection
from service.store.paging import fetch
from service.store.tables import events

_c = events.c
# This outlasts the caches, so a receiver that asks at once sees the change on every replica.
_FIRST_DELAY_SECONDS = 0.15


def add(connection: Connection, event: Event) -> None:
    """Call this in the change's transaction. Nothing is stored until a webhook has been set up."""
    if state.read(connection).sends_events:
        [event_id], timestamp = new_ids(1)
        body = msgspec.json.encode({"type": event.type, "timestamp": timestamp, "data": event})
        due = time.time() + _FIRST_DELAY_SECONDS
        connection.execute(
            events.insert().values(id=event_id, body=body.decode(), attempts=0, due=due)
        )


def next_due(connection: Connection) -> str | None:
    query = sa.select(_c.id).where(_c.due <= time.time()).order_by(_c.due, _c.id).limit(1)
    event_id: str | None = connection.scalar(query)
    return event_id


def claim(connection: Connection, event_id: str, lease_seconds: float) -> OutboxMessage | None:
    """Leases the event. It falls due again when the lease ends, unless dropped or postponed."""
    now = time.time()
    claimed = events.update().where(_c.id == event_id, _c.due <= now)
    claimed = claimed.values(due=now + lease_seconds, attempts=_c.attempts + 1)
    return next(iter(fetch(connection, claimed.returning(events), OutboxMessage)), None)


def postpone(connection: Connection, event_id: str, seconds: float) -> None:
    connection.execute(events.update().where(_c.id == event_id).values(due=time.time() + seconds))


def drop(connection: Connection, event_id: str) -> None:
    connection.execute(events.delete().where(_c.id == event_id))


def count(connection: Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(events)) or 0
