"""Vintage curves: each quarter's loans, and how many of them have defaulted by each age."""

import numpy as np
from msgspec import Struct

from service.domain.book.seasoning import Ages, Days


class VintagePoint(Struct, frozen=True):
    months_on_book: int
    # Cumulative, by the Kaplan-Meier estimate.
    default_rate: float


class Vintage(Struct, frozen=True):
    # Such as 2026-Q1.
    quarter: str
    loans: int
    defaults: int
    # The curve ends at the greatest age that enough of the quarter's loans have reached.
    curve: tuple[VintagePoint, ...]


def vintages(granted_on: Days, ages: Ages) -> tuple[Vintage, ...]:
    quarters, found = granted_on.astype("datetime64[M]").astype(int) // 3, []
    for quarter in np.unique(quarters).tolist():
        own = ages.take(quarters == quarter)
        rates = own.curve().at(np.arange(own.months_reached(least_loans=1) + 1.0))
        name = f"{1970 + quarter // 4}-Q{quarter % 4 + 1}"
        curve = tuple(VintagePoint(*point) for point in enumerate(rates.tolist()))
        found.append(Vintage(name, len(own.months), int(own.defaulted.sum()), curve))
    return tuple(found)
