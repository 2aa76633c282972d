import gc
import os
import socket
import subprocess
import time
from contextlib import ExitStack, closing

import pytest
from hypothesis import settings

# The command limits BLAS to one thread, which works only before NumPy is imported.
import service.cli  # noqa: F401
from service.settings import Settings
from service.workflows import cache
from service.workflows.installation import open_installation
from tests.support import books, release, sqlite
from tests.support.api import ADMIN_KEY, InProcess
from tests.support.browser import chromium
from tests.support.command import Command
from tests.support.postgres import Postgres, fresh_database
from tests.support.receiver import Receiver
from tests.support.server import NO_MOUNTS, Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

SERVER_FOLDERS = {"e2e", "release"}
SERVER_FIXTURES = {"serve", "receiver", "new_console", "postgres_url"}


def is_quick(test):
    return not (
        test.path.parent.name in SERVER_FOLDERS
        or SERVER_FIXTURES.intersection(test.fixturenames)
        or "postgresql" in test.nodeid
        or test.get_closest_marker("slow")
    )


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the tests of `make quick`")


def pytest_ignore_collect(collection_path, config):
    return (config.option.quick and collection_path.name in SERVER_FOLDERS) or None


def pytest_collection_modifyitems(config, items):
    if config.option.quick:
        config.hook.pytest_deselected(items=[test for test in items if not is_quick(test)])
        items[:] = filter(is_quick, items)
    # Collect garbage as seldom as the command does, and never scan the imported libraries.
    gc.set_threshold(50_000)
    gc.freeze()


def refuse_under_quick(*arguments, **details):
    pytest.fail("A quick test may not start a program or use a server. Mark this test `slow`.")


@pytest.fixture(scope="session", autouse=True)
def quick_guard(pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.option.quick:
            # The tests that read the public data then skip.
            patch.delenv("CREDITLINE_TEST_DATA", raising=False)
            # The tests must then start PostgreSQL themselves, which is refused.
            patch.delenv("CREDITLINE_TEST_POSTGRES_URL", raising=False)
            patch.setattr(Postgres, "__enter__", refuse_under_quick)
            patch.setattr(subprocess.Popen, "__init__", refuse_under_quick)
            patch.setattr(socket.socket, "bind", refuse_under_quick)
        yield


@pytest.fixture(autouse=True)
def brief_caches(request, monkeypatch):
    """In a quick test, caches still expire and changes still wait for that, but sooner."""
    if is_quick(request.node):
        monkeypatch.setattr(cache, "_FRESH_SECONDS", 0.01)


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


@pytest.fixture(scope="session")
def empty_template(tmp_path_factory):
    """The URL of a SQLite database that the real migrations built."""
    url = f"sqlite:///{tmp_path_factory.mktemp('template')}/creditline.db"
    open_installation(Settings(url, ADMIN_KEY)).database.close()
    return url


@pytest.fixture(scope="session")
def live_template(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('template')}/creditline.db"
    installation = open_installation(Settings(url, ADMIN_KEY))
    with closing(installation.database):
        InProcess(installation).with_small_book()
    return url


@pytest.fixture(scope="session")
def idle_apps():
    """Flask apps that finished tests left, with their routes and templates compiled."""
    return []


@pytest.fixture
def new_api(new_database, empty_template, idle_apps):
    """The application in this process, on a given database or a new SQLite one."""
    with ExitStack() as stack:

        def make(url=None, **chosen):
            url = url or new_database("sqlite")
            if sqlite.is_new(url):
                sqlite.copy_as_new_installation(empty_template, url)
            opened = open_installation(Settings(url, ADMIN_KEY, **chosen))
            stack.callback(opened.database.close)
            api = InProcess(opened, idle_apps.pop() if idle_apps else None)
            stack.callback(idle_apps.append, api.app)
            return api

        yield make


@pytest.fixture
def api(new_api, database_url):
    return new_api(database_url)


@pytest.fixture
def live(api, database_url, live_template):
    """With version 1 live, trained on a small synthetic book."""
    if not api.installation.database.is_sqlite:
        return api.with_small_book()
    sqlite.copy(live_template, database_url)
    return api


@pytest.fixture
def live_on_sqlite(new_api, new_database, live_template):
    """As `live`, for tests that do not depend on the database."""
    sqlite.copy(live_template, url := new_database("sqlite"))
    return new_api(url)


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
