import csv
import io
import sqlite3
from contextlib import closing, suppress
from itertools import product

import psycopg
import pytest
import sqlalchemy as sa

from service.domain.decisioning.decider import Decider
from service.domain.schema.matrix import matrix_of
from service.domain.versions.formats import read_version
from service.domain.versions.sql_export import to_sql
from service.learning.terms import Term
from service.store.database import Database
from tests.support import books
from tests.support.scorecards import ByHand

TYPES = {"number": sa.Double, "integer": sa.Integer, "boolean": sa.Boolean, "category": sa.Text}


def awkward_book():
    names = ["O'Brien", 'say "hi"', "50% \\ --", "a'; DROP TABLE applicants; --"]
    fields = {
        "order": {"type": "category", "values": names, "required": False},
        "annual_income": {"type": "number", "features": ["auto", "log", "^2"]},
        "years_in_job": {"type": "integer", "missing_codes": [3], "features": ["linear", "<= 1"]},
    }
    records = [
        row
        | {
            "order": [*names, None][(n % 3) + 2 * row["approved"]],
            "years_in_job": int(row["years_in_job"]),
        }
        for n, row in enumerate(books.repaid_book())
    ]
    return {
        "fields": fields,
        "derived": {"per": {"ratio": ["annual_income", "years_in_job"]}},
    }, records


def scores(url, query, columns, rows):
    """Returns the query's rows by `external_id`. `columns` gives each column's type."""
    table = sa.Table("applicants", sa.MetaData(), *(sa.Column(*x) for x in columns.items()))
    with closing(Database(url)) as database, database.write() as connection:
        table.drop(connection, checkfirst=True)
        table.create(connection)
        connection.execute(table.insert(), [{name: x.get(name) for name in columns} for x in rows])
        cursor = connection.connection.driver_connection.execute(query)
        _, *names = (column[0] for column in cursor.description)
        return {key: dict(zip(names, found, strict=True)) for key, *found in cursor}


@pytest.mark.parametrize("name", [*books.NAMES, "hmeq", "awkward"])
@pytest.mark.slow
def test_the_sql_agrees_with_the_service_on_both_databases(name, new_database):
    schema, records = (
        awkward_book() if name == "awkward" else (books.schema_of(name), books.with_outcomes(name))
    )
    optional = {name: spec | {"required": False} for name, spec in schema["fields"].items()}
    version = books.trained(schema | {"fields": optional}, records)
    records = [*records[:3000], {"external_id": "all missing"}]
    decisions, query = books.decide(version, records), to_sql(Decider(read_version(version)))
    columns = {"external_id": sa.Text} | {name: TYPES[x["type"]] for name, x in optional.items()}
    outputs = ["approval_score", "line_estimate"]
    outputs += ["default_probability"] * (name in (*books.WITH_OUTCOMES, "awkward"))
    for kind in ("sqlite", "postgresql"):
        found = scores(new_database(kind), query, columns, records)
        assert list(found["all missing"]) == outputs
        for predictor in outputs:
            computed = [found[row["external_id"]][predictor] for row in records]
            assert computed == pytest.approx(
                [decision[predictor] for decision in decisions], abs=1e-9
            )


BANDS = ["-1 to 0", "=1", "none", " padded", "'90s", "plain"]
FIELDS = {
    "annual_income": {"type": "number", "min": 0, "max": 1e9},
    "balance": {"type": "number", "missing_codes": ["Exempt", "-x", -999]},
    "years": {"type": "integer", "required": False, "features": ["log"], "min": 0},
    "band": {"type": "category", "values": BANDS, "missing_codes": ["Not asked"]},
    "insured": {"type": "boolean", "required": False},
}
AS_TEXT = dict.fromkeys(["external_id", *FIELDS], sa.Text)


