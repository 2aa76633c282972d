"""What the workbook's parser passes over: error cells, formulas with no value, hidden rows."""

import zipfile
from dataclasses import dataclass, field
from functools import partial
from xml.etree import ElementTree

from service.files.cells import UNCALCULATED

_SIGNS = [
    sign.replace(b'"', quote)
    for sign in (b'="e"', b"/f>", b":f>", b"<f ", b":f ", b'hidden="1', b'hidden="t')
    for quote in (b'"', b"'")
]
_TRUE = ("1", "true")


@dataclass
class Flaws:
    # The text to put in a cell's place, by its row and then its column, both from 1.
    cells: dict[int, dict[int, str]] = field(default_factory=dict)
    hidden_rows: list[int] = field(default_factory=list)


def column_number(letters: str) -> int:
    places = enumerate(reversed(letters.upper()))
    return int(sum((ord(letter) - 64) * 26**power for power, letter in places))


def _part_of(archive: zipfile.ZipFile, book: ElementTree.Element, sheet: str) -> str:
    entry = next(x for x in book.iterfind(".//{*}sheet") if x.get("name") == sheet)
    link = next(value for name, value in entry.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {x.get("Id"): x.attrib["Target"] for x in links}[link]
    return target[1:] if target.startswith("/") else "xl/" + target.removeprefix("xl/")


def _has_signs(archive: zipfile.ZipFile, name: str) -> bool:
    """Most sheets have none, and are spared the slow second reading."""
    with archive.open(name) as part:
        tail = b""
        for block in iter(partial(part.read, 1 << 20), b""):
            if any(map((tail + block).__contains__, set(_SIGNS))):
                return True
            tail = block[-20:]
    return False


def _flaw_of(cell: ElementTree.Element, is_stale: bool) -> str | None:
    parts = {child.tag.rpartition("}")[2]: child.text for child in cell}
    if cell.get("t") == "e":
        return parts.get("v") or UNCALCULATED
    if "f" not in parts or "is" in parts:
        return None
    # Text can be calculated and empty. A writer that calculates nothing stores 0.
    is_blank = not parts.get("v") and not ("v" in parts and cell.get("t") == "str")
    return UNCALCULATED if is_blank or (is_stale and parts["v"] == "0") else None


def flaws_of(archive: zipfile.ZipFile, sheet: str) -> Flaws:
    book, flaws = ElementTree.fromstring(archive.read("xl/workbook.xml")), Flaws()
    if not _has_signs(archive, name := _part_of(archive, book, sheet)):
        return flaws
    is_stale = any(x.get("fullCalcOnLoad") in _TRUE for x in book.iterfind("{*}calcPr"))
    number = 0
    with archive.open(name) as part:
        for _, row in ElementTree.iterparse(part):
            if row.tag.rpartition("}")[2] != "row":
                continue
            # A row or a cell that states no place follows the one before.
            number, column = int(row.get("r", number + 1)), 0
            if row.get("hidden") in _TRUE:
                flaws.hidden_rows.append(number)
            for cell in row:
                column = column_number(cell.get("r", "").rstrip("0123456789")) or column + 1
                if flaw := _flaw_of(cell, is_stale):
                    flaws.cells.setdefault(number, {})[column] = flaw
            row.clear()
    return flaws
