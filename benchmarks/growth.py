"""Compares the speed of decisions and lists on a new database and on a million predictions."""

import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

from benchmarks.common import creditline, empty_database, print_table, synthetic_book
from benchmarks.contestants import BATCH, ours
from benchmarks.servers import HEADERS

MANY = 1_000_000
LISTS = (
    "predictions?",
    "predictions?decision=decline",
    "predictions?version=1",
    "predictions?version=2",
    "predictions?external_id=0-7",
    "predictions?awaiting_review=true",
    "predictions?since=2020-01-01",
    "predictions?final_decision=decline",
    "applicants?",
    "models?",
)


def milliseconds(client: httpx.Client, path: str) -> float:
    started = time.perf_counter()
    client.get(f"/v1/{path}").raise_for_status()
    return (time.perf_counter() - started) * 1000


def measure(kind: str, book: Path, schema: dict[str, object]) -> dict[str, list[str]]:
    """The new database has 2,000 predictions, to fill its pages. Two versions each make half."""
    with ExitStack() as stack:
        servers, clients = [], []
        for count in (2 * BATCH, MANY):
            contestant = ours(url := stack.enter_context(empty_database(kind)), book, schema)
            creditline(url, "policy", "set", "-", given={"refer_between": [0.3, 0.7]})
            servers.append(stack.enter_context(contestant.start(2)))
            client = httpx.Client(
                base_url=servers[-1].url, headers=HEADERS, trust_env=False, timeout=60
            )
            clients.append(stack.enter_context(client))
            path, body = contestant.requests[BATCH, True]
            for batch in range(count // BATCH):
                if batch == count // BATCH // 2:
                    creditline(url, "models", "promote", 2)
                rows = [
                    row | {"external_id": f"{batch}-{n}"}
                    for n, row in enumerate(body["applicants"])
                ]
                client.post(path, json={"applicants": rows}).raise_for_status()
        found = {}
        for path in LISTS:
            times = [[milliseconds(client, path) for client in clients] for _ in range(30)]
            found[f"`{path.rstrip('?')}`, ms"] = [
                f"{median(x):.1f}" for x in zip(*times, strict=True)
            ]
        request = contestant.requests[1, True]
        rates = [[server.drive(request, 2, 16).per_second for server in servers] for _ in range(5)]
        return {
            "Recorded decisions a second": [f"{median(x):,.0f}" for x in zip(*rates, strict=True)]
        } | found


def main() -> None:
    with TemporaryDirectory() as folder:
        schema = synthetic_book(book := Path(folder, "book.csv"), 20_000, 10)
        sqlite, postgresql = (measure(kind, book, schema) for kind in ("SQLite", "PostgreSQL"))
    headers = ["", "SQLite, new", "SQLite, a million", "PostgreSQL, new", "PostgreSQL, a million"]
    print_table(headers, [[name, *sqlite[name], *postgresql[name]] for name in sqlite])


if __name__ == "__main__":
    main()
