"""Recognises the rows of a report that are not records: a header, units, totals and remarks."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from itertools import filterfalse, islice
from typing import Any

from service.domain.errors import Invalid
from service.domain.schema.vocabulary import words
from service.domain.text import quoted
from service.files.cells import is_blank, is_missing
from service.files.currencies import is_money
from service.files.headers import header_key

_NUMBER = re.compile(r"[^\w]{0,4}\d[\d.,'/: \xa0-]*[^\w]{0,3}")
_LINE_MARKS = "-–—=_+*`"
_YEAR = re.compile(r"(19|20)\d\d(\.0)?")


def _is_number(cell: Any) -> bool:
    return bool(_NUMBER.fullmatch(str(cell).strip()[:100]))


def _filled(cells: Sequence[Any]) -> list[str]:
    return [str(cell).strip() for cell in cells if not is_blank(cell)]


def require_header(
    header: Sequence[str], below: Sequence[Sequence[Any]], expected: Collection[str]
) -> None:
    """Refuses a header that looks like a record. Headers are known names, or stand over numbers."""
    below = [row for row in below if list(row) != list(header)]
    like_a_header = like_a_record = 0
    for at, cell in enumerate(header):
        if is_missing(cell):
            continue
        values = [str(x[at]).strip() for x in below if at < len(x) and not is_missing(x[at])]
        if header_key(cell) in expected and cell not in values:
            like_a_header += 1
        elif _is_number(cell):
            like_a_record += not _YEAR.fullmatch(cell)
        elif cell in values:
            like_a_record += 1
        elif values and all(map(_is_number, values)):
            like_a_header += 1
    if like_a_record > 2 * like_a_header:
        raise no_header()


def no_header() -> Invalid:
    return Invalid("no_header", "The file has no header row that names its columns. Add one.")


def holds_units(cells: Sequence[Any], next_row: Sequence[Any]) -> bool:
    """Recognises a row such as `,USD,years` that has numbers under it."""
    filled = [text for text in _filled(cells) if not is_missing(text)]
    if any(map(_is_number, filled)):
        return False
    units = [
        at
        for at, text in enumerate(str(cell).strip() for cell in cells)
        if re.fullmatch(r"%|[(\[].*[)\]]", text)
        or words("unit").occur_in(text)
        or any(map(is_money, re.split(r"[ /]", text)))
    ]
    return 2 * len(units) > len(filled) and any(
        at < len(next_row) and re.search(r"\d", str(next_row[at])) for at in units
    )


@cache
def _total_label(*meanings: str) -> re.Pattern[str]:
    entries = "|".join(map(re.escape, words(*meanings).entries)).replace("\\ ", "[ -]?")
    return re.compile(rf"\s*(?:{entries})\b", re.IGNORECASE)


def holds_totals(cells: Sequence[Any], width: int, is_last: bool) -> bool:
    """Recognises a label such as Total, followed only by numbers. Total Motors is a firm's name."""
    label, *rest = _filled(cells)
    found = (_total_label("total", "summary") if is_last else _total_label("total")).match(label)
    if not found or not all(re.search(r"\d", cell) for cell in rest):
        return False
    is_bare, has_gaps = not label[found.end() :].strip(": "), len(rest) + 1 < width
    return ":" in label or (is_bare and (has_gaps or is_last))


def _is_remark(cell: Any) -> bool:
    """Recognises a sentence, or the row count that a database prints."""
    text = str(cell).strip()
    is_prose = len(re.findall(r"[^\W\d_]{2,}", text)) >= 3 and text.count(" ") >= 2
    is_labelled = re.match(r"[^\W\d_][^:]*: |\(\d+ \w+\)$", text)
    # A row with another separator is one cell too, and must be refused.
    return bool(is_prose or is_labelled) and len(re.findall(r"[,;\t|]", text)) < 2


@cache
def total_label() -> str:
    """A short pattern for RE2. It matches at least the cells that start with a word for Total."""
    starts = {re.escape(re.split("[ -]", word)[0][:3]) for word in words("total").entries}
    return f"(?i)^\\W*(?:{'|'.join(sorted(starts))})"


def non_data_row(cells: Sequence[Any], width: int, start: int) -> str | None:
    """Describes a row that is not a record. `start` is the index of the first header."""
    first = next(filterfalse(is_blank, cells))
    if type(first) is not str:
        return None
    if _total_label("total").match(first) and holds_totals(cells, width, is_last=False):
        return "totals"
    # A line may be drawn across the table, and a row of units may have only dashes.
    if first[0] in _LINE_MARKS and not "".join(_filled(cells)).strip(_LINE_MARKS):
        return "no values"
    is_alone = width > 1 and len(list(islice(filterfalse(is_blank, cells), 2))) == 1
    if is_alone and first in cells[: start + 1] and _is_remark(first):
        return f"only the remark {quoted(first.strip())}"
    return None
