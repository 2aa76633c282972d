"""Tries each documented limit at its value and just over it, on a server with capped memory."""

import argparse
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import empty_database, print_table
from service.domain import limits
from tests.support.at_limits import CASES, cap
from tests.support.server import Server

CAP_MEGABYTES = 3_072


@contextmanager
def memory_samples(server: Server) -> Iterator[list[float]]:
    """Samples the memory of each of the server's processes, ten times a second."""
    sizes, stop = [0.0], threading.Event()

    def watch() -> None:
        while not stop.wait(0.1):
            sizes.extend(server.megabytes().values())

    sampler = threading.Thread(target=watch)
    sampler.start()
    try:
        yield sizes
    finally:
        stop.set()
        sampler.join()


def measure(kind: str, name: str) -> list[str]:
    """Times the whole task at the limit. Over the limit, reads the refusal's time from the log."""
    use, limit = CASES[name].use, getattr(limits, name)
    found = []
    for size in (limit, limit + 1):
        with (
            empty_database(kind) as url,
            TemporaryDirectory() as folder,
            Server(url, Path(folder), "--workers=1", preexec_fn=cap(CAP_MEGABYTES)) as server,
        ):
            server.with_small_book()
            with memory_samples(server) as sizes:
                started = time.perf_counter()
                reply = use(server, size)
                seconds = time.perf_counter() - started
            if not (reply.is_success if size == limit else reply.is_client_error):
                raise SystemExit(f"{name} at {size:,}: {reply.status_code} {reply.text[:300]}")
            if size == limit:
                found += [f"{seconds:.1f}", f"{max(sizes):,.0f}"]
            else:
                asked = reply.headers["X-Request-ID"]
                [ms] = [line["ms"] for line in server.log if line.get("request_id") == asked]
                found += [f"{ms / 1000:.2f}"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("limits", nargs="*", help="By default, the largest.")
    parser.add_argument("--database", choices=["SQLite", "PostgreSQL"], default="SQLite")
    asked = parser.parse_args()
    names = asked.limits or [
        name for name, case in CASES.items() if case.is_slow or name == "RULES"
    ]
    headers = ["Limit", "At the limit, s", "Largest process, MB", "Refusal over the limit, s"]
    print_table(headers, [[name, *measure(asked.database, name)] for name in names])


if __name__ == "__main__":
    main()
