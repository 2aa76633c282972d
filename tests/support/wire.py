"""A bare HTTP client, which decides exactly what goes into each packet."""

import http.client
import socket
import time
from datetime import timedelta

import httpx
import orjson

from tests.support.api import ADMIN_KEY


def request(path, body, headers=None):
    content = orjson.dumps(body)
    usual = {
        "Host": "x",
        "Authorization": f"Bearer {ADMIN_KEY}",
        "Content-Type": "application/json",
    }
    fields = usual | {"Content-Length": len(content)} | (headers or {})
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode() + content


class Wire:
    def __init__(self, server):
        self._port, self.socket = server.port, None

    def send(self, data):
        if not self.socket:
            self.socket = socket.create_connection(("127.0.0.1", self._port), timeout=30)
            self._incoming = self.socket.makefile("rb")
        self.socket.sendall(data)

    def reply(self):
        if not (status := self._incoming.readline()):
            raise ConnectionResetError
        headers = http.client.parse_headers(self._incoming)
        content = self._incoming.read(length := int(headers["Content-Length"]))
        if len(content) < length:
            raise ConnectionResetError
        return httpx.Response(int(status.split()[1]), headers=headers.items(), content=content)

    def post(self, path, json, headers=None):
        started = time.perf_counter()
        try:
            self.send(request(path, json, headers))
            reply = self.reply()
        except OSError:
            self.close()
            raise
        reply.elapsed = timedelta(seconds=time.perf_counter() - started)
        return reply

    def close(self):
        if self.socket:
            self._incoming.close()
            self.socket.close()
        self.socket = None
