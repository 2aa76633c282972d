import subprocess
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from service.domain import limits
from tests.support.at_limits import cap, workbook, workbook_of
from tests.support.server import CREDITLINE, environment

HEADER = "annual_income,years_in_residence,years_in_job,current_debt\n"
TEXT = '<c t="inlineStr"><is><t>{}</t></is></c>'


def sparse(path):
    with path.open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)


def bomb(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/workbook.xml", "w") as part,
    ):
        for _ in range(limits.WORKBOOK_UNPACKED_BYTES // limits.MEGABYTE + 1):
            part.write(bytes(limits.MEGABYTE))


def far_cell(path):
    book = openpyxl.Workbook()
    book.active.append(HEADER.strip().split(","))
    book.active["ZZ1000000"] = 1
    book.save(path)


def unplaced_cells(path):
    cell, head = "<c><v>1</v></c>", "".join(TEXT.format(x) for x in HEADER.strip().split(","))
    path.write_bytes(
        workbook_of(f"<row>{head}</row><row>{cell * 1000}</row>" + f"<row>{cell}</row>" * 100_000)
    )


def parquet(rows, columns=1, cell="1", **options):
    """Writes one cell many times over, which takes almost no room."""

    def write(path):
        cells = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [cell])
        cells = cells.dictionary_decode() if options else cells
        table = pa.table({f"c{n}": cells for n in range(columns)})
        pq.write_table(table, path, store_schema=False, compression="zstd", **options)

    return write


def many_cells(path):
    pq.write_table(pa.table({f"c{n}": pa.nulls(limits.FILE_ROWS) for n in range(220)}), path)


DELTA = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
CASES = {
    "Parquet rows": (parquet(limits.FILE_ROWS + 1), "5,000,000 rows"),
    "Parquet columns": (parquet(1, 1001), "1,000 columns"),
    "Parquet cells": (many_cells, "once unpacked, is over the limit of 1,024 MB"),
    "a repeated Parquet text": (parquet(limits.FILE_ROWS, cell="x" * 9_000), "1,024 MB"),
    "a long Parquet text": (parquet(50, cell="x" * 10_001), "row 1 is over the limit of 10,000"),
    "a Parquet text as differences": (parquet(20_000, 7, "x" * 9_000, **DELTA), "1,024 MB"),
    "file size": (sparse, "1,024 MB"),
    "rows": (
        lambda path: path.write_text(HEADER + "1,1,1,1\n" * (limits.FILE_ROWS + 2)),
        "5,000,000 rows",
    ),
    "columns": (
        lambda path: path.write_text(",".join(f"c{n}" for n in range(1001))),
        "1,000 columns",
    ),
    "cell": (lambda path: path.write_text(HEADER + "1" * 20_000 + ",1,1,1\n"), "10,000 characters"),
    "one endless line": (lambda path: path.write_text("a," * 40_000_000), "1,000,000 characters"),
    "nesting": (lambda path: path.write_text("[" * 1_000_000), "Not valid JSON"),
    "unpacked size": (bomb, "256 MB"),
    "one cell too many": (lambda path: path.write_bytes(workbook(500_001, 20)), "10,000,000 cells"),
    "a far cell": (far_cell, "10,000,000 cells"),
    "cells that do not say where they are": (unplaced_cells, "10,000,000 cells"),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(case, tmp_path, new_database):
    write, words = CASES[case]
    write(path := tmp_path / "file")
    command, settings = [CREDITLINE, "import", path], environment(new_database("sqlite"))
    run = subprocess.run(
        command, env=settings, preexec_fn=cap(500, seconds=15), capture_output=True, text=True
    )
    path.unlink()
    assert (run.returncode, words in run.stderr, "Traceback" in run.stderr) == (1, True, False), (
        run.stderr
    )
