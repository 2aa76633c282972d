"""Parquet goes in and comes out wherever a table does, with its own types."""

import csv
import io
import json
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import books
from tests.support.api import APPLICANT, WEAK

SCHEMA = {
    "fields": {
        "income": {"type": "number", "min": 0},
        "children": {"type": "integer", "required": False},
        "home": {"type": "category", "values": ["own", "=rent", "none"], "required": False},
        "employed": {"type": "boolean"},
    }
}
COLUMNS = {
    "external_id": ["7", "123456789012345678"],
    "decided_at": ["2024-03-31", "2024-01-02"],
    "income": [1.125, 0.1],
    "children": [2, None],
    "home": ["own", None],
    "employed": [True, False],
}
EXPECTED = [
    {
        name: f"{x[row]}T00:00:00Z" if name == "decided_at" else x[row]
        for name, x in COLUMNS.items()
        if x[row] is not None
    }
    for row in (0, 1)
]
MIDNIGHTS = [datetime.fromisoformat(x).replace(tzinfo=UTC) for x in COLUMNS["decided_at"]]
IDS = list(map(int, COLUMNS["external_id"]))


def parquet(options=(), **columns):
    pq.write_table(pa.table(COLUMNS | columns), out := io.BytesIO(), **dict(options))
    return out.getvalue()


def table_of(api, path, method="GET", **details):
    reply = api.http.request(method, path, **details)
    assert reply.headers["Content-Type"] == "application/vnd.apache.parquet", reply.text
    return pq.read_table(io.BytesIO(reply.content), page_checksum_verification=True)


def types_of(table, *names):
    return [str(table.schema.field(name).type) for name in names]


@pytest.fixture
def importer(new_api):
    api = new_api()
    api.put("/v1/schema", SCHEMA)
    return api


VARIANTS = {
    "decimals": {"income": pa.array([Decimal("1.125"), Decimal("0.1")], pa.decimal128(38, 20))},
    "short decimals": {"income": pa.array([Decimal("1.125"), Decimal("0.1")], pa.decimal32(6, 3))},
    "long decimals": {"children": pa.array([2, None], pa.decimal256(50, 3))},
    "single precision": {"income": pa.array(COLUMNS["income"], "float32")},
    "numbers as text": {"income": ["$1.1250", "0.10"], "children": ["2", "NA"]},
    "NaN for no value": {"children": [2.0, float("nan")]},
    "whole ids": {"external_id": pa.array(IDS, "uint64")},
    "decimal ids": {"external_id": pa.array(map(Decimal, IDS), pa.decimal128(20, 0))},
    "dates": {"decided_at": [x.date() for x in MIDNIGHTS]},
    "times with no zone": {"decided_at": pa.array(MIDNIGHTS).cast(pa.timestamp("ns"))},
    "a zone": {"decided_at": [x.astimezone(ZoneInfo("America/New_York")) for x in MIDNIGHTS]},
    "old timestamps": {"decided_at": MIDNIGHTS, "options": {"flavor": "spark"}},
    "a dictionary": {"home": pa.array(COLUMNS["home"]).dictionary_encode()},
    "large text": {"home": pa.array(COLUMNS["home"], "large_string")},
    "bytes": {"home": [b"own", None]},
    "flags as numbers": {"employed": pa.array([1, 0], "int8")},
    "a column of nulls": {"subject_id": pa.nulls(2)},
    "a row to a group": {"options": {"row_group_size": 1, "compression": "zstd"}},
    "delta encoding": {
        "options": {"use_dictionary": False, "column_encoding": {"home": "DELTA_BYTE_ARRAY"}}
    },
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_type_stores_the_same_records(importer, variant):
    importer.upload(parquet(**VARIANTS[variant]))
    assert importer.stored() == EXPECTED


def test_files_from_pandas_and_duckdb_are_read(importer, tmp_path):
    frame = pd.DataFrame(COLUMNS, index=[5, 9]).astype({"home": "category"})
    duckdb.from_df(frame).write_parquet(str(path := tmp_path / "file"))
    importer.upload(frame.to_parquet(), headers={"Content-Type": "application/vnd.apache.parquet"})
    assert importer.upload(path.read_bytes())["unchanged"] == 2
    assert importer.stored() == EXPECTED


def test_a_uuid_is_an_id(importer):
    ids = [uuid.UUID(int=n) for n in (1, 2)]
    importer.upload(parquet(external_id=pa.array([x.bytes for x in ids], pa.uuid())))
    assert [x["external_id"] for x in importer.stored()] == list(map(str, ids))


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        (
            {"income": [[1], [2]], "home": [{"a": 1}] * 2},
            'lists, maps or records: "income", "home"',
        ),
        ({"home": [b"own", b"\xff"]}, 'Column "home" holds bytes that are not text'),
        ({"income": [1, float("inf")]}, 'income: Must be a number. (row 2 has "inf")'),
        ({"income": [Decimal("-0.50"), Decimal(1)]}, "Must be at least 0. (row 1 has"),
        ({"income": [1, None]}, "Is required, but has no value. (row 2"),
        ({"income": [True, False]}, "income: Must be a number."),
        ({"income": [date(2024, 1, 1)] * 2}, "income: Must be a number."),
        ({"children": [timedelta(days=2)] * 2}, "children: Must be a number."),
        ({"external_id": [7.0, 1.2e17]}, "has rounded this id"),
        ({"external_id": pa.array([7.0, 2e7], "float32")}, "has rounded this id"),
    ],
)
def test_what_cannot_be_read_is_named(importer, columns, words):
    assert words in importer.upload(parquet(**columns), status=422)["detail"]
    assert importer.stored() == []


