"""Reads the values that a person types into a control, and writes values back as text."""

import csv
import io
import math
import re
from decimal import Decimal
from typing import Any

from service.domain.schema.document import Percent
from service.domain.schema.fields import Field
from service.domain.text import folded
from service.domain.validation import number_error
from service.files.cells import BadCell, is_missing, parse_bool, unambiguous
from service.files.currencies import currency as currency_named
from service.files.numbers import GREATEST_LIKELY_FRACTION, NumberColumn, parse_number
from service.learning.terms import plain

# Commas are part of numbers, so they cannot separate values.
_SEPARATOR = ";"
# Below this, a number is shown with an exponent.
_TINY = 1e-12


def read_number(text: str, currency: str, percent: Percent | None = None) -> int | float:
    """Reads a number as the importer reads a cell, but refuses a number that is ambiguous."""
    readings, unit, likely = parse_number(text, currency)
    if is_missing(text) or not (readings or unit):
        raise BadCell("Must be a number, written out in digits.")
    # The console prints 62,000, which is ambiguous only if the currency has a decimal comma.
    if "," in text and not percent and currency_named(currency).home_mark == "point":
        likely = "point"
    column = NumberColumn(percent or "fraction", currency)
    column.mark = likely if likely in readings else None
    candidates = sorted({float(reading) for reading in readings.values()})
    if len(candidates) > 1 and not column.mark:
        either = " or ".join(as_text(x) + "%" * (unit == "%") for x in candidates)
        raise BadCell(f"Can be read in two ways. Write {either}.")
    number = column.read(text) or 0.0
    if error := number_error(number):
        raise BadCell(error)
    if unit == "%" and number and not percent:
        either = f"{as_text(number)} or {as_text(candidates[0])}"
        raise BadCell(f"Write it without %, on the scale of your records: {either}.")
    return int(number) if number.is_integer() else number


def read_share(text: str, currency: str, ambiguous_from: float = 1) -> int | float:
    """Reads a probability or a rate. Refuses a large bare number, which may mean a percentage."""
    share = read_number(text, currency, "fraction")
    if share >= ambiguous_from and parse_number(text, currency).unit != "%":
        # A phone's keypad for numbers has no %.
        meant, fraction = f"{as_text(share)}%", as_text(float(Decimal(plain(share)).scaleb(-2)))
        raise BadCell(
            f"Do you mean {meant}? Write {meant} or {fraction}. If not, write {share_text(share)}."
        )
    return share


def share_text(share: float) -> str:
    """Returns text that `read_share` reads back as the same share."""
    return as_text(share) if share < 1 else f"{Decimal(plain(share)).scaleb(2):f}%"


def read_value(text: str, field: Field, currency: str) -> Any:
    """An unknown value of a category stays text, so that the field's own check refuses it."""
    if field.is_missing_word(text):
        return text
    if field.percent == "fraction":
        is_a_code = text in map(as_text, field.missing_codes)
        return read_share(text, currency, math.inf if is_a_code else GREATEST_LIKELY_FRACTION)
    if field.is_numeric:
        return read_number(text, currency, field.percent)
    if field.type == "boolean":
        if (truth := parse_bool(text)) is None:
            raise BadCell("Must be yes or no.")
        return truth
    alike = [value for value in field.values if folded(value) == folded(text)]
    return alike[0] if len(alike) == 1 else text


def value_text(value: Any, field: Field | None) -> str:
    """Returns text that reads back as the same value of the field, or the same list of values."""
    if isinstance(value, list):
        return as_text([value_text(item, field) for item in value])
    is_share = field and field.percent == "fraction" and value not in field.missing_codes
    return share_text(value) if is_share and type(value) in (int, float) else as_text(value)


def read_list(text: str, of_numbers: bool = False) -> list[str]:
    if of_numbers and re.search(r",|\d[^\S\r\n]+\d", text):
        raise BadCell("Separate the numbers with semicolons, and put no comma or space in them.")
    try:
        [items] = csv.reader([text], delimiter=_SEPARATOR, skipinitialspace=True, strict=True)
    except csv.Error:
        raise BadCell('Must be a list on one line, such as: one; two; "with ; in it".') from None
    return [item.strip() for item in items if item.strip()]


def as_text(value: object) -> str:
    """Returns text that reads back as the same value."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        digits = f"{Decimal(plain(value)):f}" if abs(value) >= _TINY else plain(value)
        mantissa, *exponent = digits.partition("e")
        return "".join([unambiguous(mantissa), *exponent])
    if isinstance(value, list | tuple):
        return f"{_SEPARATOR} ".join(_quoted(as_text(item)) for item in value)
    return "" if value is None else str(value)


def _quoted(item: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=_SEPARATOR, lineterminator="").writerow([item])
    return text.getvalue()
