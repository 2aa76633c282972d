"""A large file is sorted on disk and stored in slices. Here a slice is only a few rows."""

import json
import random
from pathlib import Path

import pytest

from service.files import external_sort, table, temp_file

SCHEMA = {"fields": {"x": {"type": "number"}}}


@pytest.fixture
def lender(api, monkeypatch):
    monkeypatch.setattr(table, "_CHUNK_ROWS", 4)
    monkeypatch.setattr(external_sort, "_SLICE_ROWS", 10)
    monkeypatch.setattr(external_sort, "_PARTS_TO_A_SLICE", 3)
    api.put("/v1/schema", SCHEMA)
    return api


def shuffled(header, lines):
    return "\n".join([header, *random.Random(0).sample(lines, len(lines))])


def test_records_and_loans_keep_the_files_order(lender):
    """Reports go by the newest records, which are those with the highest ids."""
    lender.upload("external_id,x\nc,0\n50,0\nb,0")
    content = shuffled("external_id,x,defaulted", [f"{n},{n},no" for n in range(120)])
    assert lender.upload(content)["created"] == 119
    lender.post("/v1/applicants", {"external_id": "last", "x": 0}, 201)
    ids = [line.split(",")[0] for line in content.splitlines()[1:]]
    expected = ["c", "50", "b", *(x for x in ids if x != "50"), "last"]
    assert [x["external_id"] for x in lender.stored()] == expected
    assert list(lender.outcomes()) == ids


def test_rows_that_are_alike_in_the_shared_columns_are_paired_in_order(lender):
    names = ("x", "y", "old", "new")
    lender.put("/v1/schema", {"fields": {x: {"type": "number", "required": False} for x in names}})
    for last in ("old", "new"):
        result = lender.upload("\n".join([f"x,y,{last}", *(f"{n % 90},1,{n}" for n in range(120))]))
    assert result["updated"] == 120
    assert [(x["old"], x["new"]) for x in lender.stored()] == [(n, n) for n in range(120)]


def test_the_first_row_with_an_id_counts_however_far_apart_the_others_are(lender):
    ids = [*range(60), *[7] * 30, *range(60, 0, -1)]
    content = "\n".join(["external_id,x", *(f"{n},{row}" for row, n in enumerate(ids, 2))])
    result = lender.upload(content, "skip_invalid=true")
    [repeats] = result["errors"]["external_id"]
    assert (repeats["count"], [x["row"] for x in repeats["examples"]]) == (89, [62, 63, 64])
    assert [x["x"] for x in lender.stored()] == [ids.index(n) + 2 for n in range(61)]


def test_equal_rows_with_no_id_are_all_kept_and_recognised_again(lender):
    lines = [*map(str, range(50)), *["7"] * 70]
    assert lender.upload("\n".join(["x", *lines]))["created"] == 120
    again = lender.upload(shuffled("x", [*lines, "7"]))
    assert (again["created"], again["unchanged"]) == (1, 120)
    assert lender.upload(lender.get("/v1/applicants?format=csv"))["unchanged"] == 121


def test_a_loans_reports_stay_together(lender):
    lender.upload(shuffled("external_id,x,approved", [f"{n},1,yes" for n in range(8)]))
    days = [f"2024-{month:02}-01" for month in range(1, 13)]
    tape = [f"{n},{day},{n}" for n in range(8) for day in days]
    content = shuffled("external_id,as_of,days_past_due", tape)
    assert lender.upload_outcomes(content, "correct=true")["rejected"] == 0
    for n in range(8):
        assert sorted(lender.history(str(n))) == [(day, None, n) for day in days]
    assert list(lender.outcomes()) == [*{x[0]: 0 for x in content.splitlines()[1:]}]


def test_a_full_temporary_folder_is_named_and_nothing_is_stored(command, monkeypatch):
    command("schema set -", input=json.dumps(SCHEMA))
    monkeypatch.setattr(temp_file, "TemporaryFile", lambda: Path("/dev/full").open("rb+"))  # noqa: SIM115
    Path("book.csv").write_text("x\n1")
    error = command.fails("import book.csv")
    assert "TMPDIR" in error
    assert "database" not in error
    assert command("export applicants").stdout.count("\n") == 1
