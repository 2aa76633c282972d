"""Times importing, retraining and scoring a synthetic book, compared with pandas."""

import argparse
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.common import creditline, empty_database, outcomes_of, print_table, synthetic_book
from tests.support.load import Load
from tests.support.server import CREDITLINE, Server, environment

FIELDS = 20
TARGETS = ["approved", "credit_line"]
ARROW_MODULES = "pyarrow.compute, pyarrow.csv, pyarrow.parquet"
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


def as_text(book: Path) -> pa.Table:
    names = pyarrow.csv.open_csv(book).schema.names
    options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, "string"))
    return pyarrow.csv.read_csv(book, convert_options=options)


def saved(table: pa.Table, path: Path) -> Path:
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return path


def one_round(kind: str, whole: Path, schema: object) -> Figures:
    asked = saved(as_text(whole).drop_columns(TARGETS), whole.with_name("asked.csv"))
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(asked), typed := asked.with_suffix(".parquet"))
    models, output = whole.with_name("models"), whole.with_name("decided.csv")
    predict = (CREDITLINE, "predict", asked, "--output", output)
    as_parquet = (CREDITLINE, "predict", typed, "--output", output.with_suffix(".parquet"))
    with with_schema(kind, schema) as url:
        return {
            "Import": timed(url, CREDITLINE, "import", whole),
            "`read_csv` + `to_sql`": timed(url, *PEER, url, "load", whole),
            "Retrain": timed(url, CREDITLINE, "train", "--promote"),
            "`read_sql` + two boosted models": timed(url, *PEER, url, "boosted", models),
            "`read_sql` + two linear models": timed(url, *PEER, url, "linear", models),
            "`predict --no-record`": timed(url, *predict, "--no-record"),
            "`read_csv` + two linear models + `to_csv`": timed(
                url, *PEER, url, "score", models, asked, output
            ),
            "`predict --no-record`, Parquet to Parquet": timed(url, *as_parquet, "--no-record"),
            "`predict`": timed(url, *predict),
            "Import an outcome for each record": timed(
                url, CREDITLINE, "outcomes", "import", outcomes_of(whole)
            ),
            "Retrain, with the risk model": timed(url, CREDITLINE, "train"),
        }


def by_size(folder: Path, rows: int) -> Figures:
    schema = synthetic_book(book := folder / "sized.csv", rows, FIELDS)
    unnamed, found = (whole := as_text(book)).drop_columns("external_id"), {}
    ids = np.random.default_rng(2).bytes(16 * rows).hex(" ", 16).split()
    shuffled = unnamed.add_column(0, "external_id", [ids])
    for title, table in (("no ids", unnamed), ("random ids", shuffled), ("rising ids", whole)):
        with with_schema("SQLite", schema) as url:
            found[f"Import, {title}"] = timed(url, CREDITLINE, "import", saved(table, book))
            if table is whole:
                found["Retrain"] = timed(url, CREDITLINE, "train", "--promote")
                found["`predict --no-record`"] = timed(
                    url, CREDITLINE, "predict", book, "--no-record", "-o", folder / "decided.csv"
                )
    return found


def cost_of_pyarrow() -> list[object]:
    """What loading PyArrow adds to the command's start. Each figure is the median of nine."""
    start = "import service.cli.commands"
    runs = [
        [timed("", sys.executable, "-c", code) for code in (start, f"{start}, {ARROW_MODULES}")]
        for _ in range(9)
    ]
    seconds, peak = np.median([np.subtract(loaded, bare) for bare, loaded in runs], axis=0)
    size = sum(file.size or 0 for file in metadata.files("pyarrow") or ())
    return [f"PyArrow {pa.__version__}", f"{size / 2**20:.0f}", f"{seconds:.2f}", f"{peak:.0f}"]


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
        sizes = arguments.rows // 2, arguments.rows * 5
        # A short task is the noisier half of each ratio, so it runs three times.
        runs = [by_size(Path(folder), sizes[0]) for _ in range(3)]
        small = {task: np.median([run[task] for run in runs], axis=0) for task in runs[0]}
        large = by_size(Path(folder), sizes[1])
        print_table(
            ["", *(f"{rows:,} rows, {x}" for rows in sizes for x in ("s", "MB")), "× the time"],
            [
                [
                    task,
                    f"{few:.1f}",
                    f"{low:,.0f}",
                    f"{many:.1f}",
                    f"{high:,.0f}",
                    f"{many / few:.1f}",
                ]
                for (task, (few, low)), (many, high) in zip(
                    small.items(), large.values(), strict=True
                )
            ],
        )
    print_table(["", "Installed, MB", "Loading, s", "Memory, MB"], [cost_of_pyarrow()])


if __name__ == "__main__":
    main()
