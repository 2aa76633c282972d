"""What a file does to the records that are stored already."""

import csv
import io
import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from tests.support.books import codes, small_book
from tests.support.server import CREDITLINE, environment

OPTIONAL = {"type": "number", "required": False}
SCHEMA = {"fields": {"income": {"type": "number"}, "debt": OPTIONAL}}
BOOK = "external_id,income,debt,approved,credit_line,defaulted\n1,10,1,y,500,n\n2,20,2,y,900,y\n"


@pytest.fixture
def book(api):
    api.put("/v1/schema", SCHEMA)
    assert api.upload(BOOK)["warnings"] == []
    return api


def test_an_import_keeps_absent_columns_and_asks_before_an_empty_cell_clears_a_value(book):
    before, corrections = book.stored(), "external_id,debt,approved\n1,,\n2,7,\n"
    for options in ("", "skip_invalid=true"):
        refusal = book.upload(corrections, options, 409)
    assert (refusal["code"], book.stored()) == ("would_erase", before)
    assert refusal["errors"]["debt"] == {"count": 1, "examples": [{"row": 2, "external_id": "1"}]}
    assert refusal["errors"]["approved"]["count"] == 2
    assert codes(book.upload(corrections, "dry_run=true")["warnings"]) == {"values_erased"}
    assert book.upload("external_id,debt\n1,\n2,7\n", "yes=true")["updated"] == 2
    del before[0]["debt"]
    assert book.stored() == [before[0], before[1] | {"debt": 7}]
    assert book.upload("external_id,debt\n3,1\n", status=422)["code"] == "columns_do_not_match"
    assert book.upload("external_id,debt\n2,lots\n", status=422)["code"] == "invalid_rows"
    refusal = book.upload("external_id,debt\n2,8\n3,1\n", "merge=true", 422)["detail"]
    assert 'a new one needs income. (row 3 has "3")' in refusal
    assert "Is required" in book.upload("external_id,income\n2,\n", "merge=true", 422)["detail"]
    assert book.stored()[1]["debt"] == 7
    # An empty cell is no performance report, and takes none back.
    assert book.upload("external_id,defaulted\n1,\n2,\n", "merge=true")["unchanged"] == 2
    assert book.outcomes() == {"1": (False, None), "2": (True, None)}


def test_replacing_counts_what_it_erases(book):
    book.upload(content := "external_id,income\n2,30\n3,40\n", "merge=false", 409)
    [warning] = book.upload(content, "merge=false&yes=true")["warnings"]
    assert warning["code"] == "values_erased"
    assert "(3 in all): approved in 1 (first in row 2), credit_line in 1" in warning["detail"]
    assert book.stored()[1] == {"external_id": "2", "income": 30, "defaulted": True}


@pytest.mark.slow
def test_a_terminal_is_asked_before_anything_is_erased(new_api, new_database, tmp_path):
    api = new_api(url := new_database("sqlite"))
    api.put("/v1/schema", SCHEMA)
    api.upload(BOOK)
    (path := tmp_path / "part.csv").write_text("external_id,income\n2,30\n")
    for prediction, status, income in ((b"n\n", 1, 20), (b"y\n", 0, 30)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, prediction)
        run = subprocess.run(
            [CREDITLINE, "import", "--replace", path],
            env=environment(url),
            stdin=terminal,
            capture_output=True,
        )
        os.close(keyboard), os.close(terminal)
        assert (run.returncode, api.stored()[1]["income"]) == (status, income)
        assert b"approved in 1" in run.stderr.partition(b"Erase them?")[0]


def test_ids_that_lost_or_gained_zeros_are_pointed_out(book):
    assert book.upload("external_id,income\n00041,1\n")["notes"] == []
    [note] = book.upload("external_id,income\n41,1\n42,1\n002,1\n")["notes"]
    assert ("leading zeros" in note, ": 2." in note) == (True, True)


