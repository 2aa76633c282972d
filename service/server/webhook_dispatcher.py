"""Posts the outbox's events, signed as Standard Webhooks specifies, and retries failures."""

import base64
import hmac
import http.client
import os
import signal
import time
from contextlib import closing, suppress
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import urlsplit

from service import __version__
from service.domain.events import OutboxMessage
from service.logs import log
from service.store import events
from service.store.database import Database
from service.workflows.installation import Installation

DEADLINE_SECONDS = 15
_POLL_SECONDS = 0.2
_LONGEST_WAIT_SECONDS = 300
_MAX_PAUSE_SECONDS = 3600


def deliver_until_orphaned(installation: Installation, url: str, parent: int) -> None:
    """Delivers events until the parent dies. It uses SIGALRM, so it needs its own process."""
    signal.signal(signal.SIGALRM, _raise_timeout)
    database, not_before = installation.database, 0.0
    while os.getppid() == parent:
        if time.monotonic() >= not_before and (message := claim(database)):
            error, pause = _post(url, installation.settings.webhook_secret, message)
            context = {"webhook_id": message.id, "attempt": message.attempts}
            if not error:
                with database.write() as connection:
                    events.drop(connection, message.id)
                log.info("webhook delivered", **context)
                continue
            back_off(database, message, pause)
            # A receiver that asks for a pause wants no other event either.
            not_before = time.monotonic() + pause
            log.warning("webhook failed", **context, cause=error)
        time.sleep(_POLL_SECONDS)


def claim(database: Database) -> OutboxMessage | None:
    with database.read() as connection:
        if not (event_id := events.next_due(connection)):
            return None
    with database.write() as connection:
        return events.claim(connection, event_id, lease_seconds=DEADLINE_SECONDS + 2)


def back_off(database: Database, message: OutboxMessage, asked_seconds: float = 0) -> None:
    """Postpones the event for at least as long as the receiver asked. No event is ever dropped."""
    wait = max(min(2 ** min(message.attempts - 1, 20), _LONGEST_WAIT_SECONDS), asked_seconds)
    with database.write() as connection:
        events.postpone(connection, message.id, wait)


def parse_retry_after(retry_after: str) -> float:
    """Returns the seconds to pause. The header gives seconds or a date; anything else means 0."""
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else int(retry_after)
        return min(max(seconds, 0), _MAX_PAUSE_SECONDS)
    return 0


def _raise_timeout(*signal_args: object) -> None:
    raise TimeoutError(f"no answer in {DEADLINE_SECONDS} seconds")


def _post(url: str, secret: bytes, message: OutboxMessage) -> tuple[str | None, float]:
    """Returns why delivery failed (or None), and the pause that the receiver asks for.

    `http.client` follows no redirect and uses no proxy.
    """
    sent_at, body, to = str(int(time.time())), message.body.encode(), urlsplit(url)
    digest = hmac.digest(secret, f"{message.id}.{sent_at}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"Creditline/{__version__}",
        "webhook-id": message.id,
        "webhook-timestamp": sent_at,
        "webhook-signature": "v1," + base64.b64encode(digest).decode(),
    }
    kind = http.client.HTTPSConnection if to.scheme == "https" else http.client.HTTPConnection
    # A socket's own timeout restarts at each byte, so a very slow reply would never end.
    signal.alarm(DEADLINE_SECONDS)
    try:
        with closing(kind(to.netloc)) as connection:
            connection.request(
                "POST", (to.path or "/") + f"?{to.query}" * bool(to.query), body, headers
            )
            reply = connection.getresponse()
    except (OSError, http.client.HTTPException, UnicodeError) as error:
        return f"{type(error).__name__}: {error}"[:200], 0
    finally:
        signal.alarm(0)
    failure = None if 200 <= reply.status < 300 else f"status {reply.status}"
    return failure, parse_retry_after(reply.getheader("Retry-After", ""))
