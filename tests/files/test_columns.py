"""Each step that works by column gives what a plain loop over the cells would."""

import csv
import io
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.domain.book.imports import ReadOptions
from service.domain.book.records import canonical
from service.domain.errors import Invalid
from service.domain.schema.validation import parse_schema
from service.files import table
from service.files.cells import PLAIN_ID, BadCell, escaped, read_id, unambiguous
from service.files.columns import bare_numbers, matches
from service.files.dates import iso_timestamps, read_date
from service.files.formats import open_table
from service.files.numbers import NumberColumn
from service.files.reader import Reader
from service.files.writer import OutputColumn, write_table


def texts(*pieces, size=5):
    return st.lists(st.sampled_from(pieces), max_size=size).map("".join)


def column(cells):
    return st.lists(cells, min_size=1, max_size=6)


CELL = texts("a", "1", " ", '"', '""', ",", "\n", "\r", "\ufeff", "é", size=3)
QUOTED = CELL.map(lambda cell: '"' + cell.replace('"', '""') + '"')
LINE = st.tuples(QUOTED | st.just("7"), QUOTED).map(",".join) | st.lists(CELL, max_size=3).map(
    ",".join
)


@settings(max_examples=200)
@given(
    st.lists(LINE, max_size=8), st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from([1, 2, 99])
)
@pytest.mark.slow
def test_a_file_splits_as_in_pythons_csv_wherever_its_blocks_end(
    tmp_path_factory, lines, end, size
):
    content = end.join(["sep=,", "left,right", "1,2", *lines])
    (path := tmp_path_factory.getbasetemp() / "split").write_bytes(content.encode())
    # The last row is this mark, unless a quote is still open.
    *expected, last = csv.reader(io.StringIO(content + "\nend", newline=""), skipinitialspace=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "_CHUNK_ROWS", size)
        chunks = open_table(path, {"left", "right"}, ReadOptions()).all_chunks()
        if last != ["end"]:
            with pytest.raises(Invalid, match=f"Row {len(expected) + 1} opens a quote"):
                list(chunks)
            return
        found = [x for chunk in chunks for x in zip(chunk.numbers, chunk.rows(), strict=True)]
    for _, row in (numbered := list(enumerate(expected, 1))):
        while len(row) > 2 and not row[-1].strip():
            row.pop()
    assert [x for x in found if any(x[1])] == [x for x in numbered if any(x[1])][2:]


@given(
    column(texts("0", "7", "12", "-", ".", ",", "e", "+", " ", "inf")),
    st.sampled_from([None, "point", "comma"]),
)
def test_a_cast_number_is_the_number_that_the_cell_reader_gives(cells, mark):
    reader = NumberColumn("points", "USD")
    reader.mark = mark
    for cell, number in zip(cells, bare_numbers(pa.array(cells), mark), strict=True):
        assert number == reader.read(cell) if not np.isnan(number) else not cell.isdigit()


@given(column(texts("1", "A", "na", "E", "+", ".", "-", "'", " ", "e\u0301", "\n")))
def test_a_plain_id_is_one_that_the_cell_reader_leaves_alone(cells):
    plain = np.array(cells, object)[matches(pa.array(cells), PLAIN_ID)].tolist()
    assert list(map(read_id, plain)) == plain


DAYS = st.sampled_from(["2024-02-29", "2023-02-29", "0000-01-01", "1999-12-31", "2024-1-5"])
TIMES = st.sampled_from(
    ["", "T23:59:59", " 00:00:00.999", "T10:00:00Z", "T24:00:00", "T01:00:00+05:00"]
)


@given(column(st.tuples(DAYS, TIMES).map("".join)))
def test_a_cast_date_is_the_date_that_the_cell_reader_gives(cells):
    for cell, cast in zip(cells, iso_timestamps(pa.array(cells)), strict=True):
        expected = None
        with suppress(BadCell):
            expected = read_date(cell, None, True)
        assert cast in (None, expected)
    assert iso_timestamps(pa.array(["2024-02-29"])).tolist() == ["2024-02-29T00:00:00Z"]


def cell_by_cell(value):
    if type(value) in (int, float):
        return unambiguous(str(canonical(value)))
    return "" if value is None else str(value).lower() if type(value) is bool else escaped(value)


NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.decimals(-2000, 2000, places=3).map(
    float
)
WORDS = texts(
    "=", "-", "'", '"', ",", "\n", " ", "\xa0", "unknown", "NA", "1", "1E+5", "#REF!", "letters"
)


@settings(max_examples=200)
@given(
    st.one_of(*(column(x | st.none()) for x in (NUMBERS, WORDS, NUMBERS | WORDS | st.booleans())))
)
@pytest.mark.slow
def test_csv_is_written_as_pythons_csv_would_write_each_escaped_cell(values):
    csv.writer(expected := io.StringIO()).writerows(
        [["a", "b"], *([cell_by_cell(x)] * 2 for x in values)]
    )
    written = write_table([OutputColumn("a"), OutputColumn("b")], [[values, values]], "csv")
    assert b"".join(written).decode() == expected.getvalue()


@pytest.mark.parametrize("size", [1, 3, 1000])
def test_errors_and_notes_name_the_same_rows_in_chunks_of_any_size(tmp_path, monkeypatch, size):
    monkeypatch.setattr(table, "_CHUNK_ROWS", size)
    rows = ["a,0", '"b\nb",1.200', "", "c,lots", "Subtotal:,9", "d,12%", "e,5,6", "f,2.5", "g"]
    (path := tmp_path / "file").write_text("\n".join(["external_id,x", *rows * 2, "Total,9"]))
    reader = Reader(path, parse_schema({"fields": {"x": {"type": "number"}}}), ReadOptions())
    valid = [pair for x in reader for pair in zip(x.numbers, x.column("x"), strict=True)]
    assert valid == [(2, 0), (3, 1.2), (9, 2.5), (11, 0), (12, 1.2), (18, 2.5)]
    causes = dict(reader.errors.by_row())
    assert list(causes) == [5, 7, 8, 10, 14, 16, 17, 19]
    assert causes[7] == causes[16] == "x: The column mixes percentages with bare numbers."
    assert [x.split()[3] for x in reader.table.skipped] == ["6,", "15,", "20,"]


def test_every_bare_number_after_a_percentage_is_an_error(tmp_path):
    (path := tmp_path / "file").write_text("x\n12%\n5\n0\n7\n")
    reader = Reader(path, parse_schema({"fields": {"x": {"type": "number"}}}), ReadOptions())
    assert [x for rows in reader for x in rows.column("x")] == [0.12, 0]
    assert [row for row, _ in reader.errors.by_row()] == [3, 5]
