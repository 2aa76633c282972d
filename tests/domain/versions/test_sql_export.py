import pytest
import sqlalchemy as sa

from service.domain.deciding.decider import Decider
from service.domain.versions.formats import read_version
from service.domain.versions.sql_export import to_sql
from service.store.database import Database
from tests.support import books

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


@pytest.mark.parametrize("name", [*books.NAMES, "hmeq", "awkward"])
def test_the_sql_agrees_with_the_service_on_both_databases(name, new_database):
    schema, records = (
        awkward_book() if name == "awkward" else (books.schema_of(name), books.with_outcomes(name))
    )
    version = books.trained(schema, records)
    records = [*records[:3000], {"external_id": "all missing"}]
    answers = books.decide(version, records)
    columns = {"external_id": sa.Text} | {
        name: TYPES[spec["type"]] for name, spec in schema["fields"].items()
    }
    table = sa.Table(
        "applicants", sa.MetaData(), *(sa.Column(*column) for column in columns.items())
    )
    for kind in ("sqlite", "postgresql"):
        database = Database(new_database(kind))
        with database.write() as connection:
            table.create(connection)
            connection.execute(
                table.insert(), [{name: row.get(name) for name in columns} for row in records]
            )
            cursor = connection.connection.driver_connection.execute(
                to_sql(Decider(read_version(version)))
            )
            names, found = (
                [column[0] for column in cursor.description],
                {row[0]: row[1:] for row in cursor},
            )
        database.close()
        assert names[:3] == ["external_id", "approval_score", "line_estimate"]
        assert names[3:] == ["default_probability"] * (name in (*books.WITH_OUTCOMES, "awkward"))
        for index, signal in enumerate(names[1:]):
            computed = [found[row["external_id"]][index] for row in records]
            assert computed == pytest.approx([answer[signal] for answer in answers], abs=1e-9)
