"""Measures how soon requests are refused in an outage, and decisions' speed during heavy work."""

import fcntl
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.common import creditline, empty_database, print_table, synthetic_book
from benchmarks.servers import Request, Running
from tests.support.api import eventually
from tests.support.load import DECISIONS, OTHERS, all_at_once
from tests.support.postgres import Postgres
from tests.support.proxies import StallingProxy
from tests.support.server import Server

AT_ONCE = 14
HEAVY = {
    "comparisons": "/v1/models/1/compare/2",
    "exports": "/v1/applicants?format=csv",
    "monitoring requests": "/v1/monitoring",
}


@contextmanager
def serving(url: str) -> Iterator[Server]:
    with TemporaryDirectory() as folder, Server(url, Path(folder), log_level="error") as server:
        yield server


def refusals(url: str, outage: Callable[[], AbstractContextManager[object]]) -> list[str]:
    with serving(url) as server:
        server.with_small_book()
        with outage():
            replies = all_at_once(server, (DECISIONS + OTHERS) * 8, apart_seconds=0.05)
        ended = time.perf_counter()
        eventually(lambda: all(x.is_success for x in all_at_once(server, DECISIONS)))
        recovery = time.perf_counter() - ended
    longest = [
        max(x.elapsed.total_seconds() for x in replies if ("/predictions" in x.url.path) == decides)
        for decides in (True, False)
    ]
    return [f"{seconds:.1f}" for seconds in (*longest, recovery)]


def outages() -> Iterator[list[str]]:
    with Postgres() as postgres:
        yield ["PostgreSQL is frozen", *refusals(postgres.url, postgres.frozen)]
    with empty_database("PostgreSQL") as url, StallingProxy(url) as proxy:

        @contextmanager
        def stalled() -> Iterator[None]:
            proxy.stall(new_connections_too=True)
            yield
            proxy.allow_new_connections()

        yield ["A proxy stops forwarding", *refusals(proxy.url, stalled)]
    with empty_database("SQLite") as url:

        @contextmanager
        def locked() -> Iterator[None]:
            with Path(url.removeprefix("sqlite:///") + ".write.lock").open() as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                yield

        yield ["SQLite's lock file is held", *refusals(url, locked)]


def under_heavy_work() -> Iterator[list[str]]:
    with TemporaryDirectory() as folder, empty_database("SQLite") as url:
        schema = synthetic_book(book := Path(folder, "book.csv"), 100_000, 10)
        creditline(url, "schema", "set", "-", given=schema)
        creditline(url, "import", book)
        with serving(url) as server, ThreadPoolExecutor() as pool:
            server.retrain(promote=True)
            server.retrain()
            server.http.timeout = 600
            driven = Running("", server.url, server.process.pid, 0)
            request = Request("/v1/predictions", dict.fromkeys(schema["fields"], 1))
            for name, path in HEAVY.items():
                pairs = []
                for _ in range(3):
                    alone = driven.drive(request, 3, 16)
                    heavy = pool.submit(all_at_once, server, [("GET", path, None)] * AT_ONCE)
                    time.sleep(1)
                    pairs.append((alone, driven.drive(request, 3, 16)))
                    if heavy.done():
                        raise SystemExit(f"The {name} ended before the measurement did.")
                    heavy.result()
                share = median(beside.per_second / alone.per_second for alone, beside in pairs)
                slowest = [median(pair[side].p99_ms for pair in pairs) for side in (0, 1)]
                yield [f"{AT_ONCE} {name}", f"{share:.2f}", *(f"{ms:.0f}" for ms in slowest)]


def main() -> None:
    headers = ["Outage", "Longest decision, s", "Longest other request, s", "Recovery, s"]
    print_table(headers, list(outages()))
    headers = ["Heavy requests at once", "Decision rate, relative to no heavy work"]
    headers += ["p99 without heavy work, ms", "p99 with heavy work, ms"]
    print_table(
        headers,
        list(under_heavy_work()),
    )


if __name__ == "__main__":
    main()
