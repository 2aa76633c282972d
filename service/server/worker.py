"""gunicorn's threaded worker, changed so that one client's pace never sets another's."""

import select
import socket
import struct
from concurrent.futures import Future
from typing import Any

from gunicorn.workers.gthread import ThreadWorker

STALL_SECONDS = 30
_LINGER_MILLISECONDS = 50


class Worker(ThreadWorker):  # type: ignore[misc]
    def handle(self, conn: Any) -> Any:
        if not conn.initialized:
            limit = struct.pack("ll", STALL_SECONDS, 0)
            for direction in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                conn.sock.setsockopt(socket.SOL_SOCKET, direction, limit)
        next_request = select.poll()
        next_request.register(conn.sock, select.POLLIN)
        # A busy connection keeps its thread, which saves two hand-overs for each request.
        while (
            (outcome := super().handle(conn)) is True
            and self.alive
            and not conn.parser.unreader.buf.getvalue()
            and next_request.poll(_LINGER_MILLISECONDS)
        ):
            pass
        if outcome is False:
            # gunicorn would wait for the client to hang up in the loop that accepts the others.
            conn.close(graceful=True)
        return outcome

    def finish_request(self, conn: Any, fs: Future[Any]) -> None:
        if conn.sock.fileno() < 0:
            self.nr_conns -= 1
        else:
            super().finish_request(conn, fs)
