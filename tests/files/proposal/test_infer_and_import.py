import csv
import io
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from service.domain.book.imports import ImportOptions, ProposalOptions
from service.domain.errors import Invalid
from service.domain.schema.validation import parse_schema
from service.domain.structs import as_json
from service.files.reader import Reader
from service.workflows.book import proposals
from tests.support import books
from tests.support.tables import AMOUNTS, APPROVED, INCOMES, ROWS, as_csv, drawn, either


@pytest.mark.parametrize("name", books.NAMES)
def test_a_proposed_schema_works_unedited_on_each_public_book(name, command):
    path = books.csv_path(name)
    command("schema set -", input=command(f"schema infer {path}").stdout)
    assert command.json(f"import {path}")["created"] == len(path.read_text().splitlines()) - 1
    command("schema confirm")
    assert command.json("train")["promoted"]


def test_an_unconfirmed_field_keeps_the_first_version_from_going_live(command):
    columns = {"income": INCOMES, "xx": drawn(1, 2, 3), "yy": drawn(4, 5), "zz": drawn(6, 7)}
    Path("book.csv").write_text(as_csv(columns | {"approved": APPROVED}))
    command("schema infer book.csv --apply --skip zz")
    command("import book.csv")
    assert "Did you mean xx?" in command.fails("schema confirm xxx")
    for left, confirmed in (("xx, yy", "xx"), ("yy", "")):
        trained = command.json("train")
        [warning] = [x for x in trained["warnings"] if x["code"] == "unconfirmed_fields"]
        assert (trained["promoted"], f"scored: {left}." in warning["detail"]) == (False, True)
        assert command.json(f"schema confirm {confirmed}") == {"confirmed": [confirmed or "yy"]}
    assert command.json("train")["promoted"]
    assert "unconfirmed" not in command("schema infer book.csv").stdout


@pytest.mark.slow
def test_an_old_file_of_running_loans_needs_its_date_to_go_live(command):
    random = np.random.default_rng(0)
    income = random.integers(10, 90, 1500)
    status = either(random.random(1500) < 8 / income, "Charged Off", "Current")
    days = np.datetime64("2014-01-01") + random.integers(0, 700, 1500)
    Path("book.csv").write_text(as_csv({"income": income, "issue_d": days, "status": status}))
    command("schema infer book.csv --apply")
    for option, held_back in (("", True), ("--as-of 2016-01-31T23:00-05:00", False)):
        imported, trained = command.json(f"import book.csv {option}"), command.json("train")
        found = ["as_of_missing" in books.codes(x["warnings"]) for x in (imported, trained)]
        assert (found, trained["promoted"]) == ([held_back] * 2, not held_back)
    assert ",false,2016-01-31," in command("export outcomes").stdout


LATER_EVENTS = "pymnt|prncp|total_rec|recover|hardship|settlement|funded|int_rate|grade|last_credit"


@pytest.mark.parametrize(
    ("name", "as_of", "first", "defaults", "rates"),
    [
        ("loanstats_2011.csv", "2019-01-31", "2007-12-01", 236, (0.13, 0.18)),
        # So far 6.5% have defaulted, and of the closed loans 24%. The truth lies between.
        ("loanstats_2015.csv", "2016-01-31", "2015-09-01", 65, (0.1, 0.2)),
    ],
)
def test_a_servicers_file_gives_a_risk_model(command, name, as_of, first, defaults, rates):
    path = books.raw_path(name)
    schema = command.json(f"schema infer {path} --apply --skip addr_state --skip funded_amnt")
    assert [x for x in schema["fields"] if re.search(LATER_EVENTS, x)] == []
    assert books.codes(command.json(f"import {path} --dry-run")["warnings"]) == (
        {"as_of_missing"} if "2015" in name else set()
    )
    rows = command.json(f"import {path} --as-of {as_of}")["created"]
    exported = list(csv.DictReader(io.StringIO(command("export applicants").stdout)))
    assert exported[0]["decided_at"].startswith(first)
    counts = Counter(row["defaulted"] for row in exported)
    assert counts == {"true": defaults, "false": rows - defaults}
    command("schema confirm")
    trained = command.json("train")
    assert not books.codes(trained["warnings"]) & {"leak", "miscalibrated"}
    assert rates[0] < trained["metrics"]["risk"]["predicted_rate_in"] < rates[1]


