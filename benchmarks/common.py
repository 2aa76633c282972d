"""What the benchmarks share: books, databases, the command, and printing."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from tests.support.postgres import Postgres, fresh_database
from tests.support.server import CREDITLINE, environment


def public_book(name: str) -> tuple[Path, dict[str, Any]]:
    folder = Path(os.environ["CREDITLINE_TEST_DATA"], "books")
    return folder / f"{name}.csv", json.loads((folder / f"{name}.schema.json").read_text())


def synthetic_book(path: Path, rows: int, fields: int) -> dict[str, Any]:
    """Writes a CSV of numeric fields, in which both targets are nonlinear. Returns its schema."""
    rng = np.random.default_rng(0)
    z, weights = rng.normal(size=(rows, fields)), rng.normal(size=fields) / np.sqrt(fields)
    merit = 2 * np.tanh(z) @ weights + 0.7 * (z[:, 0] > 0.5)
    values = np.exp(z / 2) * 10.0 ** (np.arange(fields) % 5)
    frame = pd.DataFrame(values.round(2), columns=[f"x{n}" for n in range(fields)])
    schema = {"fields": {name: {"type": "number", "min": 0} for name in frame}}
    frame.insert(0, "external_id", [f"S{n:07}" for n in range(rows)])
    frame["approved"] = merit + rng.logistic(0.5, 0.4, rows) > 0
    line = (6000 + 1200 * merit + rng.normal(0, 500, rows)).round(-1).clip(500)
    frame["credit_line"] = np.where(frame["approved"], line, np.nan)
    frame.to_csv(path, index=False)
    return schema


def outcomes_of(book: Path) -> Path:
    """Writes a synthetic outcome for each row of a book. The first field lowers the risk."""
    frame, path = pd.read_csv(book, usecols=["external_id", "x0"]), book.with_name("outcomes.csv")
    noise = np.random.default_rng(1).logistic(size=len(frame))
    frame["defaulted"], frame["as_of"] = noise - frame.pop("x0") > 1, "2025-06-30"
    frame.to_csv(path, index=False)
    return path


@contextmanager
def empty_database(kind: str) -> Iterator[str]:
    if kind == "SQLite":
        with TemporaryDirectory() as folder:
            yield f"sqlite:///{folder}/creditline.db"
    else:
        with Postgres() as server, fresh_database(server.url) as url:
            yield url


def creditline(
    url: str, *arguments: object, given: object = None, program: Path = CREDITLINE
) -> None:
    command, text = [program, *map(str, arguments)], json.dumps(given).encode()
    subprocess.run(command, env=environment(url), input=text, check=True, capture_output=True)


def print_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (headers, ["---"] * len(headers), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
