"""Values as a person types them into a control, and as a control shows them."""

import csv
import io
import re
from typing import Any

from service.domain.checks import folded, number_fault
from service.domain.schema.fields import Field
from service.files.cells import BadCell, is_no_value, truth_of
from service.files.numbers import NumberColumn, written
from service.learning.terms import plain

# Commas are part of numbers, so they cannot separate values.
_SEPARATOR = ";"


def read_number(text: str, currency: str, is_share: bool = False) -> int | float:
    """As the importer reads a cell. With no column around it to settle a doubt, it asks."""
    readings, unit, likely = written(text, currency)
    if is_no_value(text) or not (readings or unit):
        raise BadCell("Must be a number, written out in digits.")
    column = NumberColumn("fraction", currency)
    column.mark = likely if likely in readings else None
    candidates = sorted({float(reading) for reading in readings.values()})
    if len(candidates) > 1 and not column.mark:
        either = " or ".join(as_text(x) + "%" * (unit == "%") for x in candidates)
        raise BadCell(f"Can be read in two ways. Write {either}.")
    number = column.read(text) or 0.0
    if fault := number_fault(number):
        raise BadCell(fault)
    if unit == "%" and number and not is_share:
        either = f"{as_text(number)} or {as_text(candidates[0])}"
        raise BadCell(f"Write it without %, on the scale of your records: {either}.")
    return int(number) if number.is_integer() else number


def read_value(text: str, field: Field, currency: str) -> Any:
    """What is no value of a category stays text, for the field's own check to refuse."""
    if field.is_missing_word(text):
        return text
    if field.is_numeric:
        return read_number(text, currency)
    if field.type == "boolean":
        if (truth := truth_of(text)) is None:
            raise BadCell("Must be yes or no.")
        return truth
    alike = [value for value in field.values if folded(value) == folded(text)]
    return alike[0] if len(alike) == 1 else text


def read_list(text: str, of_numbers: bool = False) -> list[str]:
    if of_numbers and re.search(r",|\d[^\S\r\n]+\d", text):
        raise BadCell("Separate the numbers with semicolons, and put no comma or space in them.")
    try:
        [items] = csv.reader([text], delimiter=_SEPARATOR, skipinitialspace=True, strict=True)
    except csv.Error:
        raise BadCell('Must be a list on one line, such as: one; two; "with ; in it".') from None
    return [item.strip() for item in items if item.strip()]


def as_text(value: object) -> str:
    """A spelling that reads back as the same value."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        # 1.125 could be 1125, and 1.1250 could not.
        return plain(value) + "0" * (
            len(written(plain(value), None).readings) > 1 and value % 1 > 0
        )
    if isinstance(value, list | tuple):
        return f"{_SEPARATOR} ".join(_quoted(as_text(item)) for item in value)
    return "" if value is None else str(value)


def _quoted(item: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=_SEPARATOR, lineterminator="").writerow([item])
    return text.getvalue()
