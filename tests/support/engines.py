"""The engines that run the SQL export, each with a table `applicants`."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from tempfile import TemporaryDirectory

import duckdb
import pandas as pd
import psycopg
import pytest

DOUBLE = "DOUBLE PRECISION"


class Engine:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, columns, rows):
        """`columns` gives each column's type, as PostgreSQL spells it."""
        self._load(columns, [[row.get(name) for name in columns] for row in rows])

    def _load(self, columns, cells):
        run, types = self.connection.execute, ", ".join(f'"{n}" {x}' for n, x in columns.items())
        run("DROP TABLE IF EXISTS applicants")
        run(f"CREATE TABLE applicants ({types})")
        if self.dialect == "duckdb":
            self.connection.register("cells", pd.DataFrame(as_text(cells), dtype=object))
            run("INSERT INTO applicants SELECT * FROM cells")
        else:
            marks = ", ".join(["?" if self.dialect == "sqlite" else "%s"] * len(columns))
            self.connection.cursor().executemany(f"INSERT INTO applicants VALUES ({marks})", cells)

    def __call__(self, query):
        """Returns the query's rows by `external_id`."""
        (_, *names), rows = self._run(query)
        return {key: dict(zip(names, found, strict=True)) for key, *found in rows}

    def _run(self, query):
        cursor = self.connection.execute(query)
        return [column[0] for column in cursor.description], cursor.fetchall()


def as_text(cells):
    return [[None if x is None else str(x) for x in row] for row in cells]


class Spark(Engine):
    def _load(self, columns, cells):
        spelled = {DOUBLE: "DOUBLE", "TEXT": "STRING"}
        texts = self.connection.createDataFrame(
            as_text(cells), ", ".join(f"`{x}` STRING" for x in columns)
        )
        casts = [f"CAST(`{n}` AS {spelled.get(x, x)}) AS `{n}`" for n, x in columns.items()]
        # Without the checkpoint, Spark's planner would work the rows out by itself.
        texts.selectExpr(*casts).localCheckpoint().createOrReplaceTempView("applicants")

    def _run(self, query):
        frame = self.connection.sql(query)
        return frame.columns, frame.collect()


@contextmanager
def spark_session(master="local[1]", **settings):
    module = pytest.importorskip("pyspark.sql", reason="needs the extra `spark`")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        settings |= {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.ansi.enabled": "true",
            "spark.sql.warehouse.dir": folder,
        }
        with module.SparkSession.builder.master(master).config(map=settings).getOrCreate() as spark:
            yield spark


@contextmanager
def opened(dialect, postgres_url=None):
    if dialect == "spark":
        # The JVM's slower compiler would cost more than it saves on so few rows.
        with spark_session(**{"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1"}) as spark:
            yield Spark(dialect, spark)
        return
    connect = {
        "sqlite": lambda: sqlite3.connect(":memory:"),
        "duckdb": lambda: duckdb.connect(config={"threads": 1}),
        "postgres": lambda: psycopg.connect(postgres_url, autocommit=True, options="-c jit=off"),
    }
    with closing(connect[dialect]()) as connection:
        yield Engine(dialect, connection)
