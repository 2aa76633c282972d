"""The webhook dispatcher's use of the outbox: claim an event, and record its delivery."""

from service.domain.events import OutboxMessage
from service.store import events
from service.workflows.installation import Installation, reading

DEADLINE_SECONDS = 15
_LONGEST_WAIT_SECONDS = 300


def claim(installation: Installation) -> OutboxMessage | None:
    with installation.database.read() as connection:
        if not (event_id := events.next_due(connection)):
            return None
    with installation.database.write() as connection:
        return events.claim(connection, event_id, lease_seconds=DEADLINE_SECONDS + 2)


def delivered(installation: Installation, message: OutboxMessage) -> None:
    with installation.database.write() as connection:
        events.drop(connection, message.id)


def failed(installation: Installation, message: OutboxMessage, asked_seconds: float = 0) -> None:
    """Postpones the event for at least as long as the receiver asked. No event is ever dropped."""
    wait = max(min(2 ** min(message.attempts - 1, 20), _LONGEST_WAIT_SECONDS), asked_seconds)
    with installation.database.write() as connection:
        events.postpone(connection, message.id, wait)


waiting = reading(events.count)
