"""Reads cells that hold an id, a category or a yes or no, and recognises missing values."""

import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any

from service.domain.book.records import canonical
from service.domain.schema.fields import Field
from service.domain.schema.vocabulary import as_name, words
from service.domain.text import folded, listed, quoted
from service.domain.validation import normal_id, text_error

# These words usually mean a missing value, but each can also be a category's value.
AMBIGUOUS_WORDS = frozenset({"none", "nil", "unknown", "missing", "na"})
_MISSING = {"", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "(null)", "(blank)"}
_MISSING |= {"-", "--", "–", "—", "?", ".", "\\n", *AMBIGUOUS_WORDS}
# Matches #DIV/0!, #NAME? and #¡VALOR!, or the hashes of a column that was too narrow.
_ERROR_CELL = re.compile(r"#¡?¿?[A-Z][A-Z/0 ]{1,20}[!?]|#{3,}")
UNCALCULATED = "#NOT CALCULATED!"
_ROUNDED_ID = re.compile(r"\d(?:[.,]\d+[eE]\+?|[eE]\+)\d+")
# A spreadsheet, like any float, keeps 15 digits.
LEAST_INEXACT = 1e15
_AMBIGUOUS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}").fullmatch
# Ids that `read_id` would return as they stand. No spelling of "no value" has a digit.
PLAIN_ID = r"^(?:\d(?:[\w/-][\w./-]{0,99})?|[A-Za-z_][\w./-]{0,50}\d[\w./-]{0,50})$"


class BadCell(Exception):
    """The message leaves out the value, so that cells with one cause can be counted together."""


class Formatted(str):
    """A workbook's number with its unit. It has a decimal point, whatever the text cells have."""


def unambiguous(number: str) -> str:
    """Adds a zero where needed: 1.125 could be read as 1,125, and 1.1250 cannot."""
    return number + "0" if _AMBIGUOUS(number) else number


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in _MISSING)


def spreadsheet_error(cell: Any) -> str | None:
    if cell == UNCALCULATED:
        return "Is a formula with no stored value. Open the workbook, and save it again."
    is_error = isinstance(cell, str) and _ERROR_CELL.fullmatch(cell.strip())
    return "Holds a spreadsheet's error, not a value." if is_error else None


def escaped(text: str) -> str:
    """Puts `'` before text that a spreadsheet or the reader would take for something else."""
    bare = text.lstrip("'")
    risky = bare[:1] in ("=", "+", "-", "@") or text != text.strip()
    misread = is_missing(bare) or _ERROR_CELL.fullmatch(bare) or _ROUNDED_ID.fullmatch(bare)
    return "'" + text if text and (risky or misread) else text


def text_of(cell: Any) -> str:
    if not isinstance(cell, str):
        if isinstance(cell, list | dict):
            raise BadCell("Must be a single value.")
        return "" if cell is None else str(canonical(cell))
    if cell.startswith("'") and escaped(cell[1:]) == cell:
        return cell[1:]
    # Exports write ="00123" to stop Excel from dropping the zeros.
    return match[1] if (match := re.fullmatch(r'="([^"]*)"', cell.strip())) else cell.strip()


def without_decimals(text: str) -> str:
    """A spreadsheet turns the code "1" into 1.0."""
    return re.sub(r"(?<=\d)[.,]0{1,2}$", "", text)


@cache
def _spellings(yes: str, no: str) -> dict[str, bool]:
    return {
        as_name(entry).replace("_", " "): truth
        for meaning, truth in ((yes, True), (no, False))
        for entry in words(meaning).entries
    }


def _meaning(text: str, yes: str, no: str) -> bool | None:
    # `Yes?` and `<1` must not pass for yes.
    if not re.fullmatch(r"[\w\s]{1,40}", text := folded(text)):
        return None
    return _spellings(yes, no).get(as_name(text).replace("_", " "))


@lru_cache(16)
def parse_bool(text: str) -> bool | None:
    return {"1": True, "0": False}.get(without_decimals(text), _meaning(text, "yes", "no"))


@lru_cache(16)
def parse_approval(text: str) -> bool | None:
    truth = parse_bool(text)
    return _meaning(text, "approved", "declined") if truth is None else truth


def read_id(cell: Any, least_inexact: float = LEAST_INEXACT) -> str | None:
    if is_missing(cell):
        return None
    is_inexact = type(cell) is float and abs(cell) >= least_inexact
    if is_inexact or (isinstance(cell, str) and _ROUNDED_ID.fullmatch(cell.strip())):
        raise BadCell("Being stored as a number has rounded this id. Export the ids as text.")
    text = text_of(cell)
    if error := spreadsheet_error(cell) or text_error(text):
        raise BadCell(error)
    return normal_id(text)


def read_boolean(parse: Callable[[str], bool | None], examples: str, cell: Any) -> bool | None:
    if is_missing(cell):
        return None
    if (value := parse(text_of(cell))) is None:
        raise BadCell(f"Must be yes or no, {examples}, or 1 or 0.")
    return value


def mapped_reader(values: Mapping[str, object], field: Field | None) -> Callable[[Any], object]:
    meanings = {folded(cell): canonical(value) for cell, value in values.items()}
    refusal = f"Must be one of {listed(map(quoted, values))}, which this column's value map lists."

    def read(cell: Any) -> object:
        text = folded(text_of(cell))
        for spelling in (text, without_decimals(text)):
            if spelling in meanings:
                # A version can be stricter than today's schema, which may have given the map.
                if field and (value := meanings[spelling]) is not None and field.error(value):
                    raise BadCell(f"Becomes {quoted(value)}, which {field.name} cannot hold.")
                return meanings[spelling]
        if is_missing(text) and text not in AMBIGUOUS_WORDS - {"na"}:
            return None
        raise BadCell(refusal)

    return read


def without_value(error: str) -> str:
    return re.sub(r", not (?!.*, not ).*\.$", ".", error)


def category_reader(field: Field) -> Callable[[Any], str | None]:
    alike: dict[str, list[str]] = {}
    for value in field.values:
        alike.setdefault(folded(value), []).append(value)
    # A spreadsheet turns the category "yes" into TRUE, and "1" into 1.0.
    truths = {parse_bool(value): value for value in field.values}
    is_flag = None not in truths and len(truths) == len(field.values)
    refusal = without_value(field.error(None) or "")

    def read(cell: Any) -> str | None:
        text = text_of(cell)
        if text in field.codes:
            return text
        matches = alike.get(folded(text)) or alike.get(without_decimals(text), [])
        if len(matches) > 1:
            raise BadCell(f"Could be any of {', '.join(map(quoted, matches))}.")
        if matches:
            return matches[0]
        if is_missing(text):
            return None
        if is_flag and parse_bool(text) in truths:
            return truths[parse_bool(text)]
        raise BadCell(refusal)

    return read
