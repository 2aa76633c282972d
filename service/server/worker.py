"""gunicorn's threaded worker, changed so that one client's pace never sets another's."""

import socket
import struct
from concurrent.futures import Future
from typing import Any

from gunicorn.workers.gthread import ThreadWorker

from service.server.lane import Lane

STALL_SECONDS = 30


class Worker(ThreadWorker):  # type: ignore[misc]
    def run(self) -> None:
        self._lane = Lane(self.wsgi.wsgi_app)
        super().run()

    def handle_exit(self, *signalled: Any) -> None:
        if hasattr(self, "_lane"):
            self._lane.is_open = False
        super().handle_exit(*signalled)

    def handle(self, conn: Any) -> Any:
        if not conn.initialized:
            limit = struct.pack("ll", STALL_SECONDS, 0)
            for direction in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                conn.sock.setsockopt(socket.SOL_SOCKET, direction, limit)
        outcome = super().handle(conn)
        while outcome is True and self.alive and not conn.parser.unreader.buf.getvalue():
            visit = self._lane.visit(conn.sock)
            if visit.unread:
                conn.parser.unreader.unread(visit.unread)
                outcome = super().handle(conn)
                continue
            if visit.unsent:
                conn.sock.sendall(visit.unsent)
            outcome = not visit.is_broken
            break
        if outcome is False:
            # gunicorn would wait for the client to hang up in the loop that accepts the others.
            conn.close(graceful=True)
        return outcome

    def finish_request(self, conn: Any, fs: Future[Any]) -> None:
        if conn.sock.fileno() < 0:
            self.nr_conns -= 1
        else:
            super().finish_request(conn, fs)
