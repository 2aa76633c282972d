"""Times decisions with ids, the import of a loan tape, and the migration from the last release."""

import argparse
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import pandas as pd

from benchmarks.bulk import timed, with_schema
from benchmarks.common import creditline, empty_database, print_table, synthetic_book
from benchmarks.contestants import BATCH, ours
from benchmarks.servers import HEADERS, UNIQUE, Request
from benchmarks.serving import CONNECTIONS
from tests.support import release
from tests.support.server import CREDITLINE

KINDS = ("SQLite", "PostgreSQL")
IDS = {
    "no ids": lambda row: {},
    "new ids": lambda row: {"external_id": f"{UNIQUE}-{row}"},
    "new ids and people": lambda row: dict.fromkeys(
        ("external_id", "subject_id"), f"{UNIQUE}-{row}"
    ),
}


def with_ids(request: Request, ids: str) -> Request:
    body = request.body
    if "applicants" not in body:
        return request._replace(body=body | IDS[ids](0))
    rows = [x | IDS[ids](row) for row, x in enumerate(body["applicants"])]
    return request._replace(body={"applicants": rows})


def compare_rates(
    kind: str, book: Path, schema: dict, released: Path, rounds: int
) -> list[list[object]]:
    """Measures recorded decisions a second, alternating between this release and the last."""
    rows = []
    for size, ids in ((size, ids) for size in (1, BATCH) for ids in IDS):
        with ExitStack() as stack:
            sides = [
                ours(stack.enter_context(empty_database(kind)), book, schema, program)
                for program in (CREDITLINE, released)
            ]
            servers = [stack.enter_context(side.start(2)) for side in sides]
            request = with_ids(sides[0].requests[size, True], ids)
            rates = [
                [server.drive(request, 2, CONNECTIONS).per_second * size for server in servers]
                for _ in range(1 + rounds)
            ][1:]
        medians = (f"{median(side):,.0f}" for side in zip(*rates, strict=True))
        ratio = median(today / before for today, before in rates)
        rows.append([f"{kind}, {size:,} at a time, {ids}", *medians, f"{ratio:.2f}"])
    return rows


def tape(kind: str, folder: Path, loans: int) -> list[object]:
    """Imports a tape of twelve months, sorted by month, and then a tape of the thirteenth."""
    schema = synthetic_book(book := folder / "loans.csv", loans, 3)
    names, rng = pd.read_csv(book)["external_id"], np.random.default_rng(0)
    months = [
        pd.DataFrame({"external_id": names, "as_of": str(day.date())}).assign(
            days_past_due=rng.choice([0, 30, 60, 90], loans, p=[0.96, 0.025, 0.01, 0.005])
        )
        for day in pd.date_range("2025-01-31", periods=13, freq="ME")
    ]
    pd.concat(months[:12]).to_csv(year := folder / "year.csv", index=False)
    months[12].to_csv(month := folder / "month.csv", index=False)
    with with_schema(kind, schema) as url:
        creditline(url, "import", book)
        found = [timed(url, CREDITLINE, "outcomes", "import", file) for file in (year, month)]
    return [f"{kind}, {loans:,} loans", *(x for s, mb in found for x in (f"{s:.1f}", f"{mb:,.0f}"))]


def migration(kind: str, book: Path, schema: dict, released: Path) -> list[object]:
    """Times the migration of a million decisions, one in twenty sent again, and their outcomes."""
    with empty_database(kind) as url:
        side = ours(url, book, schema, released)
        request = side.requests[BATCH, True]
        with (
            side.start(2) as server,
            httpx.Client(headers=HEADERS, timeout=60, trust_env=False) as client,
        ):
            for batch in range(1000):
                rows = [
                    x | {"external_id": f"A{n}", "subject_id": f"P{n}"}
                    for n, x in enumerate(request.body["applicants"], batch * 950)
                ]
                client.post(server.url + request.path, json={"applicants": rows}).raise_for_status()
        outcomes = pd.DataFrame({"external_id": [f"A{n}" for n in range(0, 950_000, 2)]})
        outcomes.assign(defaulted=outcomes.index % 10 == 0).to_csv(
            file := book.with_name("outcomes.csv"), index=False
        )
        creditline(url, "outcomes", "import", file, program=released)
        seconds, megabytes = timed(url, CREDITLINE, "models", "list")
    return [kind, f"{seconds:.1f}", f"{megabytes:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["race", "tape", "migration"])
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        schema = synthetic_book(book := folder / "book.csv", 20_000, 10)
        released = release.unpack(folder)
        for kind in KINDS if "race" in options.parts else ():
            rows = compare_rates(kind, book, schema, released, options.rounds)
            print_table(["Requests", "Recorded decisions a second", release.LATEST, "Ratio"], rows)
        if "tape" in options.parts:
            print_table(
                ["Loan tape", "Twelve months, s", "MB", "The next month, s", "MB"],
                [
                    tape(kind, folder, loans)
                    for kind in KINDS
                    for loans in (25_000, 100_000, 400_000)
                ],
            )
        if "migration" in options.parts:
            print_table(
                ["Migration", "s", "MB"], [migration(x, book, schema, released) for x in KINDS]
            )


if __name__ == "__main__":
    main()