def test_hmda_has_a_group_for_each_race_code_and_scores_any_ratio(command):
    path = books.raw_path("hmda_modern.csv")
    command(f"schema infer {path} --apply")
    command(f"import {path}")
    command("train --promote")
    groups = command.json("models show")["report"]["groups"]["applicant_race_1"]
    counts = {group["group"]: group["count"] for group in groups}
    assert counts.keys() >= {"1", "2", "3", "5", "6", "21"} and counts["3"] < counts["5"] / 5
    header, row = (line.split(",") for line in path.read_text().splitlines()[:2])
    rows = [[*row[:3], ratio, *row[4:]] for ratio in ("35", "33", "30%-<36%", "33%", ">60%")]
    Path("next.csv").write_text("\n".join(map(",".join, [header, *rows])))
    predictions = command.json("predict next.csv --no-record")
    assert [x["debt_to_income_ratio"] for x in predictions] == [35, 33, 33, 33, 60.6]


@pytest.mark.parametrize(
    ("name", "options", "models", "monitored"),
    [
        ("credito.csv", "", "line risk", "idade sexo estado_civil"),
        ("hmeq.csv", "", "risk", ""),
        ("loan_approval.csv", "", "approval", ""),
        ("loan_prediction.csv", "", "approval", "gender married"),
        (
            "south_german.asc",
            "--defaulted credit_risk=0",
            "risk",
            "personal_status_sex age foreign_worker",
        ),
    ],
)
def test_each_raw_file_becomes_a_model(command, name, options, models, monitored):
    path = books.raw_path(name)
    fields = command.json(f"schema infer {path} --apply {options}")["fields"]
    assert [x for x, spec in fields.items() if spec.get("use")] == monitored.split()
    assert not fields.keys() & {
        "loan_id",
        "field_id_1",
        "default",
        "bad",
        "credit_risk",
        "loan_status",
    }
    assert command.json(f"import {path}")["created"] == len(path.read_text().splitlines()) - 1
    trained = command.json("train")
    assert [x for x in ("approval", "line", "risk") if trained["metrics"].get(x)] == models.split()
    assert "no_better_than_baseline" not in books.codes(trained["warnings"])


HEADERS = st.sampled_from(
    [
        *("id", "Loan ID", "income", "Income", "Income (%)", "", "", "Sex", "status", "default"),
        *(
            "approved",
            "deny",
            "credit_line",
            "limit",
            "amount",
            "date",
            "dependents",
            "meta",
            "收入",
        ),
        *("field_1", "1", "defaulted", "region", "purpose_code", "x", "x", "external_id", "_cause"),
    ]
)
TIDY = [
    ["1", "0"], ["Y", "N", ""], ["S", "N", "unknown"], ["Approved", "rejected", "Pending"],
    ["0", "1", "3+"], ["Charged Off", "Fully Paid", "Current"], ["none", "NA", "parent", "Parent"],
    ["12", "-999", "Exempt", "70.5"], ["$1,200", "$5", "$ -"], ["5%", "12.5%"], ["007", "010"],
    ["2024-01-31", "31/12/2023"], ["'=x", '="01"', "é", "-"], [""], ["1.0", "2", "x", "x"],
]  # fmt: skip
MESSY = [["€5", "$7"], ["1,5", "2.5"], ["#REF!", "5"], ["9.9E+15", "1e400"], ["5%", "5"], ["1.000"]]


@st.composite
def tables(draw, pools):
    size = draw(st.integers(1, 25))
    columns = [["salary", *map(str, range(100, 100 + size))]]
    for header in draw(st.lists(HEADERS, min_size=1, max_size=6)):
        pool = st.sampled_from(draw(st.sampled_from(pools)))
        columns.append([header, *draw(st.lists(pool, min_size=size, max_size=size))])
    return list(zip(*columns, strict=True))


