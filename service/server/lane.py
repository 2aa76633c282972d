"""One thread that answers the small prediction requests of many busy connections in rounds.

With a thread for each, most time goes on passing Python's lock around. A round needs no hand-over,
and its decisions share one commit. The lane never waits for a client: a connection that sends
anything but one whole, plain request goes back to gunicorn with its bytes unread.
"""

import io
import re
import selectors
import socket
import threading
import time
from contextlib import suppress
from email.utils import formatdate
from functools import lru_cache
from wsgiref.types import WSGIEnvironment

from service.api.front import Answer, Front
from service.logs import log_crash

_MOST_BYTES = 8192
_IDLE_SECONDS = 0.25
_PLAIN_HEAD = re.compile(
    rb"POST (/[a-z0-9/]+)(?:\?([a-z0-9=&]*))? HTTP/1\.1((?:\r\n[A-Za-z-]+: [ -~]*)+)\r\n\r\n"
)
_FOR_GUNICORN = frozenset(("HTTP_TRANSFER_ENCODING", "HTTP_EXPECT", "HTTP_UPGRADE"))


class Visit:
    """A connection's stay in the lane, and what is left for its own thread to do afterwards."""

    def __init__(self, client: socket.socket) -> None:
        self.client = client
        self.last_heard = time.monotonic()
        self.unread = self.unsent = b""
        self.is_broken = self.is_in_round = False
        self.over = threading.Event()


def plain_request(data: bytes) -> WSGIEnvironment | None:
    if not (head := _PLAIN_HEAD.match(data)):
        return None
    lines = head[3].decode().split("\r\n")[1:]
    environ: WSGIEnvironment = dict(map(_header, lines))
    body = data[head.end() :]
    if (
        len(environ) != len(lines)
        or environ.get("CONTENT_LENGTH") != str(len(body))
        or environ.get("HTTP_CONNECTION", "keep-alive").lower() != "keep-alive"
        or not _FOR_GUNICORN.isdisjoint(environ)
    ):
        return None
    environ["REQUEST_METHOD"], environ["PATH_INFO"] = "POST", head[1].decode()
    environ["QUERY_STRING"], environ["wsgi.input"] = (head[2] or b"").decode(), io.BytesIO(body)
    return environ


def _header(line: str) -> tuple[str, str]:
    name, _, value = line.partition(":")
    return _variable(name), value.strip()


@lru_cache(64)
def _variable(header: str) -> str:
    name = header.upper().replace("-", "_")
    return name if name in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{name}"


@lru_cache(1)
def _date(second: int) -> str:
    return formatdate(second, usegmt=True)


def _on_the_wire(answer: Answer) -> bytes:
    status, headers, content = answer
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers])
    return f"HTTP/1.1 {status}\r\nDate: {_date(int(time.time()))}\r\n{lines}\r\n".encode() + content


class Lane:
    def __init__(self, front: Front) -> None:
        self._front = front
        self._visits = selectors.DefaultSelector()
        self._guard = threading.RLock()
        self.is_open = True
        threading.Thread(target=self._run, daemon=True).start()

    def visit(self, client: socket.socket) -> Visit:
        """Blocks while the lane serves the connection."""
        visit = Visit(client)
        with self._guard:
            self._visits.register(client, selectors.EVENT_READ, visit)
        # Leaving is up to this thread, so a round that waits for the database holds no one else.
        while not visit.over.wait(_IDLE_SECONDS):
            with self._guard:
                if not visit.is_in_round and visit.last_heard < time.monotonic() - _IDLE_SECONDS:
                    self._end(visit)
        return visit

    def _end(self, visit: Visit) -> None:
        with self._guard:
            if not visit.over.is_set():
                self._visits.unregister(visit.client)
                visit.over.set()

    def _run(self) -> None:
        while True:
            heard = self._visits.select(_IDLE_SECONDS)
            with self._guard:
                ready = [key.data for key, _ in heard if not key.data.over.is_set()]
                for visit in ready:
                    visit.is_in_round = True
            try:
                self._round(ready)
            except Exception as error:
                log_crash(error)
                for visit in (visit for visit in ready if not visit.over.is_set()):
                    visit.is_broken = True
                    self._end(visit)
            for visit in ready:
                visit.is_in_round = False

    def _round(self, ready: list[Visit]) -> None:
        asking, requests = [], []
        for visit in ready:
            data = b""
            with suppress(OSError):
                data = visit.client.recv(_MOST_BYTES, socket.MSG_DONTWAIT)
            environ = plain_request(data) if self.is_open else None
            if environ and self._front.is_direct(environ):
                asking.append(visit)
                requests.append(environ)
            else:
                visit.unread, visit.is_broken = data, not data
                self._end(visit)
        answers = self._front.answer_together(requests)
        now = time.monotonic()
        for visit, answer in zip(asking, answers, strict=True):
            visit.last_heard, reply = now, _on_the_wire(answer)
            with suppress(OSError):
                reply = reply[visit.client.send(reply, socket.MSG_DONTWAIT) :]
            if reply:
                visit.unsent = reply
                self._end(visit)
