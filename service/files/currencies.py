"""Finds the currency that a sign or a code means, in Babel's copy of the Unicode locale data."""

import re
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

from babel import Locale, UnknownLocaleError
from babel.core import get_global
from babel.numbers import (
    get_currency_precision,
    get_currency_symbol,
    get_decimal_symbol,
    get_territory_currencies,
)

_LONGEST_SIGN = 6
# Signs in everyday use that the locale data lacks.
_CUSTOMARY = dict.fromkeys(("INR", "LKR", "NPR", "PKR"), "Rs") | {
    "AUD": "AU$",
    "CAD": "C$ Can$",
    "CHF": "Fr SFr",
    "CNY": "RMB 元",
    "JPY": "円",
    "SGD": "S$",
    "TRY": "TL",
}


@lru_cache(256)
def _folded(sign: str) -> str:
    """Turns `kr.` into kr, and the wide yen sign into the narrow one."""
    shown = (c for c in unicodedata.normalize("NFKC", sign) if unicodedata.category(c) != "Cf")
    return "".join(shown).replace(" ", "").rstrip(".").casefold()


class Currency(NamedTuple):
    signs: frozenset[str]
    places: int
    # The decimal mark in the currency's home country: `point` or `comma`.
    home_mark: str

    def has_sign(self, unit: str) -> bool:
        return _folded(unit) in self.signs


@cache
def _territories() -> dict[str, list[str]]:
    """Returns the territories of each currency that is in use."""
    found: dict[str, list[str]] = {}
    for territory in get_global("territory_currencies"):
        for code in get_territory_currencies(territory):
            found.setdefault(code, []).append(territory)
    return found


@cache
def currency(code: str) -> Currency:
    homes: list[Locale] = []
    for territory in _territories().get(code, []):
        with suppress(UnknownLocaleError):
            homes.append(Locale.parse(f"und_{territory}"))
    # The root locale has US$, which English shortens to $.
    signs = [get_currency_symbol(code, locale) for locale in (Locale("root"), Locale("en"), *homes)]
    signs += _CUSTOMARY.get(code, "").split()
    is_comma = bool(homes) and get_decimal_symbol(homes[0]) == ","
    places, mark = get_currency_precision(code), "comma" if is_comma else "point"
    return Currency(frozenset(map(_folded, [code, *signs])), places, mark)


@cache
def _best_known() -> dict[str, str]:
    """Maps each code, and each sign that English gives to only one currency, to that currency."""
    codes = _territories()
    signs = {_folded(get_currency_symbol(x, locale)): x for locale in ("root", "en") for x in codes}
    return signs | {code.casefold(): code for code in codes}


def is_money(unit: str) -> bool:
    return _folded(unit) in _best_known() or any(unicodedata.category(c) == "Sc" for c in unit)


@lru_cache(256)
def currencies_with_sign(unit: str) -> tuple[str, ...]:
    """Returns the currencies that a sign can mean. The K of 5K and the M of 5 M mean none."""
    sign = _folded(unit)
    if sign in _best_known():
        return (_best_known()[sign],)
    if not sign or len(sign) > _LONGEST_SIGN or (len(sign) == 1 and sign.isalpha()):
        return ()
    return tuple(code for code in sorted(_territories()) if sign in currency(code).signs)


def signs_in(header: str) -> list[str]:
    """Returns the currency signs in a header such as `Income (€)`, `Rent R$` or `Debt [EUR]`."""
    found = re.findall(r"(?:\b[A-Z]{1,2})?[^\w\s]|(?<=[(\[])[A-Z]{3}(?=[)\]])", header)
    return list(filter(is_money, found))
