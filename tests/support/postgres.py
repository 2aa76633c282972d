"""A throwaway PostgreSQL, from the installed server programs."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest
import sqlalchemy as sa


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def program(name):
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}")) or [shutil.which(name)]
    return Path(found[-1] or pytest.skip("needs PostgreSQL's server programs"))


class Postgres:
    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="creditline-pg-")), free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--username=postgres", "--auth=trust", "--no-sync", "--encoding=UTF8")
        self.start()
        return self

    def _run(self, name, *arguments, check=True):
        command = [program(name), "-D", self.folder / "data", *arguments]
        environment = os.environ | {"LC_ALL": "C"}
        subprocess.run(
            command,
            check=check,
            user=self._user,
            cwd=self.folder,
            env=environment,
            capture_output=True,
        )

    def start(self):
        options = f"-p {self.port} -k {self.folder} -h 127.0.0.1"
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", options)

    @contextmanager
    def frozen(self):
        first = psutil.Process(int((self.folder / "data/postmaster.pid").read_text().split()[0]))
        first.suspend()
        try:
            for process in first.children():
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in (*first.children(), first):
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def crash(self):
        self._run("pg_ctl", "stop", "-m", "immediate", check=False)

    def __exit__(self, *failure):
        self.crash()
        shutil.rmtree(self.folder)


@contextmanager
def fresh_database(server_url, encoding=None):
    name = f"creditline_{secrets.token_hex(6)}"
    other = f"ENCODING {encoding} LOCALE 'C' TEMPLATE template0"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} {other if encoding else ''}")
        yield with_url(server_url, database=name)
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def with_url(url, **changes):
    return sa.make_url(url).set(**changes).render_as_string(hide_password=False)


def run(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def engine_of(url):
    """For either database, with none of the service's settings."""
    return sa.create_engine(
        url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool
    )
