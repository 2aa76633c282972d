"""Parses dates as people write them. The order of day and month holds for a whole column."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from dateutil import parser

from service.domain import clock
from service.files.arrow import pa, pc
from service.files.cells import BadCell, is_missing
from service.files.columns import Cells, Objects, matches, texts_of

_YEAR_LAST = re.compile(r"(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4}|\d{2})(?!\d)(.*)")
_ISO = r"^[1-9]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d+)?Z?)?$"
_DAY_NUMBER = re.compile(r"\d{5}([.,]\d+)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
# Days from 1954 to 2119. A smaller or larger number is unlikely to be a date.
_SERIALS = (20_000, 80_000)
_ORDERS = ("dmy", "mdy")
_MONTH = re.compile(
    r"(?:[A-Za-z]{3,9}\.?[-/, ]*|\d{1,2}[-/])\d{4}|\d{4}[-/](?:\d{1,2}|[A-Za-z]{3,9})"
)
# dateutil reads UTC-05:00 as POSIX does, with the sign reversed.
_BEFORE_AN_OFFSET = re.compile(r"(?:UTC|GMT) ?(?=[-+]\d)", re.IGNORECASE)


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError("a zone's abbreviation can mean several offsets")
    return offset


def _full_year(year: int) -> int:
    """Gives a two-digit year its century. A book's dates do not lie far ahead."""
    latest = int(clock.now()[:4]) + 10
    return latest - (latest - year) % 100


def _parse_with_dateutil(text: str) -> datetime:
    """A month with its year stands for its first day."""
    text = _BEFORE_AN_OFFSET.sub("", text)
    # The parser fills gaps from a default, so two defaults expose a date that lacks a part.
    first, second = (
        parser.parse(text, default=datetime(year, month, month, tzinfo=UTC), tzinfos=_zone)
        for year, month in ((2000, 1), (2004, 3))
    )
    if first != second and not _MONTH.fullmatch(text):
        raise ValueError("the date is incomplete")
    return first if f"{first.year:04}" in text else first.replace(year=_full_year(first.year))


def date_readings(cell: str) -> dict[str, str]:
    """Returns the timestamp under each order of day and month that fits the text."""
    text, readings = cell.strip(), {}
    numeric = _YEAR_LAST.fullmatch(text)
    for order in _ORDERS:
        with suppress(ValueError, OverflowError):
            if numeric:
                day, month = (numeric[1], numeric[2])[:: 1 if order == "dmy" else -1]
                year = int(numeric[3])
                full = year if len(numeric[3]) == 4 else _full_year(year)
                timestamp = _parse_with_dateutil(
                    f"{date(full, int(month), int(day))} {numeric[4].lstrip('T, ')}"
                )
            else:
                timestamp = _unambiguous(text)
            readings[order] = clock.timestamp(timestamp)
    return readings


def _unambiguous(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if _DAY_NUMBER.fullmatch(text):
        days = float(text.replace(",", "."))
        if _SERIALS[0] < days < _SERIALS[1]:
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(days * 86_400))
    if len(text) > 60 or not (re.search(r"^\d{4}\D|[A-Za-z]{3}", text) or _MONTH.fullmatch(text)):
        raise ValueError("no date")
    return _parse_with_dateutil(text)


def iso_timestamps(cells: Cells) -> Objects:
    """Casts the cells that are ISO dates, or ISO times in UTC. Every other cell gives None."""
    texts = texts_of(cells)
    to_seconds = pc.utf8_slice_codeunits(pc.if_else(matches(texts, _ISO), texts, None), 0, 19)
    try:
        stamps = to_seconds.cast(pa.timestamp("s")).cast("string")
    except pa.ArrowInvalid:
        # There is a day such as 30 February, which `read_date` will name.
        return np.full(len(cells), None)
    return np.array(pc.binary_join_element_wise(pc.replace_substring(stamps, " ", "T"), "Z", ""))


def read_date(cell: Any, order: str | None, has_day_numbers: bool) -> str | None:
    if is_missing(cell):
        return None
    if not has_day_numbers and _DAY_NUMBER.fullmatch(str(cell).strip()):
        raise BadCell("Is a bare day number in a workbook that counts from 1904. Make it a date.")
    readings = date_readings(str(cell).removesuffix(".0"))
    if not readings:
        raise BadCell("Must be a date, such as 2026-03-31.")
    if (timestamp := readings.get(order or next(iter(readings)))) is None:
        raise BadCell(f"Does not fit the rest of the column, whose order is {order}.")
    return timestamp
