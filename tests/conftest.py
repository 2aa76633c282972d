import os
import time
from contextlib import ExitStack

import pytest
from hypothesis import settings

from service.settings import Settings
from service.workflows.installation import open_installation
from tests.support import books, release
from tests.support.api import ADMIN_KEY, InProcess
from tests.support.browser import chromium
from tests.support.command import Command
from tests.support.postgres import Postgres, fresh_database
from tests.support.receiver import Receiver
from tests.support.server import NO_MOUNTS, Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    excuses = (books.NO_DATA, release.NO_HISTORY, NO_MOUNTS)
    excused = any(cause in str(report.longrepr) for cause in excuses)
    if report.skipped and os.environ.get("CI") and not excused:
        report.outcome, report.longrepr = "failed", f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgres_url():
    if url := os.environ.get("CREDITLINE_TEST_POSTGRES_URL"):
        yield url
    else:
        with Postgres() as server:
            yield server.url


@pytest.fixture
def new_database(request, tmp_path_factory):
    with ExitStack() as stack:

        def make(kind):
            if kind == "sqlite":
                return f"sqlite:///{tmp_path_factory.mktemp('database')}/creditline.db"
            return stack.enter_context(fresh_database(request.getfixturevalue("postgres_url")))

        yield make


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, new_database):
    return new_database(request.param)


@pytest.fixture
def new_api(new_database):
    """The application in this process, on a given database or a new SQLite one."""
    with ExitStack() as stack:

        def make(url=None, **chosen):
            opened = open_installation(Settings(url or new_database("sqlite"), ADMIN_KEY, **chosen))
            stack.callback(opened.database.close)
            return InProcess(opened)

        yield make


@pytest.fixture
def api(new_api, database_url):
    return new_api(database_url)


@pytest.fixture
def live(api):
    """With version 1 live, trained on a small synthetic book."""
    return api.with_small_book()


@pytest.fixture
def serve(new_database, tmp_path_factory):
    """Starts `creditline serve` as a user would."""
    with ExitStack() as stack:

        def start(url, *arguments, **details):
            folder = tmp_path_factory.mktemp("server")
            return stack.enter_context(Server(url, folder, *arguments, **details))

        yield start


@pytest.fixture
def new_console():
    with chromium() as opener:
        yield opener


@pytest.fixture
def console(new_console):
    return new_console()


@pytest.fixture
def receiver():
    with Receiver() as opened:
        yield opened


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("CREDITLINE_")]:
        if not name.startswith("CREDITLINE_TEST_"):
            monkeypatch.delenv(name)
    return Command()


@pytest.fixture
def later(monkeypatch):
    """Moves this process's clock on by some seconds."""

    def move_on(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return move_on
