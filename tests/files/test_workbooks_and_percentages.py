"""A cell means the same in CSV, in a workbook and in JSON, and from one month to the next."""

import csv
import io
import json
from datetime import date, datetime
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

import openpyxl
import pytest
from babel.numbers import format_decimal, get_decimal_symbol
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from service.domain.book.imports import ReadOptions
from service.domain.errors import Invalid
from service.domain.schema.validation import parse_schema
from service.files.reader import Reader
from tests.support.books import codes

NUMBER = {"type": "number", "required": False}


def workbook(header, *rows, merged=(), epoch=None):
    """Each cell is a value, or a value and its number format."""
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.epoch = epoch or book.epoch
    for number, row in enumerate([header, *rows], 1):
        for column, cell in enumerate(row, 1):
            value, code = cell if isinstance(cell, tuple) else (cell, None)
            written = book.active.cell(number, column, value)
            written.number_format = code or written.number_format
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(saved)
    return saved.getvalue()


def read(folder, content, name="x", schema=None, **options):
    """The column's values, and the bad rows with their causes."""
    (path := folder / "table").write_bytes(content)
    schema = parse_schema(schema or {"fields": {"x": NUMBER, "y": NUMBER}})
    reader = Reader(path, schema, ReadOptions(**options))
    values = [value for rows in reader for value in rows.column(name)]
    return values, list(reader.errors.by_row())


# Excel's format, and the same for Babel: its pattern, what a value is multiplied by, and the unit.
FORMATS = {
    "General": ("0.######", 1, "{}"),
    "#,##0": ("#,##0", 1, "{}"),
    "#,##0.00": ("#,##0.00", 1, "{}"),
    "0.000": ("0.000", 1, "{}"),
    "0%": ("0", 100, "{}%"),
    "0.000%": ("0.000", 100, "{} %"),
    '0.0"%"': ("0.0", 1, "{}%"),
    '"$"#,##0.00': ("#,##0.00", 1, "${}"),
    "#,##0.00\\ [$€-407]": ("#,##0.00", 1, "{} €"),
    "[$USD]\\ #,##0;[Red]\\-[$USD]\\ #,##0": ("#,##0", 1, "USD {}"),
    '0" months"': ("0", 1, "{} months"),
}


def as_saved(value, code, locale):
    pattern, times, unit = FORMATS[code]
    places = Decimal(10) ** -len(pattern.partition(".")[2])
    rounded = (abs(value) * times).quantize(places, ROUND_HALF_UP)
    return "-" * (value < 0) + unit.format(format_decimal(rounded, pattern, locale))


@settings(max_examples=150)
@given(
    values=st.lists(st.decimals(-20_000, 2_000_000, places=4), min_size=1, max_size=5),
    formats=st.lists(st.sampled_from(list(FORMATS)), min_size=1, max_size=2),
    locale=st.sampled_from(["en_US", "de_DE", "fr_FR", "de_CH", "pt_BR"]),
    currency=st.sampled_from(["USD", "EUR"]),
    percent=st.sampled_from([None, "points", "fraction"]),
)
@pytest.mark.slow
def test_one_table_gives_the_same_values_or_the_same_refusal_in_every_format(
    tmp_path_factory, values, formats, locale, currency, percent
):
    cells = [(value, formats[n % len(formats)]) for n, value in enumerate(values)]
    texts = [as_saved(value, code, locale) for value, code in cells]
    text = io.StringIO()
    csv.writer(text, delimiter=";").writerows([["x", "y"], *([x, 1] for x in texts)])
    # A program writes a bare number as a number.
    typed = [
        float(as_saved(*cell, "en_US").replace(",", "")) if FORMATS[cell[1]][2] == "{}" else x
        for cell, x in zip(cells, texts, strict=True)
    ]
    schema = {"currency": currency, "fields": {"x": NUMBER, "y": NUMBER}}
    schema["fields"]["x"] = NUMBER | ({"percent": percent} if percent else {})
    decimal = "comma" if get_decimal_symbol(locale) == "," else "point"
    saved, sheet, (from_json, errors) = (
        read(tmp_path_factory.getbasetemp(), content, schema=schema, decimal=decimal)
        for content in (
            text.getvalue().encode(),
            workbook(["x", "y"], *([(float(x), code), 1] for x, code in cells)),
            json.dumps([{"x": x, "y": 1} for x in typed]).encode(),
        )
    )
    assert saved == sheet == (from_json, [(row + 1, cause) for row, cause in errors])