def test_a_period_does_not_pass_for_a_day_number(command):
    days = pd.PeriodIndex(["2025-03-31"] * 2, freq="D")
    pd.DataFrame(COLUMNS | {"decided_at": days}).to_parquet("book.parquet")
    command("schema set -", input=json.dumps(SCHEMA))
    assert "20178 [period]" in command.fails("import book.parquet")


def test_a_nested_column_can_be_skipped_unless_it_is_a_field(importer):
    extra = parquet(tags=[["a"], []], address=[{"home": "x", "zip": 1}] * 2)
    assert importer.upload(extra, status=422)["code"] == "nested_column"
    assert '"tags", "address"' in importer.upload(extra, "ignore_unknown=true")["notes"][0]
    importer.upload(parquet(home=[["own"]] * 2), "ignore_unknown=true", 422)
    assert importer.stored() == EXPECTED


def test_far_dates_and_long_ids_keep_their_values(importer):
    days = [datetime(9999, 12, 31, tzinfo=UTC), datetime(1500, 1, 1, tzinfo=UTC)]
    ids = [Decimal(10**20 + n) for n in (1, 2)]
    importer.upload(parquet({"flavor": "spark"}, decided_at=days, external_id=ids))
    found = [(x["external_id"], x["decided_at"][:10]) for x in importer.stored()]
    assert found == [(str(ids[0]), "9999-12-31"), (str(ids[1]), "1500-01-01")]


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("rejects", ["csv", "parquet"])
def test_the_rejects_of_an_export_keep_their_ids(importer, new_api, form, rejects):
    sent = [{"external_id": x, "income": 5, "employed": True} for x in ("-5", "NA", "'=1")]
    importer.post("/v1/applicants", sent, 201)
    exported = importer.http.get(f"/v1/applicants?format={form}").content
    stricter = {"fields": SCHEMA["fields"] | {"income": {"type": "number", "min": 9}}}
    (other := new_api()).put("/v1/schema", stricter)
    bad = other.http.post(f"/v1/applicants/import?rejects=true&format={rejects}", content=exported)
    assert importer.upload(bad.content)["unchanged"] == 3


def test_a_damaged_file_is_refused(importer):
    whole = parquet({"write_page_checksum": True, "compression": None})
    changed = whole.replace(b"2024-03-31", b"2024-03-30", 1)
    for damaged in (b"PAR1", whole[:-9], whole[:40] + whole[60:], changed):
        assert "damaged" in importer.upload(damaged, status=422)["detail"]
    assert importer.stored() == []


def test_an_export_has_types_and_comes_back_unchanged(api, new_api):
    api.put("/v1/schema", SCHEMA)
    alike = {"income": 5, "employed": True, "home": "=rent", "approved": True, "defaulted": False}
    sent = [alike | {"external_id": x, "children": 1} for x in ("NA", "'=1", "1E+5", "#REF!")]
    api.post("/v1/applicants", [*sent, alike, alike | {"decided_at": "2024-03-31T20:00:00Z"}], 201)
    api.report("NA", True, "2025-01-31")
    book, loans = (table_of(api, f"/v1/{x}?format=parquet") for x in ("applicants", "outcomes"))
    names = ("external_id", "decided_at", "income", "children", "employed", "credit_line")
    expected = ["string", "timestamp[ms, tz=UTC]", "double", "int64", "bool", "double"]
    assert types_of(book, *names) == expected
    assert book["external_id"].to_pylist()[:2] == ["NA", "'=1"]
    assert loans.to_pylist()[0]["as_of"] == date(2025, 1, 31)
    (other := new_api()).put("/v1/schema", SCHEMA)
    other.upload(api.http.get("/v1/applicants?format=parquet").content)
    other.upload_outcomes(api.http.get("/v1/outcomes?format=parquet").content)
    assert (other.stored(), other.outcomes()) == (api.stored(), api.outcomes())


