"""Runs Flask on gunicorn's ASGI worker with a2wsgi, and handles clients that stall or leave."""

import asyncio
import re
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, suppress
from itertools import takewhile
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from a2wsgi import WSGIMiddleware

from service.api.call import Reply
from service.api.request_log import RequestLog

AsgiMessage = dict[str, Any]
Receive = Callable[[], Awaitable[AsgiMessage]]
Send = Callable[[AsgiMessage], Awaitable[None]]
AsgiApp = Callable[[AsgiMessage, Receive, Send], Awaitable[None]]

# Threads start on demand. Health checks, decisions and the rest each have this many, so that
# stalled clients of one kind cannot take those of another.
THREADS = 400
_URGENT = re.compile(
    r"(?P<health>\w+ .*/health/\w+)|(?P<decisions>POST .*(/v1/predictions(/batch)?|/infer))"
)
# Reading the rest of a refused body stops after this total time, or after this long a silence.
_DISCARD_SECONDS, _DISCARD_SILENCE_SECONDS = 30, 2


def messages_of(reply: Reply, log: RequestLog) -> tuple[AsgiMessage, AsgiMessage]:
    """Logs a reply that does not come from Flask, and returns what to send."""
    assert isinstance(reply.content, bytes)
    headers = [("Content-Type", reply.media_type), ("Content-Length", str(len(reply.content)))]
    headers += [*reply.headers, *log.close(reply.status)]
    encoded = [(name.lower().encode(), value.encode()) for name, value in headers]
    start = {"type": "http.response.start", "status": reply.status, "headers": encoded}
    return start, {"type": "http.response.body", "body": reply.content}


class _Client:
    """Wraps one request's `receive` and `send` for a2wsgi."""

    def __init__(self, scope: AsgiMessage, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        headers = dict(scope["headers"])
        length = int(headers.get(b"content-length", 0))
        self._has_unread_body = length > 0 or b"transfer-encoding" in headers
        self._sending: asyncio.Future[None] | None = None
        self.is_disconnected = False

    async def receive(self) -> AsgiMessage:
        message = await self._receive()
        self._has_unread_body = message.get("more_body", False)
        if message["type"] == "http.disconnect":
            # a2wsgi would take this for the body's end, and half a file would be imported.
            raise ConnectionResetError
        return message

    async def send(self, message: AsgiMessage) -> None:
        if message["type"] == "http.response.start" and self._has_unread_body:
            message["headers"].append((b"connection", b"close"))
        if not self.is_disconnected:
            self._sending = asyncio.ensure_future(self._send(message))
            await asyncio.wait([self._sending])
            if not self._sending.cancelled():
                self._sending.result()

    def disconnect(self) -> None:
        """Cancels a send that would otherwise wait for ever for the client to read."""
        self.is_disconnected = True
        if self._sending:
            self._sending.cancel()

    async def discard_unread_body(self) -> None:
        """Closing on a client that is still sending would reset it before it read the refusal."""
        with suppress(TimeoutError, ConnectionResetError):
            async with asyncio.timeout(_DISCARD_SECONDS):
                while self._has_unread_body:
                    await asyncio.wait_for(self.receive(), _DISCARD_SILENCE_SECONDS)


def on_threads(app: WSGIApplication) -> AsgiApp:
    def until_disconnected(environ: WSGIEnvironment, start: StartResponse) -> Iterator[bytes]:
        # Without this, Werkzeug takes a chunked body for an empty one.
        environ["wsgi.input_terminated"] = True
        client = environ["asgi.scope"]["creditline.client"]
        reply: Any = app(environ, start)
        with closing(reply):
            yield from takewhile(lambda chunk: not client.is_disconnected, reply)

    bridges: dict[str | None, Any] = {
        kind: WSGIMiddleware(until_disconnected, THREADS)  # type: ignore[arg-type]
        for kind in (*_URGENT.groupindex, None)
    }

    async def serve(scope: AsgiMessage, receive: Receive, send: Send) -> None:
        client = scope["creditline.client"] = _Client(scope, receive, send)
        urgent = _URGENT.fullmatch(f"{scope.get('method')} {scope['path']}")
        bridge = bridges[urgent.lastgroup if urgent else None]
        try:
            # gunicorn cancels a request whose client has left. Unshielded, that would leave the
            # request's thread waiting for ever to hand over its next chunk.
            await asyncio.shield(bridge(scope, client.receive, client.send))
        finally:
            client.disconnect()
        await client.discard_unread_body()

    return serve


class ExitWhenIdle:
    """Makes a stopping worker exit as soon as it has no request in progress.

    gunicorn would also wait for idle connections, which a proxy keeps open for minutes.
    """

    def __init__(self, app: AsgiApp) -> None:
        self._app, self._in_progress, self._is_exiting = app, 0, False

    async def __call__(self, scope: AsgiMessage, receive: Receive, send: Send) -> None:
        if self._is_exiting:
            # Work begun now could be recorded and never answered. The exit closes this connection.
            await asyncio.Event().wait()
        self._in_progress += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._in_progress -= 1

    def watch(self, worker: Any) -> None:
        """Exits one check after the worker became idle, so that the last reply can be sent."""
        is_idle = not worker.alive and not self._in_progress
        if is_idle and self._is_exiting:
            signal.raise_signal(signal.SIGQUIT)
        else:
            self._is_exiting = is_idle
            asyncio.get_event_loop().call_later(0.5, self.watch, worker)
