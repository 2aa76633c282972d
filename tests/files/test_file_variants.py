"""Each layout, encoding and spelling of a file stores the same records as a clean file."""

import csv
import io
import json
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.domain.book.imports import ReadOptions
from service.domain.schema.fields import RECORD_NAMES
from service.domain.schema.validation import parse_schema
from service.files.reader import Reader

SCHEMA = {
    "fields": {
        "annual_income": {"type": "number"},
        "rate": {"type": "number", "required": False},
        "home": {"type": "category", "values": ["own", "Café rent"]},
        "self_employed": {"type": "boolean"},
    }
}
HEADER = ["external_id", "decided_at", "annual_income", "rate", "home", "self_employed", "approved"]
TYPED = [
    ["00123", "2024-03-14", 1234567.5, 0.125, "own", True, True],
    ["Zoë-2", "2024-01-02", 1000, None, "Café rent", False, False],
    ["7", "2023-12-31", -2500.25, 0.07, "own", False, True],
]
EXPECTED = [
    {
        name: f"{x}T00:00:00Z" if name == "decided_at" else x
        for name, x in zip(HEADER, row, strict=True)
        if x is not None
    }
    for row in TYPED
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in TYPED]


def text(
    header=HEADER, separator=",", rows=TYPED, ending="\n", quoting=csv.QUOTE_MINIMAL, **columns
):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerow(header)
    for index, row in enumerate(rows):
        writer.writerow(
            columns[name][index] if name in columns else x
            for name, x in zip(HEADER, row, strict=True)
        )
    return out.getvalue()


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


