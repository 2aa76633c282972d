"""Rounds amounts of money exactly, by counting them in whole ticks.

A tick is the currency's smallest unit, or a part of that unit if the policy rounds to a finer step.
"""

import math
from fractions import Fraction

import numpy as np

from service.domain.decisioning.policy import LinePolicy
from service.domain.formulas.exact import folded
from service.domain.formulas.tree import Formula, arithmetic, as_written, literal
from service.domain.structs import Amount
from service.learning.arrays import Floats

# An estimate has rounding error, so it is rounded to this many places: 4999.9999999999991 is 5000.
PLACES = 9


def currency_digits(currency: str) -> int:
    """The decimal places of the currency's smallest unit."""
    # Imported here because deciding never needs it: each version stores its own digits.
    from babel.numbers import get_currency_precision

    return get_currency_precision(currency)


class Rounding:
    def __init__(self, policy: LinePolicy, digits: int | None) -> None:
        least, step = as_written(policy.min or 0), as_written(policy.round_to or 0)
        # Format 1 rounds every currency down to cents, or to the policy's `round_to`.
        units = math.lcm(step.denominator, least.denominator, 100) if digits is None else 10**digits
        step = step or Fraction(1, 100 if digits is None else units)
        # The ticks in 1, in the smallest unit and in the policy's step.
        self.one = math.lcm(units, step.denominator)
        self.unit, self.step = self.one // units, int(step * self.one)

    def ticks(self, amount: Amount | None) -> float:
        """Rounds down. No amount is no limit."""
        return math.inf if amount is None else math.floor(as_written(amount) * self.one)

    def ticks_in(self, amounts: Floats, slack: float = 0) -> Floats:
        """Rounds down amounts that were read as decimals, which floats keep in order.

        An amount that is at most `slack` under a tick counts as that tick.
        """
        nearest = np.rint(amounts * self.one)
        return np.asarray(nearest - (nearest / self.one - amounts > slack))

    def ticks_of(self, amount: Formula) -> Formula:
        """Rounds down."""
        return folded(arithmetic("FLOOR", arithmetic("*", amount, literal(self.one))))

    def ticks_above(self, amount: Formula) -> Formula:
        """Rounds up to a whole unit."""
        units = arithmetic("CEIL", arithmetic("*", amount, literal(self.one // self.unit)))
        return folded(arithmetic("*", units, literal(self.unit)))

    def down_to_step(self, ticks: Floats) -> Floats:
        return self.down_to_unit(
            np.floor(ticks / self.step) * self.step if self.step > 1 else ticks
        )

    def down_to_unit(self, ticks: Floats) -> Floats:
        return np.floor(ticks / self.unit) * self.unit if self.unit > 1 else ticks

    def in_whole_units(self, amount: Amount) -> Amount:
        ticks = int(self.ticks(round(amount, PLACES))) // self.unit * self.unit
        return ticks / self.one if ticks % self.one else ticks // self.one