def test_an_empty_export_has_its_columns(importer):
    for what, name in (("applicants", "income"), ("predictions", "input.income")):
        found = table_of(importer, f"/v1/{what}?format=parquet")
        assert (len(found), types_of(found, name)) == (0, ["double"])


def same_as_csv(table, text):
    rows = list(csv.DictReader(io.StringIO(text)))
    assert table.column_names == list(rows[0])
    for typed, row in zip(table.to_pylist(), rows, strict=True):
        for name, value in typed.items():
            read = {str: str, datetime: datetime.fromisoformat}.get(type(value), json.loads)
            assert (value == read(row[name])) if row[name] else value in (None, ""), name


def test_predictions_and_a_scorecard_have_the_values_of_their_csv(live):
    live.review(
        live.batch([APPLICANT, WEAK | {"external_id": "a"}])[1], "approve", credit_line=900.5
    )
    for path in ("/v1/predictions", "/v1/models/1/scorecard"):
        same_as_csv(table_of(live, f"{path}?format=parquet"), live.get(f"{path}?format=csv"))
    found = table_of(live, "/v1/predictions?format=parquet")
    names = ("model_version", "credit_line", "default_probability", "trial", "final.at")
    assert types_of(found, *names) == ["int64", "double", "double", "bool", "timestamp[ms, tz=UTC]"]


def test_rejects_keep_their_types_and_can_be_imported_once_corrected(importer):
    bad = parquet(income=[Decimal("1.125"), Decimal("-0.1")])
    path = "/v1/applicants/import?rejects=true&format=parquet"
    found = table_of(importer, path, "POST", content=bad)
    assert types_of(found, "_row", "income") == ["int64", "decimal128(4, 3)"]
    assert found["_cause"].to_pylist() == ["income: Must be at least 0."]
    pq.write_table(
        found.drop_columns("income").append_column("income", [[0.1]]), out := io.BytesIO()
    )
    importer.upload(out.getvalue())
    assert importer.stored() == EXPECTED[1:]


@pytest.mark.slow
def test_commands_choose_parquet_by_the_outputs_name(command):
    command("demo")
    frame = pd.DataFrame([APPLICANT, WEAK])
    frame.to_csv("in.csv", index=False)
    frame.assign(current_debt=frame["current_debt"].map(Decimal)).to_parquet("in.data")
    text = command("predict in.csv --no-record --explain").stdout
    from_parquet = command("predict in.data --no-record --explain").stdout
    assert pd.read_csv(io.StringIO(from_parquet)).equals(pd.read_csv(io.StringIO(text)))
    command("predict in.csv --no-record --explain -o typed.parquet")
    same_as_csv(pq.read_table("typed.parquet"), text)
    assert types_of(pq.read_table("typed.parquet"), "current_debt") == ["double"]
    command("predict in.data -o kept.parquet")
    assert types_of(pq.read_table("kept.parquet"), "current_debt") == ["decimal128(5, 0)"]
    assert (
        command.json("predict in.data --no-record")[0]["current_debt"] == APPLICANT["current_debt"]
    )
    assert "Choose one" in command("predict in.csv --json -o x.parquet", 1).output
    assert "Join its files" in command("import .", 2).stderr
    command("export applicants -o book.parquet")
    assert command.json("import book.parquet")["unchanged"] == len(pq.read_table("book.parquet"))
    command("models scorecard -o card.parquet")
    assert pq.read_table("card.parquet")["bin"][0].as_py() == "base points"
    Path("bad.csv").write_text(
        "annual_income,,years_in_residence,years_in_job,current_debt\n1,2,x\n"
    )
    command.fails("import bad.csv --rejects bad.parquet")
    assert pq.read_table("bad.parquet").to_pylist()[0]["column 4"] == "2"


@pytest.mark.slow
def test_a_proposal_is_the_same_as_for_the_csv(command):
    pd.read_csv(book := books.raw_path("hmeq.csv")).to_parquet("book.parquet")
    proposed = command.json("schema infer book.parquet")
    assert proposed == command.json(f"schema infer {book}") and len(proposed["fields"]) > 5


@pytest.mark.slow
def test_only_a_servers_pools_load_arrow(serve, new_database):
    server = serve(new_database("sqlite"), "--demo")
    for path in ("applicants", "predictions", "outcomes", "models/1/scorecard"):
        server.get(f"/v1/{path}?format=csv")
    server.upload(server.http.get("/v1/applicants?format=parquet").content)
    server.predict()
    loaded = {x.pid for x in server.processes if any("libarrow" in m.path for m in x.memory_maps())}
    assert loaded == {x.pid for x in server.pools} != set()
