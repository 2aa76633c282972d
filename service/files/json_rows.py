"""Reads rows from JSON Lines, or from JSON: an object, a list, or a list inside an object."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, repeat
from typing import Any

import orjson

from service.domain import limits
from service.domain.errors import Invalid, Malformed
from service.domain.strict_json import parse_json, refuse_repeated_keys
from service.files.table import (
    LONGEST_LINE,
    FileTable,
    Row,
    check_cells,
    check_row_length,
    check_size,
    chunks_of,
    too_large,
)
from service.files.text import TextFile

# A row's number, its object, and its length in characters if that is known.
_Objects = Iterator[tuple[int, Any, int | None]]


def _lines(file: TextFile, is_checked: bool) -> _Objects:
    for number, line in enumerate(file.lines(), 1):
        if len(line) > limits.ROW_CHARACTERS:
            check_row_length(number, len(line), line)
        if not line.strip():
            continue
        try:
            item = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            raise Malformed("bad_json", f"Row {number} is not valid JSON: {error.msg}.") from None
        # With one colon to each key, no key can have come twice.
        if not is_checked and type(item) is dict and line.count(":") != len(item):
            refuse_repeated_keys(line, item, f"Row {number}")
        yield number, item, len(line)


def _is_json_lines(file: TextFile) -> bool:
    first, _, rest = file.read(2 * LONGEST_LINE).strip().partition("\n")
    return first.startswith("{") and first.rstrip().endswith("}") and rest.lstrip().startswith("{")


def read_json(file: TextFile) -> FileTable:
    if _is_json_lines(file):
        file.count_lines()
        return _table("jsonl", _lines(file, False), partial(_lines, file, True))
    check_size(file.path.stat().st_size, limits.JSON_FILE_BYTES, "A JSON file, unlike JSON Lines,")
    document = parse_json(file.read())
    if isinstance(document, dict):
        wrapped = [document.get(key) for key in ("applicants", "outcomes", "items")]
        document = next((items for items in wrapped if isinstance(items, list)), document)
    kind, items = ("object", [document]) if isinstance(document, dict) else ("json", document)

    def objects() -> _Objects:
        return zip(count(1), items, repeat(None))

    return _table(kind, objects(), objects)


def _table(kind: str, first_pass: _Objects, objects: Callable[[], _Objects]) -> FileTable:
    keys: dict[str, Any] = {}
    last = 0
    for last, item, _ in first_pass:
        if not isinstance(item, dict):
            raise Invalid("not_an_object", f"Row {last} is not a JSON object.")
        keys |= item
        if len(keys) > limits.FILE_COLUMNS:
            raise too_large(f"Row {last}", limits.FILE_COLUMNS, "columns")
        if last > limits.FILE_ROWS:
            raise too_large("The file", limits.FILE_ROWS, "rows")

    def rows() -> Iterator[Row]:
        for number, item, length in objects():
            cells = list(map(item.get, keys))
            if length is None or length > limits.CELL_CHARACTERS:
                length = check_cells(number, cells)
            yield number, cells, length

    return FileTable(kind, list(keys), lambda: chunks_of(rows(), len(keys)), last)
