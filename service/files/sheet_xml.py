"""Reads what openpyxl skips when it streams: uncalculated formulas, hidden rows, merged cells."""

import zipfile
from dataclasses import dataclass, field
from functools import partial
from xml.etree import ElementTree

from openpyxl.utils.cell import column_index_from_string, range_boundaries

_SIGNS = [
    sign.replace(b'"', quote)
    for sign in (b"mergeCell", b"/f>", b":f>", b"<f ", b":f ", b'hidden="1', b'hidden="t')
    for quote in (b'"', b"'")
]
_TRUE = ("1", "true")


@dataclass
class SheetDetails:
    # Each cell's row and column. Here and below, both count from 1.
    uncalculated: list[tuple[int, int]] = field(default_factory=list)
    # Each range's left, top, right and bottom.
    merged: list[tuple[int, ...]] = field(default_factory=list)
    hidden_rows: list[int] = field(default_factory=list)


def _sheet_path(archive: zipfile.ZipFile, book: ElementTree.Element, sheet: str) -> str:
    entry = next(x for x in book.iterfind(".//{*}sheet") if x.get("name") == sheet)
    link = next(value for name, value in entry.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {x.get("Id"): x.attrib["Target"] for x in links}[link]
    return target[1:] if target.startswith("/") else "xl/" + target.removeprefix("xl/")


def _has_markers(archive: zipfile.ZipFile, name: str) -> bool:
    """Most sheets have no marker, and are spared the slow second parse."""
    with archive.open(name) as part:
        tail = b""
        for block in iter(partial(part.read, 1 << 20), b""):
            if any(map((tail + block).__contains__, set(_SIGNS))):
                return True
            tail = block[-20:]
    return False


def _is_uncalculated(cell: ElementTree.Element, is_stale: bool) -> bool:
    parts = {child.tag.rpartition("}")[2]: child.text for child in cell}
    if "f" not in parts or "is" in parts:
        return False
    # Text can be calculated and empty. A writer that calculates nothing stores 0.
    is_blank = not parts.get("v") and not ("v" in parts and cell.get("t") == "str")
    return is_blank or (is_stale and parts["v"] == "0")


def sheet_details(archive: zipfile.ZipFile, sheet: str) -> SheetDetails:
    book, found = ElementTree.fromstring(archive.read("xl/workbook.xml")), SheetDetails()
    if not _has_markers(archive, name := _sheet_path(archive, book, sheet)):
        return found
    is_stale = any(x.get("fullCalcOnLoad") in _TRUE for x in book.iterfind("{*}calcPr"))
    number = 0
    with archive.open(name) as part:
        for _, element in ElementTree.iterparse(part):
            if (tag := element.tag.rpartition("}")[2]) == "mergeCell":
                found.merged.append(tuple(x or 1 for x in range_boundaries(element.attrib["ref"])))
            if tag != "row":
                continue
            # A row or a cell that states no position follows the one before it.
            number, column = int(element.get("r", number + 1)), 0
            if element.get("hidden") in _TRUE:
                found.hidden_rows.append(number)
            for cell in element:
                letters = cell.get("r", "").rstrip("0123456789")
                column = column_index_from_string(letters) if letters else column + 1
                if _is_uncalculated(cell, is_stale):
                    found.uncalculated.append((number, column))
            element.clear()
    return found
