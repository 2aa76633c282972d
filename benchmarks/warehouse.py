"""Times DuckDB and Spark on the demo's whole decision, for 10,000,000 synthetic rows of Parquet."""

import argparse
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.common import creditline, empty_database, print_table
from service.domain.decisioning.decider import Decider
from service.domain.schema.matrix import matrix_of
from service.domain.versions.sql_export import to_sql
from service.settings import Settings
from service.workflows.installation import open_installation
from tests.support.engines import spark_session

SAMPLE = 100_000
OFFER = ("decision", "credit_line", "grade", "interest_rate")
APPLICANTS = """
SELECT 'S' || range AS external_id,
    ROUND(15000 + 120000 * RANDOM() * RANDOM(), 2) AS annual_income,
    ROUND(15 * RANDOM(), 1) AS years_in_residence,
    ROUND(15 * RANDOM(), 1) AS years_in_job,
    ROUND(40000 * RANDOM() * RANDOM(), 2) AS current_debt,
    CAST(21 + 50 * RANDOM() AS INTEGER) AS age,
    CASE WHEN RANDOM() < 0.8 THEN ROUND(20000 * RANDOM(), -2) END AS loan_amount,
    CASE WHEN RANDOM() < 0.8 THEN 12 * CAST(1 + 6 * RANDOM() AS INTEGER) END AS term_months
FROM range({rows})"""


def demo_version() -> Decider:
    with empty_database("SQLite") as url:
        creditline(url, "demo")
        with closing((installation := open_installation(Settings(url, None))).database):
            return installation.cache.decider(None)


def in_duckdb(query: str, source: Path, target: Path) -> float:
    target.mkdir()
    duckdb.read_parquet(f"{source}/*.parquet").create_view("applicants")
    started = time.perf_counter()
    duckdb.sql(query).write_parquet(f"{target}/all.parquet")
    return time.perf_counter() - started


def in_spark(query: str, source: Path, target: Path) -> float:
    """Leaves out the JVM's start."""
    with spark_session("local[*]") as spark:
        spark.read.parquet(str(source)).createTempView("applicants")
        started = time.perf_counter()
        spark.sql(query).write.parquet(str(target))
        return time.perf_counter() - started


def differences(decider: Decider, source: Path, target: Path) -> tuple[int, int]:
    """Returns the size of a sample, and how many of its offers are not the service's."""
    sample = duckdb.sql(
        f"SELECT * FROM (FROM '{source}/*.parquet' USING SAMPLE {SAMPLE} ROWS) "
        f"JOIN '{target}/*.parquet' USING (external_id)"
    )
    rows = [dict(zip(sample.columns, row, strict=True)) for row in sample.fetchall()]
    pairs = zip(rows, decider.decide(matrix_of(decider.schema, rows)), strict=True)
    return len(rows), sum(any(row[x] != getattr(own, x) for x in OFFER) for row, own in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows, decider, table = parser.parse_args().rows, demo_version(), []
    with TemporaryDirectory() as folder:
        (source := Path(folder, "applicants")).mkdir()
        duckdb.sql("SELECT SETSEED(0)").fetchall()
        duckdb.sql(APPLICANTS.format(rows=rows)).write_parquet(f"{source}/all.parquet")
        for name, score in (("DuckDB", in_duckdb), ("Spark", in_spark)):
            query, target = to_sql(decider, name.lower(), with_policy=True), Path(folder, name)
            seconds = score(query, source, target)
            figures = (rows, round(rows / seconds), *differences(decider, source, target))
            table.append([name, f"{seconds:.1f}", *(f"{x:,}" for x in figures)])
    print_table(["Engine", "Seconds", "Rows", "Rows a second", "Checked", "Different"], table)


if __name__ == "__main__":
    main()
