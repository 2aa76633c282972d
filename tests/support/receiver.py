"""A lender's webhook receiver on loopback, which checks signatures with the reference library."""

import base64
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + base64.b64encode(b"a secret for the tests, 32 bytes").decode()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        event = Webhook(SECRET).verify(body, dict(self.headers))
        answer = receiver.answer
        receiver.attempts.append((self.path, self.headers["webhook-id"], event))
        if answer == "drip":
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
                while not receiver.is_closed:
                    self.wfile.write(b".")
                    time.sleep(0.2)
            return
        if answer == 204:
            receiver.accepted[self.headers["webhook-id"]] = event
        self.send_response(answer)
        self.send_header("Location", "/elsewhere")
        if receiver.retry_after:
            self.send_header("Retry-After", receiver.retry_after)
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Receiver(ThreadingHTTPServer):
    """It has its port at once, but refuses connections until `start`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.server_bind()
        # A status, or "drip" for a reply that never ends.
        self.answer, self.attempts, self.accepted, self.is_closed = 204, [], {}, False
        self.retry_after = None
        url = f"http://127.0.0.1:{self.server_port}/hook?from=creditline"
        self.settings, self._thread = {"webhook_url": url, "webhook_secret": SECRET}, None

    def start(self):
        self.server_activate()
        self._thread = threading.Thread(target=self.serve_forever, args=[0.05])
        self._thread.start()
        return self

    def data_of(self, kind):
        return [event["data"] for event in list(self.accepted.values()) if event["type"] == kind]

    def __exit__(self, *failure):
        self.is_closed = True
        if self._thread:
            self.shutdown()
        self.server_close()
