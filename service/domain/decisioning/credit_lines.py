"""Converts the line model's estimate to the credit line that the policy allows."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from service.domain.decisioning import reason_text
from service.domain.decisioning.decision import Reason
from service.domain.decisioning.exact_arithmetic import Quantity, as_written, too_close
from service.domain.decisioning.policy import Cap, Grade, LinePolicy
from service.domain.decisioning.rules import RuleHit, missing_for_policy
from service.domain.decisioning.scorecard import Scorecard
from service.domain.schema.fields import Field, Schema
from service.domain.structs import Amount
from service.learning.arrays import Floats, Mask

# An estimate has rounding error, so it is rounded to this many places: 4999.9999999999991 is 5000.
_PLACES = 9
_CENT = Fraction(1, 100)


def currency_digits(currency: str) -> int:
    """The decimal places of the currency's smallest unit."""
    # Imported here because deciding never needs it: each version stores its own digits.
    from babel.numbers import get_currency_precision

    return get_currency_precision(currency)


def _too_low(field: Field) -> RuleHit:
    text = f"{reason_text.subject(field)} too low for the smallest credit line on offer"
    return RuleHit("decline", Reason("cap_below_minimum", "policy", field.name, text))


class Caps:
    """The multiples of fields that no line may exceed."""

    def __init__(self, caps: Sequence[Cap], schema: Schema, least: float) -> None:
        self.quantities = [Quantity(cap.field, schema, cap.times) for cap in caps]
        self._least = least
        self._hits = [(missing_for_policy(x.field), _too_low(x.field)) for x in self.quantities]

    def hits(self, values: Floats) -> Iterator[tuple[Mask, RuleHit]]:
        for cap, (if_missing, if_too_low) in zip(self.quantities, self._hits, strict=True):
            allowed = cap.against(values, np.array([self._least]))
            yield np.isnan(allowed), if_missing
            if self._least:
                yield allowed < self._least, if_too_low


class LineLimits:
    """Floor, ceiling, caps and rounding. Lines are counted in whole units, such as cents."""

    def __init__(self, scorecard: Scorecard, schema: Schema) -> None:
        policy, digits = scorecard.policy.line or LinePolicy(), scorecard.currency_digits
        floor, step = as_written(policy.min or 0), as_written(policy.round_to or 0)
        if digits is None:
            # Format 1 rounds every currency down to cents, or to the policy's `round_to`.
            self._step = step or _CENT
            self._units_in_one = math.lcm(self._step.denominator, floor.denominator, 100)
        else:
            self._units_in_one = 10**digits
            self._step = step or Fraction(1, self._units_in_one)
        self._units_in_a_step = (self._step * self._units_in_one).as_integer_ratio()
        self._least_units = math.ceil(floor * self._units_in_one)
        for most in filter(
            None, [policy.max, *(x.max_line for x in scorecard.policy.grades or ())]
        ):
            most_units = math.floor(as_written(most) * self._units_in_one)
            self._least_units = min(self._least_units, most_units)
        self.least = self._least_units / self._units_in_one
        largest = scorecard.line.largest if scorecard.line else math.inf
        self._most = policy.max or max(largest, self.least)
        self.caps = Caps(policy.caps or (), schema, self.least)

    def amounts(self, estimates: Floats, values: Floats, grades: Sequence[Grade]) -> list[Amount]:
        """Where a cap is under the floor, `caps` declines and the amount is not used."""
        ceilings = np.full(len(estimates), self._most, float)
        if grades:
            ceilings = np.minimum(ceilings, [grade.max_line or np.inf for grade in grades])
        amounts = np.minimum(estimates, ceilings)
        for cap in self.caps.quantities:
            amounts = np.fmin(amounts, cap.roughly(values))
        step = float(self._step)
        quotients = amounts / step
        steps = list(map(int, quotients.tolist()))
        for row in too_close(quotients, np.rint(quotients), slack=10**-_PLACES / step):
            steps[row] = self._exactly(estimates[row], ceilings[row], values[row]) // self._step
        (times, over), least = self._units_in_a_step, self._least_units
        units = steps if times == over else [count * times // over for count in steps]
        return self._as_amounts([count if count > least else least for count in units])

    def _exactly(self, estimate: float, ceiling: float, row: Floats) -> Fraction:
        caps = (x for x in self.caps.quantities if not math.isnan(x.roughly(row[None])[0]))
        bounds = (as_written(ceiling), *(cap.exactly(row) for cap in caps))
        return min(as_written(round(float(estimate), _PLACES)), *bounds)

    def _as_amounts(self, units: list[int]) -> list[Amount]:
        one = self._units_in_one
        return [count / one if count % one else count // one for count in units]

    def in_whole_units(self, amount: Amount) -> Amount:
        units = math.floor(as_written(round(amount, _PLACES)) * self._units_in_one)
        return self._as_amounts([units])[0]

    def broken_by(self, amount: Amount, applicant: Floats, grade: Grade | None) -> tuple[str, ...]:
        """Returns the policy's keys that a line breaks. `applicant` is a matrix of one row."""
        limit = np.array([float(amount)])
        broken = {
            "min": amount < self.least,
            "max": amount > self._most,
            "caps": any(cap.against(applicant, limit)[0] < amount for cap in self.caps.quantities),
            "grades": amount > ((grade and grade.max_line) or math.inf),
        }
        return tuple(key for key, is_broken in broken.items() if is_broken)
