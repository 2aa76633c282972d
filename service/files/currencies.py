"""Which currency a sign or a code means, from Babel's copy of the Unicode locale data."""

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
def _bare(sign: str) -> str:
    """`kr.` as kr, and the wide yen sign as the narrow one."""
    shown = (c for c in unicodedata.normalize("NFKC", sign) if unicodedata.category(c) != "Cf")
    return "".join(shown).replace(" ", "").rstrip(".").casefold()


class Currency(NamedTuple):
    signs: frozenset[str]
    places: int
    # `point` or `comma`, as written where the currency is at home.
    home_mark: str

    def is_written(self, unit: str) -> bool:
        return _bare(unit) in self.signs


@cache
def _territories() -> dict[str, list[str]]:
    """Of each currency that is in use."""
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
    return Currency(frozenset(map(_bare, [code, *signs])), places, mark)


@cache
def _best_known() -> dict[str, str]:
    """Each code, and the signs that English gives to one currency alone."""
    codes = _territories()
    signs = {_bare(get_currency_symbol(x, locale)): x for locale in ("root", "en") for x in codes}
    return signs | {code.casefold(): code for code in codes}


def is_money(unit: str) -> bool:
    return _bare(unit) in _best_known() or any(unicodedata.category(c) == "Sc" for c in unit)


@lru_cache(256)
def currencies_written(unit: str) -> tuple[str, ...]:
    """What a file that shows this sign could be in. 5K or 5 M is taken for no currency."""
    bare = _bare(unit)
    if bare in _best_known():
        return (_best_known()[bare],)
    if not bare or len(bare) > _LONGEST_SIGN or (len(bare) == 1 and bare.isalpha()):
        return ()
    return tuple(code for code in sorted(_territories()) if bare in currency(code).signs)


def signs_in(header: str) -> list[str]:
    """As in `Income (€)`, `Rent R$` and `Debt [EUR]`."""
    found = re.findall(r"(?:\b[A-Z]{1,2})?[^\w\s]|(?<=[(\[])[A-Z]{3}(?=[)\]])", header)
    return list(filter(is_money, found))
