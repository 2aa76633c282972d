"""A cell that could pass for another value is read correctly, or is reported."""

import io
import json
import re
import zipfile

import openpyxl
import pytest

from service.domain.advice import facts_in
from service.domain.book.imports import ReadOptions
from service.domain.errors import Problem
from service.domain.schema.validation import parse_schema
from service.files.cell_errors import describe
from service.files.reader import Reader
from tests.support.books import csv_text

FIELDS = {
    "income": {"type": "number", "required": False},
    "city": {"type": "category", "values": ["Łódź", "Café", "Rome"], "required": False},
}


@pytest.fixture
def read(tmp_path):
    def run(content, name="income", schema=(), **options):
        path = tmp_path / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        reader = Reader(
            path, parse_schema({"fields": FIELDS, **dict(schema)}), ReadOptions(**options)
        )
        values = [value for rows in reader for value in rows.column(name)]
        return values, "\n".join([*describe(reader.errors.by_column()), *facts_in(reader.notes)])

    return run


@pytest.mark.parametrize(
    ("currency", "cells", "amounts"),
    [
        ("KWD", ["KWD 850.250"], [850.25]),
        ("KWD", ["KWD 1,250"], [1250]),
        ("KWD", ["KWD 850,250", "KWD 1.250,500"], [850.25, 1250.5]),
        ("TND", ["850,250 TND"], [850.25]),
        ("EUR", ["1.200 €", "EUR 5"], [1200, 5]),
        ("JPY", ["¥1,200", "￥300"], [1200, 300]),
        ("MXN", ["$1,200", "MX$5"], [1200, 5]),
        ("PLN", ["1 200,50 zł"], [1200.5]),
        ("DKK", ["kr.500", "1.200 kr"], [500, 1200]),
        ("PEN", ["S/.500"], [500]),
        ("ZAR", ["R1 200"], [1200]),
        ("INR", ["Rs. 1,200", "Rs 1,20,000", "₹5"], [1200, 120000, 5]),
        ("TRY", ["1.200 TL", "TL 5"], [1200, 5]),
        ("CAD", ["C$1,200", "$5"], [1200, 5]),
        ("USD", ["$.50", "$5 USD"], [0.5, 5]),
    ],
)
def test_amounts_follow_their_currencys_signs_and_places(read, currency, cells, amounts):
    content = "income;city\n" + "".join(f"{cell};Rome\n" for cell in cells)
    assert read(content, schema={"currency": currency}) == (amounts, "")


def test_an_amount_in_another_currency_is_refused_by_name(read):
    values, messages = read("income\n€50000\n")
    assert (values, "Is in €, another currency than the schema's USD" in messages) == ([], True)


def test_an_encoding_is_used_if_given_and_else_shown_with_a_word(read):
    content = "city,income\nŁódź,1\n".encode("cp1250")
    assert read(content, "city", encoding="windows-1250") == (["Łódź"], "")
    assert 'Windows-1252, which gives "£ódŸ"' in read(content, "city")[1]
    assert read("city\nCafé\n".encode("utf-8-sig"), "city", encoding="utf-8") == (["Café"], "")
    for name, words in (
        ("utf-8", "not text in utf-8"),
        *((x, "not an encoding") for x in ("klingon", "hex", "utf\0", "utf-7", "unicode_escape")),
    ):
        with pytest.raises(Problem, match=words):
            read(content, encoding=name)


def test_unmarked_utf_16_is_refused(read):
    with pytest.raises(Problem, match="not text in"):
        read("city\nRome\n".encode("utf-16-le"))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_first_accent_far_down_the_file_is_read_correctly(read, encoding):
    assert read(("city\n" + "Rome\n" * 60_000 + "Café\n").encode(encoding), "city")[0][-1] == "Café"