@pytest.fixture
def exported(new_api):
    """The SQL, the rows of the CSV export, and the service's predictions."""
    api = new_api()
    api.put("/v1/schema", {"fields": FIELDS, "derived": {"per": {"ratio": ["balance", "years"]}}})
    records = [
        {
            **{name: row[name] for name in ("external_id", "approved", "credit_line", "defaulted")},
            "annual_income": row["annual_income"],
            "balance": [-row["current_debt"], "Exempt", -999, 1.125, 2.5e-07][n % 5],
            "years": None if n % 7 == 0 else int(row["years_in_job"]),
            "band": [*BANDS, None][n % 4 + 3 * row["approved"]],
            "insured": [False, None, True][n % 2 + row["approved"] * (n % 3 > 0)],
        }
        for n, row in enumerate(books.repaid_book(600))
    ]
    api.post("/v1/applicants", records, 201)
    api.retrain(promote=True)
    rows = list(csv.DictReader(io.StringIO(api.get("/v1/applicants?format=csv"))))
    decisions = api.batch([books.as_applicant(row) for row in records], "record=false")
    return api.get("/v1/models/1/export?format=sql"), rows, decisions


@pytest.mark.slow
def test_the_sql_scores_the_csv_export_loaded_as_text(exported, database_url):
    query, rows, decisions = exported
    assert {"'-1 to 0", "'none", "' padded", "'90s", ""} < {row["band"] for row in rows}
    spelled = [row | {"balance": row["balance"] or " EXEMPT"} for row in rows]
    guarded = [row | {"balance": row["balance"] or "'-x"} for row in rows]
    unasked = [row | {"band": row["band"] or "Not asked"} for row in rows]
    for table in (rows, spelled, guarded, unasked):
        found = scores(database_url, query, AS_TEXT, table)
        for decision in decisions:
            own = found[decision["external_id"]]
            assert own == pytest.approx({name: decision[name] for name in own}, abs=1e-9)


def test_a_cell_that_the_service_refuses_gets_no_score(exported, database_url):
    query, [good, *_], _ = exported
    refused = {
        "annual_income": ["", None, "Exempt", "-1", "2e9", "12abc", "0x10", "NaN", "inf", "$"],
        "balance": ["withheld", "1e16", "true"],
        "years": ["1.5", "-2"],
        "band": ["unheard of", "90s"],
        "insured": ["maybe", "2"],
    }
    malformed = ["1-2", "1.2.3", "--5", "1e", "e5"]
    bad = [good | {name: x} for name, cells in refused.items() for x in cells]
    bad = [row | {"external_id": str(n)} for n, row in enumerate(bad)]
    found = scores(database_url, query, AS_TEXT, [good, *bad])
    assert None not in found.pop(good["external_id"]).values()
    assert [set(x.values()) for x in found.values()] == [{None}] * len(bad)
    for row in (good | {"balance": x} for x in malformed):
        with suppress(psycopg.errors.InvalidTextRepresentation):
            [own] = scores(database_url, query, AS_TEXT, [row]).values()
            assert set(own.values()) == {None}


def test_a_word_in_a_numeric_column_of_sqlite_is_not_zero(exported):
    query, rows, decisions = exported
    rows = [row | {"balance": row["balance"] or "Exempt"} for row in rows]
    rows.append(rows[0] | {"external_id": "bad", "balance": "withheld"})
    with closing(sqlite3.connect(":memory:")) as connection:
        types = "external_id, annual_income REAL, balance REAL, years INTEGER, band, insured"
        connection.execute(f"CREATE TABLE applicants ({types})")
        connection.executemany(f"INSERT INTO applicants VALUES (:{', :'.join(AS_TEXT)})", rows)
        found = {row[0]: row[1] for row in connection.execute(query)}
    expected = {x["external_id"]: x["approval_score"] for x in decisions} | {"bad": None}
    assert found == pytest.approx(expected, abs=1e-9)