def table(rows, names):
    text = io.StringIO()
    writer = csv.DictWriter(text, names, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def test_a_book_with_no_ids_is_recognised_as_its_columns_come_and_go(api):
    rows = [row | {"defaulted": n % 5 == 0, "cars": n % 3} for n, row in enumerate(small_book(90))]
    old, new = [*rows[:60], rows[0]], rows[60:]
    fields = ["annual_income", "years_in_job", "current_debt", "cars"]
    api.put("/v1/schema", {"fields": dict.fromkeys(fields, OPTIONAL)})
    first = ["annual_income", "years_in_job", "current_debt", "approved"]
    api.upload(table(old, first))
    for names in ([*first, "defaulted"], first[1:], first[1:], first):
        assert api.upload(table(old, names))["created"] == 0
    assert api.upload(table(new, [*first, "cars"]))["created"] == 30
    result = api.upload(table(old + new, [*first, "cars"]))
    assert (result["created"], result["updated"], result["unchanged"]) == (0, 61, 30)
    assert [x["cars"] for x in api.stored()] == [x["cars"] for x in old + new]


def test_rows_that_agree_on_a_few_coarse_columns_are_not_taken_for_stored_ones(new_api):
    api = new_api()
    api.put("/v1/schema", {"fields": dict.fromkeys(["income", "cars"], OPTIONAL)})
    rows = [{"income": n, "cars": n % 3, "approved": n % 2} for n in range(40)]
    api.upload(table(rows, ["income", "cars", "approved"]))
    assert api.upload(table(rows[:9], ["cars", "approved"]))["created"] == 9


def test_every_invalid_row_can_be_had_corrected_and_imported(command, new_api):
    header = "external_id;annual_income;years_in_residence;years_in_job;current_debt\n"
    rows = [f"A{n};{'=lots' if n < 7 else 5};1;1,5;{-n if n == 6 else n}\n" for n in range(9)]
    Path("book.csv").write_text(content := "".join([header, *rows, rows[8]]))
    assert "give --rejects" in command.fails("import book.csv")
    assert "overwrite the input" in command.fails("import book.csv --rejects book.csv")
    command.fails("import book.csv --rejects bad.csv")
    text = Path("bad.csv").read_bytes().decode()
    assert new_api().upload(content, "rejects=true") == text
    bad = list(csv.DictReader(io.StringIO(text)))
    assert [int(row["_row"]) for row in bad] == [2, 3, 4, 5, 6, 7, 8, 11]
    assert bad[6]["_cause"] == "annual_income: Must be a number. current_debt: Must be at least 0."
    assert bad[0]["annual_income"] == "'=lots"
    Path("bad.csv").write_text(text.replace("'=lots", "5").replace("-6", "6"))
    assert command.json("import bad.csv")["created"] == 8


def test_a_change_of_currency_warns_only_once_amounts_are_stored(new_api):
    api = new_api()
    assert "warnings" not in api.put("/v1/schema", SCHEMA | {"currency": "EUR"})
    api.upload(BOOK)
    [warning] = api.put("/v1/schema", SCHEMA | {"currency": "JPY"})["warnings"]
    assert "in EUR, and are not converted" in warning["detail"]


def test_a_book_with_no_ids_is_not_doubled_in_silence(api):
    rows = [row | {"external_id": n} for n, row in enumerate(small_book(60))]
    names = ["annual_income", "years_in_residence", "years_in_job", "current_debt", "approved"]
    api.upload(table(rows[:50], names))
    assert api.upload(table(rows, names))["warnings"] == []
    assert api.upload(table(rows, ["external_id", *names]), status=409)["code"] == "would_duplicate"
    altered = [row | {"current_debt": 1} for row in rows[:5]] + rows[5:]
    [warning] = api.upload(table(altered, names))["warnings"]
    assert (warning["code"], "5 of its rows are new, and 5 stored" in warning["detail"]) == (
        "possible_corrections",
        True,
    )


def test_a_book_with_no_ids_that_differs_in_every_row_is_pointed_out(new_api):
    api = new_api()
    api.put("/v1/schema", SCHEMA)
    api.upload("income\n1\n2\n3\n")
    assert codes(api.upload("income\n100\n200\n300\n")["warnings"]) == {"possible_corrections"}
    assert api.upload("income\n7\n8\n")["warnings"] == []


def test_lines_of_zero_with_no_decision_are_pointed_out(book):
    content = "income,credit_line,approved\n1,0,\n2,0,no\n3,5,\n"
    [warning] = book.upload(content)["warnings"]
    assert (warning["code"], warning["detail"][:6]) == ("zero_lines", "1 rows")


def test_a_default_date_is_a_default_on_that_day(api):
    api.put("/v1/schema", SCHEMA | {"columns": {"Charged off": "default_date"}})
    header = "external_id,income,decided_at,approved,Charged off\n"
    rows = "1,5,2024-01-10,y,2024-09-30\n2,5,2024-01-10,y,\n3,5,2024-01-10,n,\n"
    misdated = "4,5,2024-01-10,y,2023-12-01\n5,5,2024-01-10,y,2999-01-01\n"
    result = api.upload(header + rows + misdated, "as_of=2025-06-30&skip_invalid=true")
    assert (result["created"], len(result["errors"]["default_date"])) == (3, 2)
    assert api.outcomes() == {"1": (True, "2024-09-30"), "2": (False, "2025-06-30")}
    assert api.upload(header + rows, "as_of=2025-06-30")["unchanged"] == 3
    cured = api.upload("external_id,defaulted,Charged off\n2,no,2025-08-01\n")
    assert (codes(cured["warnings"]), api.outcomes()["2"]) == (
        {"good_but_dated"},
        (True, "2025-08-01"),
    )


def test_a_field_called_default_date_keeps_its_column(new_api):
    api = new_api()
    api.put("/v1/schema", {"fields": {"default_date": {"type": "number"}}})
    api.upload("external_id,default_date\n1,45000\n")
    assert (api.stored(), api.outcomes()) == ([{"external_id": "1", "default_date": 45000}], {})


def test_statuses_and_their_day_can_be_given_with_a_file_of_outcomes(command):
    command("schema set -", input=json.dumps(SCHEMA))
    command("import -", input="external_id,income\n1,5\n2,5\n3,5\n")
    Path("tape.csv").write_text("external_id,defaulted\n1,Gone\n2,Open\n3,Sold\n")
    line = "outcomes import tape.csv --status Gone=yes --status open=no --status Sold="
    assert "give --status" in command.fails("outcomes import tape.csv")
    assert "Must be a date" in command.fails(f"{line} --as-of June")
    assert "WORD=yes" in command.fails(f"{line}maybe")
    command(f"{line} --as-of 2025-06-30")
    exported = csv.DictReader(io.StringIO(command("export outcomes").stdout))
    found = [(x["external_id"], x["defaulted"], x["as_of"]) for x in exported]
    assert found == [("1", "true", "2025-06-30"), ("2", "false", "2025-06-30")]


def test_the_schema_stays_as_it_is_while_an_import_is_queued(serve, database_url):
    server = serve(database_url, "--no-trainer")
    server.put("/v1/schema", SCHEMA)
    job = server.upload(BOOK, status=202, headers={"Prefer": "respond-async"})
    flipped = {"approved": {"field": "approved", "values": {"y": False, "n": True}}}
    assert server.put("/v1/schema", SCHEMA | {"columns": flipped}, 409)["code"] == "import_running"
    server.put("/v1/schema", SCHEMA)
    server.call("DELETE", f"/v1/jobs/{job['id']}", status=204)
    server.put("/v1/schema", SCHEMA | {"columns": flipped})


@pytest.mark.parametrize(
    "line",
    [
        "export applicants --output creditline.db",
        "export outcomes -o link.csv",
        "export predictions -o creditline.db-wal",
        "models card live -o backup.db",
        "import book.csv --rejects creditline.db",
        "predict book.csv -o ./creditline.db",
    ],
)
def test_no_output_overwrites_a_database(command, line):
    command("schema set -", input=json.dumps(SCHEMA))
    Path("book.csv").write_text(BOOK)
    command("import book.csv")
    command("backup backup.db")
    Path("link.csv").symlink_to("creditline.db")
    assert "belongs to a database" in command.fails(line)
    assert command.json("import book.csv")["unchanged"] == 2
