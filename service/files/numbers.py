"""Numbers as people write them. The decimal mark is a column's, never a single cell's."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from service.files.cells import BadCell, is_no_value
from service.learning.arrays import Floats

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪₫₦₱¢]|[A-Z]{3}|kr\.?|zł)"
_DECORATED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_CURRENCY})? ?(?P<inner>[-(])? ?"
    r"(?P<digits>[0-9.,][0-9.,' ]*?)(?P<exponent>[eE][-+]?[0-9]{1,3})?"
    rf" ?(?P<after>%|{_CURRENCY})? ?(?P<close>[-)])?"
)
# Excel's Accounting format shows zero as a dash beside the currency sign.
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY}) *-|- *({_CURRENCY})")
_PLAINER = str.maketrans({"\xa0": " ", "\u202f": " ", "\u2009": " ", "’": "'", "−": "-", "–": "-"})
_GRAMMARS = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}"
        rf"(?:(?:[{group} '][0-9]{{3}})+|(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}))"
        rf"(?:[{decimal}](?P<fraction>[0-9]*))?"
    )
    for mark, decimal, group in (("point", ".", ","), ("comma", ",", r"\."))
}
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789-")
_NOT_A_NUMBER = "Must be a number."


class Written(NamedTuple):
    """The value under each decimal mark that makes sense of the text, and its % or currency."""

    readings: dict[str, str]
    unit: str


def written(cell: str) -> Written:
    text = cell.translate(_PLAINER).strip().removeprefix("'")
    if zero := _ACCOUNTING_ZERO.fullmatch(text):
        return Written(dict.fromkeys(_GRAMMARS, "0"), zero[1] or zero[2])
    match = _DECORATED.fullmatch(re.sub("  +", " ", text))
    if not match or not re.search("[0-9]", match["digits"]):
        return Written({}, "")
    signs = "".join(match[part] or "" for part in ("open", "sign", "inner", "close"))
    if signs not in ("", "+", "-", "()"):
        return Written({}, "")
    sign, unit = "-" * (signs in ("-", "()")), match["after"] or match["before"] or ""
    readings = {
        mark: f"{sign}{re.sub('[^0-9]', '', parts['whole'])}.{parts['fraction'] or 0}"
        + (match["exponent"] or "")
        for mark, grammar in _GRAMMARS.items()
        if (parts := grammar.fullmatch(match["digits"]))
    }
    if unit and len(set(readings.values())) == 2:
        # Amounts of money do not have three decimals, so $1,200 is 1200. A rate such as 4.125% can.
        pick = min if unit == "%" else max
        mark = pick(readings, key=lambda mark: abs(float(readings[mark])))
        readings = {mark: readings[mark]}
    return Written(readings, unit)


def decimal_readings(cell: str) -> dict[str, str]:
    return written(cell).readings


def plain_column(cells: Sequence[Any], mark: str | None) -> Floats | None:
    """The quick way, for a column of bare numbers and blanks. None for any other column."""
    try:
        symbol = {"point": ".", "comma": ",", None: ""}[mark]
        if "".join(cells).translate(_WITHOUT_DIGITS).strip(symbol):
            return None
        if mark == "comma":
            cells = [cell.replace(",", ".") for cell in cells]
        return np.fromiter(_parsed(cells), float, len(cells))
    except (TypeError, ValueError):
        return None


def _parsed(cells: Sequence[str]) -> list[float | None]:
    """As a JSON list, numbers parse three times as fast as through `float`, to the same values."""
    filled = cells if all(cells) else [cell or "null" for cell in cells]
    try:
        numbers: list[float | None] = orjson.loads(f"[{','.join(filled)}]")
    except orjson.JSONDecodeError:
        # JSON cannot spell .5, 5. or 007, so these take the slower way.
        return [float(cell) if cell else None for cell in cells]
    return numbers


class NumberColumn:
    """Reads one column's cells, and refuses a mix of units that it would have to guess at."""

    def __init__(self, percent_as: str) -> None:
        self.mark: str | None = None
        self.is_percent: bool | None = None
        self._percent_as = percent_as
        self._currency = ""

    def read(self, cell: Any) -> float | None:
        if type(cell) in (int, float):
            return float(cell)
        if is_no_value(cell):
            return None
        readings, unit = written(cell) if type(cell) is str else Written({}, "")
        if not readings:
            raise BadCell(_NOT_A_NUMBER)
        if (text := readings.get(self.mark or next(iter(readings)))) is None:
            raise BadCell(f"Does not fit the rest of the column, which has a decimal {self.mark}.")
        if unit and unit != "%":
            self._currency = self._currency or unit
            if unit != self._currency:
                raise BadCell(f"Is in another currency than the {self._currency} above it.")
        if float(text) and self._percent_as == "fraction":
            self.note_percent(unit == "%")
            if unit == "%":
                digits, _, exponent = text.lower().partition("e")
                return float(f"{digits}e{int(exponent or 0) - 2}")
        return float(text)

    def note_percent(self, is_percent: bool) -> None:
        if self.is_percent not in (None, is_percent):
            raise BadCell(
                "The column mixes percentages with bare numbers. If 12% and 12 mean the same, "
                "give --percent points (over HTTP, percent=points)."
            )
        self.is_percent = is_percent
