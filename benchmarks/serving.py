"""Compares throughput, latency, memory and start-up time with FastAPI and MLServer."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.common import empty_database, print_table, public_book, synthetic_book
from benchmarks.contestants import BATCH, Contestant, ours, peers, with_risk_model
from benchmarks.servers import Request, Round, Running
from tests.support import release

CONNECTIONS = 16
OURS = "Creditline"
PEERS = ("FastAPI", "MLServer")
# By title: the contestant, and what it is sent.
Entries = dict[str, tuple[str, Request]]


def as_json(contestants: dict[str, Contestant], size: int) -> Entries:
    return {
        name + (", recorded" if recorded else ", what-if" * (name not in PEERS)): (name, request)
        for name, contestant in contestants.items()
        for (count, recorded), request in contestant.requests.items()
        if count == size and (recorded or "PostgreSQL" not in name)
    }


def as_tensors(contestants: dict[str, Contestant]) -> Entries:
    return {
        f"{name}, {layout}": (name, request)
        for name in (OURS, "MLServer")
        for layout, request in contestants[name].tensors.items()
    }


def compare(
    asked: Entries,
    rivals: Sequence[str],
    servers: dict[str, list[Running]],
    size: int,
    options: Any,
) -> list[list[object]]:
    """Each entry runs at its best worker setting, and all take turns in each round."""
    entries = {}
    for title, (name, request) in asked.items():
        tried = [
            [s.drive(request, 1, CONNECTIONS).per_second for s in servers[name]] for _ in range(5)
        ]
        rates = list(map(median, zip(*tried, strict=True)))
        entries[title] = servers[name][rates.index(max(rates))], request
    rounds: dict[str, list[Round]] = {title: [] for title in entries}
    for _ in range(options.rounds):
        for title, (server, request) in entries.items():
            rounds[title].append(server.drive(request, options.seconds, CONNECTIONS))

    def against(title: str, peer: str) -> str:
        pairs = zip(rounds[title], rounds[peer], strict=True)
        return f"{median(own.per_second / other.per_second for own, other in pairs):.2f}"

    rows: list[list[object]] = []
    for title, found in rounds.items():
        rate, middle, tail = map(median, zip(*found, strict=True))
        ratios = [against(title, peer) for peer in rivals]
        setting = entries[title][0].setting
        rows.append(
            [title, setting, f"{rate * size:,.0f}", *ratios, f"{middle:.1f}", f"{tail:.1f}"]
        )
    return rows


def footprint(name: str, contestant: Contestant, workers: int) -> list[object]:
    found = []
    for _ in range(3):
        with contestant.start(workers) as server:
            server.drive(
                contestant.requests.get((1, True), contestant.requests[1, False]), 3, CONNECTIONS
            )
            found.append((*server.megabytes(), server.start_seconds))
    shared_once, resident, seconds = map(median, zip(*found, strict=True))
    return [name, workers, f"{shared_once:.0f}", f"{resident:.0f}", f"{seconds:.2f}"]


def run(name: str, options: Any) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        if name == "amex":
            book, schema = public_book(name)
        else:
            schema = synthetic_book(book := folder / "book.csv", 20_000, 10)
        contestants = {
            title: ours(stack.enter_context(empty_database(kind)), book, schema)
            for title, kind in ((OURS, "SQLite"), (f"{OURS} on PostgreSQL", "PostgreSQL"))
        } | peers(folder, book, schema, options.mlserver)
        if options.release:
            url = stack.enter_context(empty_database("SQLite"))
            contestants[f"Release {release.LATEST}"] = ours(
                url, book, schema, release.unpack(folder)
            )
        if name != "amex":
            url = stack.enter_context(empty_database("SQLite"))
            contestants[f"{OURS} with a risk model"] = with_risk_model(url, book, schema)
            measured = ((OURS, 2), ("FastAPI", 2), ("MLServer", 0))
            print_table(
                ["", "Workers", "PSS, MB", "RSS, MB", "Start, s"],
                [footprint(title, contestants[title], workers) for title, workers in measured],
            )
        servers = {
            title: [stack.enter_context(entry.start(workers)) for workers in entry.worker_settings]
            for title, entry in contestants.items()
        }
        tensors = as_tensors(contestants)
        for work, size, asked, rivals in (
            ("one applicant", 1, as_json(contestants, 1), PEERS),
            (f"batches of {BATCH:,}", BATCH, as_json(contestants, BATCH), PEERS),
            (f"tensors of {BATCH:,}", BATCH, tensors, list(tensors)[1:]),
        ):
            ratios = [f"× {rival}" for rival in rivals]
            headers = [f"{name}, {work}", "Workers", "Applicants/s", *ratios]
            headers += ["Median, ms", "p99, ms"]
            print_table(headers, compare(asked, rivals, servers, size, options))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("books", nargs="*", default=["10 fields", "amex"])
    # Connections fall on the workers anew in each round, so many short rounds vary the least.
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("--mlserver", type=Path, default=Path(sys.prefix, "mlserver/bin/mlserver"))
    parser.add_argument("--release", action="store_true", help="Also time the last release.")
    options = parser.parse_args()
    for name in options.books:
        run(name, options)


if __name__ == "__main__":
    main()
