"""Times import and retraining on a synthetic book of 1,000,000 rows, compared with pandas."""

import argparse
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.common import creditline, empty_database, outcomes_of, print_table, synthetic_book
from tests.support.load import Load
from tests.support.server import CREDITLINE, Server, environment

FIELDS = 20
# By task: seconds, and peak megabytes.
Figures = dict[str, tuple[float, float]]
PEER = (sys.executable, "-m", "benchmarks.pandas_peer")
# A child's peak memory starts from its parent's size, so a small process launches the command.
PEAK = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@contextmanager
def with_schema(kind: str, schema: object) -> Iterator[str]:
    with empty_database(kind) as url:
        creditline(url, "schema", "set", "-", given=schema)
        yield url


def timed(url: str, *command: str | os.PathLike[str]) -> tuple[float, float]:
    """Runs the command, and returns its seconds and its peak megabytes."""
    started = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", PEAK, *command], env=environment(url))
    return time.perf_counter() - started, int(peak) / 1024


def applicants_of(book: Path) -> Path:
    frame = pd.read_csv(book, dtype=str).drop(columns=["approved", "credit_line"])
    frame.to_csv(path := book.with_name("asked.csv"), index=False)
    return path


def one_round(kind: str, whole: Path, schema: object) -> Figures:
    asked = applicants_of(whole)
    predict = (CREDITLINE, "predict", asked, "--output", whole.with_name("decided.csv"))
    with with_schema(kind, schema) as url:
        return {
            "Import": timed(url, CREDITLINE, "import", whole),
            "`read_csv` + `to_sql`": timed(url, *PEER, url, "load", whole),
            "Retrain": timed(url, CREDITLINE, "train", "--promote"),
            "`read_sql` + two linear models": timed(url, *PEER, url, "linear"),
            "`read_sql` + two boosted models": timed(url, *PEER, url, "boosted"),
            "Import an outcome for each record": timed(
                url, CREDITLINE, "outcomes", "import", outcomes_of(whole)
            ),
            "Retrain, with the risk model": timed(url, CREDITLINE, "train"),
            "`creditline predict --no-record`": timed(url, *predict, "--no-record"),
            "`creditline predict`": timed(url, *predict),
        }


def by_size(folder: Path, rows: int) -> list[object]:
    schema = synthetic_book(book := folder / "sized.csv", rows, FIELDS)
    with with_schema("SQLite", schema) as url:
        found = timed(url, CREDITLINE, "import", book), timed(url, CREDITLINE, "train")
    return [
        f"{rows:,}",
        *(x for seconds, peak in found for x in (f"{seconds:.1f}", f"{peak:,.0f}")),
    ]


def scoring_during_an_import(kind: str, whole: Path, schema: object) -> list[object]:
    with empty_database(kind) as url, Server(url, whole.parent) as server:
        server.with_small_book().put("/v1/schema", schema)
        with Load().on(server) as load:
            creditline(url, "import", whole)
    waits = sorted(reply.elapsed.total_seconds() * 1000 for reply in load.answered.values())
    figures = (waits[len(waits) // 2], waits[len(waits) * 99 // 100], waits[-1])
    return [kind, f"{len(waits):,}", len(load.failed), *(f"{wait:.0f}" for wait in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments, kinds = parser.parse_args(), ("SQLite", "PostgreSQL")
    with TemporaryDirectory() as folder:
        schema = synthetic_book(whole := Path(folder, "whole.csv"), arguments.rows, FIELDS)
        cells = defaultdict(list)
        for kind in kinds:
            rounds = [one_round(kind, whole, schema) for _ in range(arguments.rounds)]
            for task in rounds[0]:
                seconds, peaks = zip(*(found[task] for found in rounds), strict=True)
                cells[task] += [f"{median(seconds):.1f}", f"{max(peaks):,.0f}"]
        headers = ["", *(f"{kind}, {unit}" for kind in kinds for unit in ("s", "MB"))]
        print_table(headers, [[task, *row] for task, row in cells.items()])
        print_table(
            ["During an import", "Answered", "Failed", "Median, ms", "p99, ms", "Longest, ms"],
            [scoring_during_an_import(kind, whole, schema) for kind in kinds],
        )
        print_table(
            ["Rows", "Import, s", "Import, MB", "Retrain, s", "Retrain, MB"],
            [by_size(Path(folder), x) for x in (arguments.rows // 10, arguments.rows * 5)],
        )


if __name__ == "__main__":
    main()
