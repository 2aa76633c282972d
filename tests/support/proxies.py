"""Proxies in front of a database or the service: PgBouncer, nginx, and one that stalls."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import sqlalchemy as sa

from tests.support.api import eventually
from tests.support.postgres import free_port, with_url


@contextmanager
def _listening(port, name, *arguments, **details):
    program = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(
        f"needs {name}"
    )

    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with subprocess.Popen([program, *arguments], **details) as process:
        try:
            eventually(listens)
            yield
        finally:
            process.terminate()


@contextmanager
def pgbouncer(url):
    """Runs PgBouncer in transaction mode. Yields the URL that leads through it."""
    upstream, port = sa.make_url(url), free_port()
    password = f"password={upstream.password}" if upstream.password else ""
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "ini").write_text(
            f"[databases]\n* = host={upstream.host} port={upstream.port or 5432}"
            f" user={upstream.username} {password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\n"
            "server_round_robin = 1\n"
        )
        # It refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        with _listening(port, "pgbouncer", "--quiet", f"{folder}/ini", user=user):
            yield with_url(url, host="127.0.0.1", port=port)


@contextmanager
def nginx(block, server):
    """Runs the manual's `block`, with a free port and a new certificate. Yields its URL."""
    port = free_port()
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=x"
        files = ["-keyout", "creditline.key", "-out", "creditline.pem"]
        subprocess.run([*request.split(), *files], cwd=folder, check=True, capture_output=True)
        block = block.replace("443", f"127.0.0.1:{port}").replace(":8000", f":{server.port}")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        places = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        Path(folder, "conf").write_text(
            f"daemon off; pid {folder}/pid; events {{}}"
            f" http {{ access_log off; {places} {block.replace('/etc/ssl', folder)} }}"
        )
        with _listening(port, "nginx", "-e", "stderr", "-c", f"{folder}/conf"):
            yield f"https://127.0.0.1:{port}"


class StallingProxy:
    """Forwards to a database. A stalled connection stays open and takes bytes, but passes none."""

    def __init__(self, url):
        upstream = sa.make_url(url)
        self._upstream = upstream.host, upstream.port or 5432
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self.url = with_url(url, host="127.0.0.1", port=self.port)
        self._sockets, self._open, self._stalled = [], set(), set()
        self._stalls_new, self._trigger, self.peak_connections = False, None, 0

    def stall(self, new_connections_too):
        self._stalls_new = new_connections_too
        self._stalled |= self._open

    def stall_at(self, text, forward_it):
        """Stalls the next connection that sends this text."""
        self._trigger = text, forward_it

    def allow_new_connections(self):
        self._stalls_new = False

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                server = socket.create_connection(self._upstream)
                self._sockets += [client, server]
                self._open.add(client)
                self.peak_connections = max(self.peak_connections, len(self._open))
                if self._stalls_new:
                    self._stalled.add(client)
                for ends in ((client, server), (server, client)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(
                        target=self._forward, args=[client, *ends], daemon=True
                    ).start()

    def _forward(self, client, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                passes = client not in self._stalled
                if source is client and self._trigger and self._trigger[0] in data:
                    (_, passes), self._trigger = self._trigger, None
                    self._stalled.add(client)
                if passes:
                    target.sendall(data)
        self._open.discard(client)
        if client not in self._stalled:
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