@pytest.mark.parametrize(
    "content",
    [
        '[{"income": 1, "income": 2}]',
        '{"income": 1}\n{"income" : 1, "inc\\u006fme": 2}',
        '{"income": 1, "income": 2, "external_id": "\\u003a"}',
    ],
)
def test_a_key_that_comes_twice_is_refused(read, content):
    with pytest.raises(Problem, match='has the key "income" twice'):
        read(content)


def test_a_long_id_that_json_can_hold_is_kept_to_the_digit(read):
    content = json.dumps([{"external_id": 12345678901234567891, "decided_at": "2024-01-01T10:00"}])
    assert read(content, "external_id") == (["12345678901234567891"], "")


def workbook(*cells, hidden=(), replaced=("", "")):
    book, saved, patched = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.create_sheet("Notes", 0)
    for row in (["external_id", "income"], *([f"A{n}", x] for n, x in enumerate(cells))):
        book["Sheet"].append(row)
    for row in hidden:
        book["Sheet"].row_dimensions[row].hidden = True
    book.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(patched, "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(*replaced, source.read(name).decode()))
    return patched.getvalue()


def test_a_workbooks_errors_and_empty_formulas_are_refused_by_cell(read):
    values, messages = read(workbook(5, "#DIV/0!", "#N/A", "=B2*2", "#REF!"))
    assert values == [5, None]
    assert 'row 3 has "#DIV/0!", row 6 has "#REF!"' in messages
    assert re.search(r"formula with no stored value.*row 5 ", messages)


@pytest.mark.parametrize(("stored", "values"), [("10", [5, 10]), ("0", [5])])
def test_a_formula_counts_only_if_it_was_calculated(read, stored, values):
    assert read(workbook(5, "=B2*2", replaced=(r"<v ?/>|<v></v>", f"<v>{stored}</v>")))[0] == values


def test_hidden_rows_are_read_with_a_note(read):
    values, messages = read(workbook(5, 6, 7, hidden=[3, 9]))
    assert (values, messages) == (
        [5, 6, 7],
        "These rows are hidden, and were read like the others: 3.",
    )


def test_a_word_that_a_category_lacks_is_dropped_with_a_note(read):
    values, messages = read("city\nRome\nnone\n", "city")
    assert (values, '"none" in city' in messages) == (["Rome", None], True)


def test_exported_text_comes_back_as_it_was_and_empty_text_is_an_empty_cell(read):
    ids = ["#REF!", "9.9E+15", "NA", "'", "=1"]
    assert read(csv_text([["external_id"], *zip(ids)]), "external_id") == (ids, "")
    assert csv_text([["a", "", "b"]]) == "a,,b\r\n"


@pytest.mark.parametrize(
    ("cell", "timestamp"),
    [
        ("2024-03-31 20:00 UTC-05:00", "2024-04-01T01:00"),
        ("Sun Mar 31 2024 20:00:00 GMT+0900", "2024-03-31T11:00"),
        ("31/03/2024 20:00 utc -5", "2024-04-01T01:00"),
        ("01/13/68", "1968-01-13T00:00"),
        ("13-Jan-68", "1968-01-13T00:00"),
        ("13 Jan 2068", "2068-01-13T00:00"),
        ("01/13/24", "2024-01-13T00:00"),
        *((x, "2015-09-01T00:00") for x in ("Sep-2015", "September 2015", "2015-09", "9/2015")),
        *((x, None) for x in ("Sep-15", "2015", "9.2015", "20:00")),
    ],
)
def test_dates_are_read_as_people_mean_them(read, cell, timestamp):
    values, messages = read(f"income,decided_at\n1,{cell}\n", "decided_at")
    assert (values, bool(messages)) == ([f"{timestamp}:00Z"] if timestamp else [], not timestamp)


def test_a_map_of_ranges_lets_numbers_through_and_a_map_of_codes_does_not(read):
    for values, found in (({"<20": 20}, [20, 3]), ({"<20": 20, "1": 5000}, [20])):
        schema = {"columns": {"income": {"field": "income", "values": values}}}
        assert read("income\n<20\n3\n", schema=schema)[0] == found
