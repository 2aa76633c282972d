"""Parses numbers as people write them. A decimal mark holds for a whole column, not one cell."""

import re
from typing import Any, NamedTuple

from service.domain.schema.document import Percent
from service.files.cells import BadCell, Formatted, is_missing
from service.files.currencies import currencies_with_sign, currency, is_money

# Matches the text beside the digits. Whether that text is a currency is decided later.
_UNIT = r"[^-+0-9.,'() ][^-+0-9,'()]{0,7}?"
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_UNIT}(?<! ))? ?(?P<inner>[-+(])? ?"
    r"(?P<digits>(?:[0-9]|(?<![^\W\d])(?<!/)[.,])[0-9.,' ]*?)(?P<exponent>[eE][-+]?[0-9]{1,3})?"
    rf" ?(?P<after>{_UNIT})? ?(?P<close>[-)])?"
)
# Excel's Accounting format shows zero as a dash beside the currency sign.
_ACCOUNTING_ZERO = re.compile(rf"({_UNIT}) *-|- *({_UNIT})")
_TO_ASCII = str.maketrans({"\xa0": " ", "\u202f": " ", "\u2009": " ", "’": "'", "−": "-", "–": "-"})
# The wide forms that an East Asian keyboard types.
_TO_ASCII |= {0xFEE0 + code: chr(code) for code in range(ord("!"), ord("~"))}
_GRAMMARS = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}"
        rf"(?:(?:[{group} '][0-9]{{3}})+|(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}))"
        rf"(?:[{decimal}](?P<fraction>[0-9]*))?"
    )
    for mark, decimal, group in (("point", ".", ","), ("comma", ",", r"\."))
}
_WITHOUT_GROUPING = str.maketrans("", "", ".,' ")
_LONGEST_NUMBER = 100
# A share is seldom over 200%, so a larger bare number is more likely in points.
GREATEST_LIKELY_FRACTION = 2


class ParsedNumber(NamedTuple):
    """A number's value under each decimal mark that fits its text, and its % or currency."""

    readings: dict[str, str]
    unit: str = ""
    # The decimal mark to use if nothing in the file settles it.
    likely: str | None = None


_UNPARSED = ParsedNumber({})


def _parse_any_unit(cell: str) -> ParsedNumber:
    text = (cell if cell.isascii() else cell.translate(_TO_ASCII)).strip().removeprefix("'")
    if "  " in text:
        text = re.sub("  +", " ", text)
    if "-" in text and (zero := _ACCOUNTING_ZERO.fullmatch(text)):
        return ParsedNumber(dict.fromkeys(_GRAMMARS, "0"), zero[1] or zero[2])
    if len(text) > _LONGEST_NUMBER or not (match := _NUMBER.fullmatch(text)):
        return _UNPARSED
    opening, sign, before, inner, digits, exponent, after, closing = match.groups("")
    signs = opening + sign + inner + closing
    # R5 can be rand, but 5K is not kwacha. In $5 USD, the code is more exact than the sign.
    is_shorthand = len(after) == 1 and after.isalpha()
    is_mixed = (
        before and after and not (is_money(after) and currency(after.upper()).has_sign(before))
    )
    if signs not in ("", "+", "-", "()") or is_shorthand or is_mixed or before == "%":
        return _UNPARSED
    minus = "-" * (signs in ("-", "()"))
    readings = {
        mark: f"{minus}{parts[1].translate(_WITHOUT_GROUPING)}.{parts[2] or 0}{exponent}"
        for mark, grammar in _GRAMMARS.items()
        if (parts := grammar.fullmatch(digits)) and (parts[1] or parts[2])
    }
    return ParsedNumber(readings, after or before)


def parse_number(cell: str, code: str | None) -> ParsedNumber:
    """`code` is the book's currency. If it is None, any currency is accepted.

    A number in another unit has no readings, but keeps that unit.
    """
    readings, unit, _ = found = _parse_any_unit(cell)
    if not unit or not readings:
        return found
    pick = min
    if unit != "%":
        # With no currency to expect, RM0012 is a code and not an amount of ringgit.
        if not code and not re.fullmatch(r"[A-Za-z]{1,2}\d+|[A-Za-z]+0\d+", cell):
            code = next(iter(currencies_with_sign(unit)), None)
        if not code or not (money := currency(code)).has_sign(unit):
            return ParsedNumber({}, unit)
        if money.places >= 3:
            return ParsedNumber(readings, unit, money.home_mark)
        pick = max
    if len(set(readings.values())) == 2:
        # Dollars do not have three decimals, so $1,200 is 1200. A rate such as 4.125% can.
        mark = pick(readings, key=lambda mark: abs(float(readings[mark])))
        readings = {mark: readings[mark]}
    return ParsedNumber(readings, unit)


class NumberColumn:
    """Reads one column's cells, and refuses a mix of units that it would have to guess at."""

    def __init__(self, percent_as: Percent, currency_code: str) -> None:
        self.mark: str | None = None
        self.percent_as, self._currency = percent_as, currency_code
        # Whether the column has had a percentage, and a bare number. Zero counts as neither.
        self.has_percent = self.has_bare = False
        self.is_mixed = False

    @property
    def takes_bare_numbers(self) -> bool:
        return not self.has_percent or self.percent_as == "points"

    def read(self, cell: Any) -> float | None:
        if type(cell) in (int, float):
            return self._scaled(repr(cell), "")
        if is_missing(cell):
            return None
        readings, unit, _ = (
            parse_number(cell, self._currency) if isinstance(cell, str) else _UNPARSED
        )
        if not readings:
            if is_money(unit) and not currency(self._currency).has_sign(unit):
                raise BadCell(
                    f"Is in {unit}, another currency than the schema's {self._currency}. "
                    "Nothing is converted."
                )
            raise BadCell("Must be a number.")
        mark = "point" if type(cell) is Formatted else self.mark
        if (text := readings.get(mark or next(iter(readings)))) is None:
            raise BadCell(f"Does not fit the rest of the column, which has a decimal {self.mark}.")
        return self._scaled(text, unit)

    def _scaled(self, text: str, unit: str) -> float:
        if not (number := float(text)):
            return number
        if self.percent_as == "fraction" and (self.has_bare if unit == "%" else self.has_percent):
            self.is_mixed = True
            raise BadCell("The column mixes percentages with bare numbers.")
        self.has_percent |= unit == "%"
        self.has_bare |= unit != "%"
        if unit == "%" and self.percent_as == "fraction":
            digits, _, exponent = text.lower().partition("e")
            return float(f"{digits}e{int(exponent or 0) - 2}")
        return number