@pytest.mark.parametrize(
    ("name", "cell", "value"),
    [
        ("x", 0.4300000000000001, 0.43),
        ("x", (-1200.5, BUILTIN_FORMATS[44]), -1200.5),
        ("x", (0, BUILTIN_FORMATS[43]), 0),
        ("x", (-5, "0;[Red]0"), -5),
        ("x", (-0.125, "+0.0%;-0.0%"), -0.125),
        ("x", (1.125, '"$"0.000'), 1.125),
        ("x", (45_600, '#,##0,"K"'), 45_600),
        ("x", (123_456.7, "0.0E+00"), 123_456.7),
        ("x", (1.5, "# ?/?"), 1.5),
        ("x", (7, "@"), 7),
        (
            "x",
            (1_234_567, '[>=10000000]"$"##\\,##\\,##\\,##0;[>=100000]"$"##\\,##\\,##0;0'),
            1_234_567,
        ),
        ("approved", (1, '[=1]"No";[=2]"Yes"'), False),
        ("external_id", (123, "[<=99999]00000;00000-0000"), "00123"),
        ("external_id", (123, "000000"), "000123"),
        ("external_id", (12_345_678, "000\\-00\\-0000"), "012-34-5678"),
        ("external_id", (1234, "0\\.000"), "1.234"),
        ("external_id", (42, '"L-"0000'), "L-0042"),
        ("external_id", (1_234_567_890_123, "#,##0"), "1234567890123"),
        ("decided_at", (datetime.fromisoformat("2015-09-17"), "mmm-yy"), "2015-09-17T00:00:00Z"),
    ],
)
def test_a_workbooks_cell_is_read_as_it_is_meant(tmp_path, name, cell, value):
    assert read(tmp_path, workbook([name, "y"], [cell, 1]), name) == ([value], [])


@pytest.mark.parametrize("code", ['[$€-407]#,##0,"K"', '[>=1000]"₹"#,##0;0'])
def test_no_format_hides_another_currency(tmp_path, code):
    values, [(_, cause)] = read(tmp_path, workbook(["x", "y"], [(410_000, code), 1]))
    assert (values, "another currency" in cause) == ([], True)


@pytest.mark.parametrize(
    ("scale", "suspect", "fine"),
    [("fraction", "45", "1.1"), ("points", "0.1\n0.2\n0.3\n0.4\n0.5", "0.5")],
)
def test_bare_numbers_that_look_like_the_other_scale_are_asked_about(new_api, scale, suspect, fine):
    api = new_api()
    api.put("/v1/schema", {"fields": {"dti": NUMBER | {"percent": scale, "missing_codes": [99]}}})
    for cells in ("43%", fine, "99", "450%"):
        api.upload(f"dti\n{cells}\n")
    assert "Write them with %" in api.upload(f"dti\n{suspect}\n", status=422)["detail"]
    api.upload(f"dti\n{suspect}\n", f"percent={scale}")


def test_a_formatted_number_settles_no_decimal_mark_for_cells_of_text(tmp_path):
    content = workbook(["x", "y"], ["1.000", (0.125, "0.0%")])
    with pytest.raises(Invalid, match="two ways"):
        read(tmp_path, content)
    assert [read(tmp_path, content, x, decimal="comma")[0] for x in "xy"] == [[1000], [0.125]]