CELLS = [[int(r[0]) if r[0] == "7" else r[0], datetime.fromisoformat(r[1]), *r[2:]] for r in TYPED]
VARIANTS = {
    "clean": text(),
    "semicolons": text(separator=";"),
    "tabs": text(separator="\t"),
    "pipes": text(separator="|"),
    "sep line": "sep=;\r\n" + text(separator=";"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "CR endings": text(ending="\r"),
    "no last newline": text().rstrip(),
    "Excel UTF-8": text(ending="\r\n").encode("utf-8-sig"),
    "UTF-16": text(separator="\t", ending="\r\n").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + text()).encode("utf-16-be"),
    "Windows text": text().encode("cp1252"),
    "title rows": "Loan book, first quarter\nExported 2024-04-01\n\n" + text(),
    "empty rows": text().replace("\n", "\n\n,,,,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in text().splitlines()),
    "a row of totals": text() + 'Total,,"$1,233,067.25",,,,\n',
    "header case": text([f" {name.replace('_', ' ').title()} " for name in HEADER]),
    "header capitals": text([name.upper() for name in HEADER]),
    "yes and no": text(self_employed=["Yes", "no", "NO"], approved=["Y", "N", "y"]),
    "1 and 0": text(self_employed=[1, 0, 0], approved=["Approved", "Declined", "1"]),
    "category case": text(home=["OWN", " café RENT", "Own"]),
    "dollars": text(annual_income=["$1,234,567.50", "$1,000", "($2,500.25)"]),
    "signs last": text(separator=";", annual_income=["1.234.567,50 $", "1.000 USD", "-2.500,25 $"]),
    "signs first": text(annual_income=["US$1234567.5", "$+1000", "usd -2500.25"]),
    "spaces": text(separator=" ", rate=[0.125, "NA", 0.07]),
    "a row of units": text().replace("\n", "\n,date,USD,%,,yes/no,\n", 1),
    "a row of dashes": text().replace("\n", "\n,,-,-,,,\n", 1) + "```\n",
    "wide digits": text(annual_income=["１２３４５６７．５", "1000", "-2500.25"]),
    "footers": text() + "\n\nTotal amount funded: 42500\nPrinted on the first of April\n",
    "a subtotal": text().replace("\n7,", "\nSubtotal,,1235567.5,,,,\n7,") + "(3 rows)\n",
    "Spanish words": text(
        self_employed=["Sí", "no", "NO"], approved=["Aprobado", "Rechazada", "si"]
    ),
    "German words": text(
        self_employed=["WAHR", "nein", "Nein"], approved=["ja", "abgelehnt", "ja"]
    ),
    "decimal commas": text(
        separator=";", annual_income=["1234567,5", "1.000", "-2500,25"], rate=["0,125", "", "0,07"]
    ),
    "spaced thousands": text(annual_income=["1 234 567,5", "1\u00a0000", "−2 500,25"]),
    "exponents": text(annual_income=["1.2345675E+06", "1e3", "-2.50025E3"]),
    "percentages": text(rate=["12.5%", "", "7 %"]),
    "US dates": text(decided_at=["3/14/2024", "1/2/2024", "12/31/2023"]),
    "European dates": text(decided_at=["14.03.2024", "02.01.2024", "31.12.23"]),
    "worded dates": text(decided_at=["14 Mar 2024", "January 2, 2024", "31-Dec-23"]),
    "other dates": text(decided_at=["45365", "2024/01/02 00:00", "20231231"]),
    "ids as formulas": text(external_id=['="00123"', "Zoë-2", '="7"']),
    **{
        f"no value as {x}": text(rate=[0.125, x, 0.07])
        for x in ("NA", "n/a", "NULL", "-", "#N/A", " ")
    },
    "JSON": json.dumps(OBJECTS, indent=1),
    "JSON Lines": "\r\n".join(map(json.dumps, OBJECTS)) + "\r\n\r\n",
    "xlsx": workbook([HEADER, *CELLS]),
    "xlsx by hand": workbook(
        [["Read me"]], [["Loan book"], [], [None, *HEADER], *([None, *r] for r in CELLS)]
    ),
}


@pytest.fixture
def importer(new_api):
    api = new_api()
    api.put("/v1/schema", SCHEMA)
    return api


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_stores_the_clean_files_records(importer, variant):
    importer.upload(VARIANTS[variant])
    assert importer.stored() == EXPECTED


@pytest.mark.parametrize(
    ("content", "words", "option", "name", "settled"),
    [
        (
            text(annual_income=["1.000", "2.500", "3"], rate=[""] * 3),
            '"annual_income" holds "1.000"',
            "decimal=comma",
            "annual_income",
            1000,
        ),
        (
            text(decided_at=["01/02/2024"] * 3),
            "To read it as 2024-02-01, send date_order=dmy.",
            "date_order=mdy",
            "decided_at",
            "2024-01-02T00:00:00Z",
        ),
        (text(rate=["12%", "12", "3"]), "send percent=points", "percent=points", "rate", 12),
        (
            workbook([HEADER, *CELLS], [HEADER, *CELLS]),
            "send sheet=",
            "sheet=Sheet1",
            "home",
            "own",
        ),
    ],
    ids=["decimal", "date order", "percent", "sheet"],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    importer, content, words, option, name, settled
):
    assert words in importer.upload(content, status=422)["detail"]
    importer.upload(content, option)
    assert importer.stored()[0][name] == settled


def test_a_column_is_settled_by_the_rest_of_the_file(importer):
    importer.upload(text(annual_income=["1.000", "2.500", "3"], rate=["0,5", "", ""]))
    assert [record["annual_income"] for record in importer.stored()] == [1000, 2500, 3]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81\x8d", "not text"),
        (workbook([HEADER])[:900], "not a complete xlsx"),
        ("Title\n\n" + text(home=["own", "boat", "own"]), 'row 5 has "boat"'),
        (text().replace("1000", "1,000"), "separator inside a value"),
        (text(annual_income=["1,5", "2,5", "3.5"]), "Does not fit the rest of the column"),
        (text(annual_income=["$5", "€5", "$5"]), "another currency"),
        (text(annual_income=["5 MIL", "3 YRS", "5K"]), "3 rows are invalid"),
        (text(annual_income=["$5 EUR", "CA$5", "5 ALL"]), "3 rows are invalid"),
        (text([*HEADER[:2], "Annual income (€)", *HEADER[3:]]), "is in €, another currency"),
        (text(external_id=["9.91214E+15", "1E+15", "9,9E15"]), "3 rows are invalid"),
        (text(external_id=["#REF!", "a", "b"]), "a spreadsheet's error"),
        (workbook([HEADER, [1e16, *CELLS[0][1:]]]), "has rounded this id"),
        (json.dumps([OBJECTS[0] | {"external_id": 10**20 + 1}]), "has rounded this id"),
        (text().partition("\n")[2], "no header row"),
        (workbook(CELLS), "no header row"),
        (text(separator=" "), "too few cells"),
        (text([*HEADER[:-1], "Annual Income"]), "both mean annual_income"),
        ("annual_income,home,self_employed,external_id\n" + '1,own,no,"A\n2,own,no,B\n', "quote"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_broken_file_says_why_and_stores_nothing(importer, content, words):
    assert words in importer.upload(content, status=422)["detail"]
    assert importer.stored() == []


def spelled(amount, grouping, mark, sign):
    return sign + f"{amount:,.2f}".translate(str.maketrans({",": grouping, ".": mark}))


row_values = st.tuples(
    st.text("abcZ019éü€ ,;\"'-", min_size=1).map(lambda name: f"x{name}x"),
    st.dates(
        datetime.fromisoformat("1990-01-01").date(), datetime.fromisoformat("2040-01-01").date()
    ),
    st.integers(-(10**10), 10**10).map(lambda cents: cents / 100),
    st.none() | st.integers(1, 99),
    st.sampled_from(["own", "Café rent"]),
    st.booleans(),
    st.booleans(),
)


@settings(max_examples=300)
@given(
    rows=st.lists(row_values, min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from(["", "Book of loans\n\n"]),
    style=st.sampled_from(
        [("", ".", ""), (",", ".", "$"), (".", ",", ""), (" ", ",", "USD "), ("'", ".", "")]
    ),
    dates=st.sampled_from(["%Y-%m-%d", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    truths=st.sampled_from([("no", "yes"), ("0", "1"), ("N", "Y"), ("false", "true")]),
)
@pytest.mark.slow
def test_random_tables_in_random_variants_read_back(
    tmp_path_factory, rows, separator, encoding, ending, title, style, dates, case, truths
):
    written = [
        [
            name,
            day.strftime(dates),
            spelled(amount, *style),
            rate or case("n/a"),
            case(home),
            truths[a],
            truths[b],
        ]
        for name, day, amount, rate, home, a, b in rows
    ]
    path = tmp_path_factory.getbasetemp() / "table"
    path.write_bytes(
        (title + text(list(map(case, HEADER)), separator, written, ending)).encode(encoding)
    )
    chunks = Reader(path, parse_schema(SCHEMA), ReadOptions())
    found = [
        row for chunk in chunks for row in chunk.as_objects([*RECORD_NAMES, *SCHEMA["fields"]])
    ]
    typed = ([row[0], f"{row[1]}T00:00:00Z", *row[2:]] for row in rows)
    assert found == [
        {n: x for n, x in zip(HEADER, row, strict=True) if x is not None} for row in typed
    ]


def test_an_accounting_dash_is_zero(importer):
    importer.upload(text(annual_income=[" $-   ", " $   1,000.00 ", " $  (2,500.25)"]))
    assert [record["annual_income"] for record in importer.stored()] == [0, 1000, -2500.25]


def test_totals_are_left_out_with_a_note_and_an_application_named_total_stays(importer):
    assert "row 5, which holds totals" in importer.upload(VARIANTS["a row of totals"])["notes"][-1]
    assert importer.upload(text(external_id=["a", "b", "Total"]))["created"] == 3


def test_units_and_footers_are_left_out_with_a_note(importer):
    assert importer.upload(VARIANTS["a row of units"])["notes"] == [
        "Left out row 2, which holds units."
    ]
    assert len(importer.upload(VARIANTS["footers"])["notes"]) == 2


def test_a_firm_named_total_and_a_row_with_another_separator_are_not_taken_for_footers(new_api):
    api = new_api()
    api.put("/v1/schema", {"fields": {"income": {"type": "number"}, "debt": {"type": "number"}}})
    assert api.upload("external_id,income,debt\nSum,1,2\nTotal Motors Ltd,3,4\n")["created"] == 2
    api.upload("external_id,income,debt\nA,1,2\nThe Big Shop;3;4\n", status=422)


@pytest.mark.parametrize(
    "cells",
    [["0.1", "-2.675", "123456.7890123456789"], [".5", "5.", "007"], ["0", "-0", "-0.0"]],
)
def test_bare_numbers_are_read_to_the_last_digit(importer, cells):
    importer.upload(text(annual_income=cells))
    assert [record["annual_income"] for record in importer.stored()] == list(map(float, cells))
