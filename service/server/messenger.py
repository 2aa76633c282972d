"""Posts the outbox's events to the lender's receiver, signed as Standard Webhooks specifies."""

import base64
import hmac
import http.client
import os
import signal
import time
from contextlib import closing
from urllib.parse import urlsplit

from service import __version__
from service.domain.events import Message
from service.logs import log
from service.workflows import webhooks
from service.workflows.installation import Installation

_POLL_SECONDS = 0.2


def deliver_until_orphaned(installation: Installation, url: str, parent: int) -> None:
    """For a process of its own, whose alarm signal it takes over."""
    signal.signal(signal.SIGALRM, _time_is_up)
    while os.getppid() == parent:
        if message := webhooks.claim(installation):
            if not (fault := _post(url, installation.settings.webhook_secret, message)):
                webhooks.delivered(installation, message)
                log.info("webhook delivered", webhook_id=message.id, attempt=message.attempts)
                continue
            webhooks.failed(installation, message)
            log.warning(
                "webhook failed", webhook_id=message.id, attempt=message.attempts, cause=fault
            )
        time.sleep(_POLL_SECONDS)


def _time_is_up(*signalled: object) -> None:
    raise TimeoutError(f"no answer in {webhooks.DEADLINE_SECONDS} seconds")


def _post(url: str, secret: bytes, message: Message) -> str | None:
    """Why it was not delivered, or None. `http.client` follows no redirect and uses no proxy."""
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
    # A socket's own timeout starts afresh at each byte, so a dripping reply would never end.
    signal.alarm(webhooks.DEADLINE_SECONDS)
    try:
        with closing(kind(to.netloc)) as connection:
            connection.request(
                "POST", (to.path or "/") + f"?{to.query}" * bool(to.query), body, headers
            )
            status = connection.getresponse().status
    except (OSError, http.client.HTTPException, UnicodeError) as error:
        return f"{type(error).__name__}: {error}"[:200]
    finally:
        signal.alarm(0)
    return None if 200 <= status < 300 else f"status {status}"