def test_a_merged_date_holds_for_each_of_its_rows(tmp_path):
    rows = [[date(2024, 3, 1), 1], [None, 2], [None, 3], [None, 4]]
    values, _ = read(tmp_path, workbook(["decided_at", "y"], *rows, merged=["A2:A4"]), "decided_at")
    assert values == ["2024-03-01T00:00:00Z"] * 3 + [None]


def test_a_workbook_that_counts_from_1904_has_its_dates_and_no_day_numbers(tmp_path):
    rows = [[date(2024, 3, 1), 1], [43_890, 2]]
    content = workbook(["decided_at", "y"], *rows, epoch=CALENDAR_MAC_1904)
    values, [(row, cause)] = read(tmp_path, content, "decided_at")
    assert (values, row, "1904" in cause) == (["2024-03-01T00:00:00Z"], 3, True)


def test_impossible_dates_and_durations_are_bad_cells_and_rounding_is_noted(new_api):
    api = new_api()
    api.put("/v1/schema", {"fields": {"x": NUMBER, "y": NUMBER}})
    cells = [(3e9, "[h]:mm"), (-1e12, "yyyy-mm-dd"), (0.5, "[h]:mm"), (2.5, "0")]
    result = api.upload(workbook(["x", "y"], *([x, 1] for x in cells)), "skip_invalid=true")
    assert (result["rejected"], api.stored()) == (3, [{"x": 3, "y": 1}])
    assert result["notes"][0].startswith('A format rounds the numbers under "x".')


def book_of(write):
    rows = (f"{n},{write(n % 66 + 5)},{n % 66 + 5 + n % 7 < 45}\n" for n in range(300))
    return "external_id,dti,approved\n" + "".join(rows)


def test_the_first_import_settles_a_fields_scale_for_every_later_file(api):
    api.put("/v1/schema", {"fields": {"dti": NUMBER}})
    api.upload("external_id,dti\nA,43%\n", "percent=points&dry_run=true")
    assert "percent" not in api.get("/v1/schema")["fields"]["dti"]
    api.upload("external_id,dti\nA,43%\n", "percent=points")
    api.upload("external_id,dti\nB,36%\n")
    api.upload(workbook(["external_id", "dti"], ["C", (0.95, "0%")]))
    assert [x["dti"] for x in api.stored()] == [43, 36, 95]
    assert api.upload("dti\n5%\n", "percent=fraction", 422)["code"] == "percent_conflict"
    flipped = api.put("/v1/schema", {"fields": {"dti": NUMBER | {"percent": "fraction"}}})
    assert codes(flipped["warnings"]) == {"percent_changed"}
    # Without its scale, the stored values still show that the field holds no fractions.
    api.put("/v1/schema", {"fields": {"dti": NUMBER}})
    assert "go up to 95" in api.upload("external_id,dti\nD,36%\n", status=422)["detail"]


@pytest.mark.parametrize(
    ("write", "option", "read_as"),
    [
        ("{}%".format, "--percent points", 95),
        ("{}%".format, "", 0.95),
        (lambda n: n / 100, "", 0.95),
        (str, "", None),
    ],
)
def test_a_percentage_is_scored_on_the_scale_of_the_training_records(
    command, write, option, read_as
):
    command("schema set -", input=json.dumps({"fields": {"dti": NUMBER}}))
    command(f"import - {option}", input=book_of(write))
    command("train --promote")
    Path("next.csv").write_text("dti\n95%\n")
    Path("next.xlsx").write_bytes(workbook(["dti"], [(0.95, "0%")]))
    if not read_as:
        assert "--percent points" in command.fails("predict next.xlsx")
        # A later import settles it for the version that is live, too.
        command("import - --percent points", input="external_id,dti\nlater,12%\n")
    for name in ("next.csv", "next.xlsx"):
        [prediction] = command.json(f"predict {name}")
        assert (prediction["dti"], prediction["decision"]) == (read_as or 95, "decline")
