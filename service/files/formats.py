"""Opens a file as a table. The file's content decides its format, and its name never does."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from service.domain import limits
from service.domain.book.imports import ReadOptions
from service.domain.errors import Invalid
from service.domain.strict_json import parse_json
from service.files.delimited import read_delimited
from service.files.json_rows import read_json
from service.files.parquet import read_parquet
from service.files.table import FileTable, check_size
from service.files.text import TextFile


def open_table(path: Path, expected: Collection[str], options: ReadOptions) -> FileTable:
    check_size(path.stat().st_size, limits.FILE_BYTES)
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"PK\x03\x04":
        # The import is here because openpyxl is slow to load.
        from service.files.workbook import read_workbook

        return read_workbook(path, expected, options.sheet)
    if signature in (b"PAR1", b"PARE"):
        return read_parquet(path)
    if signature == b"\xd0\xcf\x11\xe0":
        raise Invalid(
            "unreadable_file",
            "This workbook is an old xls, or has a password. Save it as plain xlsx.",
        )
    text = TextFile(path, options.encoding)
    opening = "".join(text.read(4096).split())
    if not opening:
        raise Invalid("empty_file", "The file is empty.")
    is_json = opening.startswith(("{", "[{", "[]", "[["))
    table = read_json(text) if is_json else read_delimited(text, expected)
    table.notes.extend(text.notes)
    return table


def read_document(path: Path, encoding: str | None) -> Any:
    """Reads a JSON file that a person may have edited: a schema, a policy or a version."""
    check_size(path.stat().st_size, limits.JSON_FILE_BYTES)
    return parse_json(TextFile(path, encoding).read())