def test_a_lookup_in_the_view_uses_the_key_and_reads_each_cell_once(exported, database_url):
    query, rows, _ = exported
    scores(database_url, query, AS_TEXT, rows)
    with closing(Database(database_url)) as database, database.write() as connection:
        run = connection.connection.driver_connection.execute
        run("CREATE UNIQUE INDEX by_key ON applicants (external_id)")
        run(f"CREATE VIEW scores AS {query}")
        on_sqlite = database_url.startswith("sqlite")
        plan, steps = (
            str(run(f"EXPLAIN {how} SELECT * FROM scores WHERE external_id = '7'").fetchall())
            for how in (("QUERY PLAN", "") if on_sqlite else ("", "VERBOSE"))
        )
    # PostgreSQL spells a cell out again in the steps above the scan, which only refer to it.
    reads = steps.split("Scan using")[-1].count("ltrim(")
    assert ("by_key" in plan, reads) == (True, query.count("LTRIM("))


FORMULAS = [
    "x + y - 0.2",
    "-x * y / -4",
    "x / y",
    "1 / (x + y - 0.3)",
    "ABS(x - y) + LEAST(x, y, 1) + GREATEST(x, 2 * y)",
    "COALESCE(LEAST(NULL, NULL, x), x, y)",
    "ROUND(x, 2) + ROUND(x + y) + ROUND(1000 * x, -1)",
    "FLOOR(100 * x) + FLOOR(y)",
    "CEIL(100 * x) + CEIL(x + y - 0.3)",
    "POWER(x, y)",
    "PAYMENT(1000, y, 360)",
    "PRINCIPAL(x, y / 12, 100 * x)",
    *(f"CASE WHEN x + y {op} 0.3 THEN 1 ELSE 0 END" for op in ("<", "<=", ">", ">=", "=", "<>")),
    "CASE WHEN x * 3 IN (0.3, 0.87) THEN 1 WHEN x IN (0, 2) THEN 2 WHEN x < y THEN 3 END",
    "CASE WHEN insured AND x BETWEEN 0.1 AND 1 THEN 1 WHEN NOT insured OR y IS NULL THEN 2 END",
    "CASE home WHEN 'own' THEN 1 WHEN 'it''s free' THEN 2 ELSE 3 END",
    "CASE WHEN COALESCE(home, 'own') NOT IN ('own') THEN d0 END",
    "ROUND(LEAST(PAYMENT(x, 0.01, 12) / (y + 1), 5), 2)",
    " + ".join("x" * 99),
]


@pytest.mark.parametrize("step", ["<", "<=", ">", ">="])
def test_the_sql_works_out_a_derived_formula_as_the_service_does(step, database_url):
    fields = {name: {"type": "number"} for name in "xy"} | {"insured": {"type": "boolean"}}
    fields["home"] = {"type": "category", "values": ["own", "it's free"]}
    schema = {
        "fields": {name: spec | {"required": False} for name, spec in fields.items()},
        "derived": {f"d{n}": {"formula": text} for n, text in enumerate(FORMULAS)},
    }
    weights = {Term(name, "linear", when_missing=-7): 1 for name in schema["derived"]}
    weights |= {Term(name, "step", op=step, threshold=0.1): 3 for name in schema["derived"]}
    decider = ByHand(schema, weights=weights).decider
    pairs = product([0.1, 0.29, 0.07, 1.005, 2, 0, -2.675, None], [0.2, 0, -2, 12, 1e-17, None])
    rows = [
        {"external_id": str(n), "x": x, "y": y, "insured": [True, False, None][n // 6 % 3]}
        | {"home": [*fields["home"]["values"], None][n % 3]}
        for n, (x, y) in enumerate(pairs)
    ]
    columns = {"external_id": sa.Text} | {name: TYPES[x["type"]] for name, x in fields.items()}
    found = scores(database_url, to_sql(decider), columns, rows)
    for row, decision in zip(rows, decider.decide(matrix_of(decider.schema, rows)), strict=True):
        score = found[row["external_id"]]["approval_score"]
        assert score == pytest.approx(decision.approval_score, rel=1e-10), row