@settings(max_examples=250)
@given(rows=tables(TIDY) | tables(TIDY + MESSY))
@example(rows=[("salary", ""), ("100", "none")])
@example(rows=[("salary", "income", "x"), ("100", "1.000", "1.0"), ("101", "1.000", "x")])
@pytest.mark.slow
def test_a_proposal_imports_its_own_file_or_names_the_cells(tmp_path_factory, rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    (path := tmp_path_factory.getbasetemp() / "proposed.csv").write_text(text.getvalue(), "utf-8")
    try:
        proposal = proposals.propose(None, path, ProposalOptions())
    except Invalid as problem:
        assert (problem.code, problem.advice[0].option) == ("ambiguous_format", "decimal")
        return
    reader = Reader(path, parse_schema(as_json(proposal.schema)), ImportOptions())
    messages, options = "\n".join(proposal.notes), {x.option for x in proposal.advice}
    try:
        read = sum(len(chunk.numbers) for chunk in reader)
    except Invalid as problem:
        # A proposal looks for the decimal mark in every column, and an import only among numbers.
        assert problem.detail in messages and "decimal" in options
        return
    assert read + reader.errors.bad_rows == len(rows) - 1
    for header, [first, *_] in reader.errors.by_column().items():
        assert f"row {first.examples[0].row} has" in messages and "skip_invalid" in options
        # Only a messy cell, or one under a name that the service owns, may be refused.
        cells = {row[rows[0].index(header)] for row in rows[1:]}
        is_own = re.search(
            "approved|defaulted|credit_line|status|deny|default|limit|amount|date", header
        )
        assert is_own or cells & {cell for pool in MESSY for cell in pool}, messages


FIRST = {
    "id": range(ROWS),
    "income": INCOMES,
    "home": drawn("own", "rent"),
    "cars": drawn(0, 1, 2),
    "branch": drawn("a", "b"),
    "wiek": drawn(20, 30, 45, 60),
    "Result": either(APPROVED, "A", "D"),
}


def test_next_months_file_extends_the_schema_and_keeps_the_lenders_corrections(command):
    Path("first.csv").write_text(as_csv(FIRST))
    assert "income" in command.json("schema infer first.csv")["fields"]
    assert not Path("creditline.db").exists()
    schema = command.json("schema infer first.csv --approved Result=A --apply")
    del schema["fields"]["branch"]
    schema["fields"]["wiek"]["use"] = "monitor"
    schema["fields"]["income"] |= {"direction": "up", "label": "Pay"}
    schema["derived"] = {"per_car": {"ratio": ["income", "cars"]}}
    del schema["fields"]["wiek"]["unconfirmed"]
    command("schema set -", input=json.dumps(schema))
    command("import first.csv --ignore-unknown")
    assert command.json("schema infer first.csv") == schema | {
        "columns": schema["columns"] | {"branch": None}
    }

    later = FIRST | {
        "id": range(ROWS, 2 * ROWS),
        "home": drawn("own", "boat", "none"),
        "debt": AMOUNTS,
    }
    later |= {"cars": drawn(1, "", -999), "Result": drawn("A", "D", "Pending"), "Sexo": drawn(1, 2)}
    Path("later.csv").write_text(as_csv(later))
    run = command("schema infer later.csv --apply")
    schema["fields"]["home"]["values"] += ["boat", "none"]
    schema["fields"]["cars"] |= {"required": False, "missing_codes": [-999]}
    schema["fields"]["debt"] = {"type": "number", "required": False, "min": 0}
    schema["fields"]["sexo"] = {"type": "category", "required": False, "values": ["1", "2"]}
    schema["fields"]["sexo"] |= {"use": "monitor", "label": "Sexo"}
    schema["columns"]["Result"]["values"]["Pending"] = None
    schema["columns"]["branch"] = None
    assert json.loads(run.stdout) == schema
    assert len([line for line in run.stderr.splitlines() if line.startswith("Change: ")]) == 7
    assert command.json("import later.csv")["created"] == ROWS
    assert "derived" not in command.json("schema infer later.csv --fresh")
    declared = command.json("schema infer later.csv --line cars")
    assert ("cars" in declared["fields"], declared["derived"]) == (False, {})


def test_the_route_takes_the_options_and_an_empty_book_is_not_extended(new_api):
    api, content = new_api(), as_csv(FIRST | {"Łódź": AMOUNTS}).encode("cp1250")
    query = {"approved": "Result=A", "line": "Łódź", "id": "id", "encoding": "cp1250"}
    schema = api.post("/v1/schema/infer", content=content, params=query)["schema"]
    assert (schema["columns"]["Łódź"], "age" in schema["fields"]) == ("credit_line", False)
    api.put("/v1/schema", schema)
    api.upload(content, "encoding=cp1250")
    again = api.post("/v1/schema/infer?encoding=cp1250", content=content)
    assert (again["schema"], again["notes"][-1]) == (schema, "The file adds nothing to it.")
