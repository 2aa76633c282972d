"""Works out the credit line that the request, the line model and the policy's limits allow.

Amounts are counted in whole ticks, so that floats hold them exactly. A tick is the currency's
smallest unit, or a part of it if the policy rounds to a finer step.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from service.domain.decisioning import reason_text
from service.domain.decisioning.decision import CAP_BELOW_MINIMUM, Reason
from service.domain.decisioning.policy import GRADE, LinePolicy
from service.domain.decisioning.policy_formulas import LineLimit, PolicyFormulas
from service.domain.decisioning.rules import RuleHit, undecided
from service.domain.decisioning.scorecard import Scorecard
from service.domain.formulas.evaluation import Evaluation
from service.domain.formulas.exact import folded
from service.domain.formulas.tree import Formula, arithmetic, as_written, literal, name
from service.domain.schema.fields import Schema
from service.domain.structs import Amount
from service.learning.arrays import Floats, Ints

# An estimate has rounding error, so it is rounded to this many places: 4999.9999999999991 is 5000.
_PLACES = 9
_SMALLEST = "the smallest credit line on offer"
_CENT = Fraction(1, 100)
# The rows of `Lines.ceilings`, and their names. The caps follow. Of equal limits, the first counts.
REQUESTED, MODEL, GRADES, MAX, FIRST_CAP = range(5)
LIMIT_NAMES = ("requested", "model", "grades", "max")


def currency_digits(currency: str) -> int:
    """The decimal places of the currency's smallest unit."""
    # Imported here because deciding never needs it: each version stores its own digits.
    from babel.numbers import get_currency_precision

    return get_currency_precision(currency)


class Lines(NamedTuple):
    # NaN for an applicant whose line nothing limits.
    amounts: Floats
    # Each line's index in `LineLimits.names`, and the index of its lowest ceiling.
    limited_by: Ints
    lowest: Ints
    # In ticks, with a row for each limit. A limit that does not apply is infinite.
    ceilings: Floats
    floors: list[Floats]
    hits: list[RuleHit]


class LineLimits:
    def __init__(self, scorecard: Scorecard, schema: Schema, formulas: PolicyFormulas) -> None:
        policy, digits = scorecard.policy.line or LinePolicy(), scorecard.currency_digits
        least, step = as_written(policy.min or 0), as_written(policy.round_to or 0)
        # Format 1 rounds every currency down to cents, or to the policy's `round_to`.
        units = math.lcm(step.denominator, least.denominator, 100) if digits is None else 10**digits
        step = step or (_CENT if digits is None else Fraction(1, units))
        self._schema, self._units_in_one = schema, units
        self._ticks_in_one = ticks = math.lcm(units, step.denominator)
        self._step, self._unit = int(step * ticks), ticks // units
        grades = [grade.max_line for grade in scorecard.policy.grades or ()]
        self._by_grade = np.array([self._in_ticks(x) for x in grades])
        stated = min([self._in_ticks(policy.max), *self._by_grade])
        self.least_ticks = math.ceil(least * units) * self._unit
        if stated < self.least_ticks:
            self.least_ticks = int(stated) // self._unit * self._unit
        self.least = self.least_ticks / ticks
        largest = self._in_ticks(scorecard.line.largest if scorecard.line else None)
        self._most = self._in_ticks(policy.max) if policy.max else max(largest, self.least_ticks)
        self._starts_from_model = policy.start_from != "requested"
        half = literal(Fraction(1, 2 * 10**_PLACES))
        estimate = arithmetic("+", name("model.line_estimate", "number"), half)
        self._estimate = self._rounded(estimate) if scorecard.line else None
        requested = schema.document.requested
        self._requested = self._rounded(name(requested, "number")) if requested else None
        self.caps, self._floors = formulas.caps, formulas.floors
        self._cap_ticks = [self._rounded(cap.amount) for cap in self.caps]
        self._floor_units = [self._rounded(x.amount, "CEIL", units) for x in self._floors]
        self.names = [
            *LIMIT_NAMES,
            *(x.name for x in self.caps),
            "min",
            *(x.name for x in self._floors),
        ]
        self._too_low = {
            index: Reason(
                CAP_BELOW_MINIMUM, "policy", *reason_text.of_cap(cap, limit, schema, _SMALLEST)
            )
            for index, (cap, limit) in enumerate(
                zip(policy.caps or (), self.caps, strict=False), FIRST_CAP
            )
        }
        if requested:
            text = "The amount requested is under the smallest credit line on offer"
            self._too_low[REQUESTED] = Reason(CAP_BELOW_MINIMUM, "policy", requested, text)

    def _in_ticks(self, amount: Amount | None) -> float:
        return math.inf if amount is None else math.floor(as_written(amount) * self._ticks_in_one)

    def _rounded(self, amount: Formula, op: str = "FLOOR", parts: int = 0) -> Formula:
        return folded(arithmetic(op, arithmetic("*", amount, literal(parts or self._ticks_in_one))))

    def __call__(self, evaluation: Evaluation) -> Lines:
        """Where a ceiling is under the smallest line, a hit declines and the amount is not used."""
        hits: list[RuleHit] = []
        ceilings = self._ceilings(evaluation, hits)
        limited_by = lowest = ceilings.argmin(axis=0)
        ticks = self._rounded_down(ceilings.min(axis=0))
        if self.least_ticks:
            limited_by = np.where(ticks < self.least_ticks, FIRST_CAP + len(self.caps), lowest)
        ticks, floors = np.maximum(ticks, self.least_ticks), []
        for index, (floor, units) in enumerate(zip(self._floors, self._floor_units, strict=True)):
            floors.append(self._applied(floor, units, -np.inf, evaluation, hits) * self._unit)
            wanted = np.minimum(floors[-1], ceilings[REQUESTED])
            allowed = ceilings[GRADES:].min(axis=0)
            text = f"The lending policy's floor {floor.name} is above the most that it allows"
            reason = Reason("floor_above_cap", "policy", None, text)
            hits.append(RuleHit(wanted > np.maximum(allowed, 0), "refer", reason))
            raised = np.where(wanted > allowed, self._rounded_down(allowed), wanted)
            raised = np.floor(raised / self._unit) * self._unit
            own = np.where(
                wanted > allowed,
                GRADES + ceilings[GRADES:].argmin(axis=0),
                index + 1 + FIRST_CAP + len(self.caps),
            )
            limited_by, ticks = np.where(raised > ticks, own, limited_by), np.maximum(raised, ticks)
        amounts = np.where(ticks < np.inf, ticks / self._ticks_in_one, np.nan)
        return Lines(amounts, limited_by, lowest, ceilings, floors, hits)

    def _rounded_down(self, ticks: Floats) -> Floats:
        for step in (x for x in (self._step, self._unit) if x > 1):
            ticks = np.floor(ticks / step) * step
        return ticks

    def _ceilings(self, evaluation: Evaluation, hits: list[RuleHit]) -> Floats:
        ceilings = np.full((FIRST_CAP + len(self.caps), evaluation.rows), np.inf)
        ceilings[MAX] = self._most
        if self._estimate:
            ceilings[MODEL] = evaluation(self._estimate)
        if self._requested:
            ceilings[REQUESTED] = np.fmin(evaluation(self._requested), np.inf)
            if not self._starts_from_model:
                ceilings[MODEL, ceilings[REQUESTED] < np.inf] = np.inf
            hits += self._under_least(REQUESTED, ceilings, [self._requested])
        if len(self._by_grade):
            ceilings[GRADES] = self._by_grade[evaluation.column(GRADE).astype(np.intp)]
        for index, (cap, ticks) in enumerate(
            zip(self.caps, self._cap_ticks, strict=True), FIRST_CAP
        ):
            ceilings[index] = self._applied(cap, ticks, np.inf, evaluation, hits)
            hits += self._under_least(index, ceilings, cap.formulas)
        return ceilings

    def _under_least(self, index: int, ceilings: Floats, read: list[Formula]) -> Iterator[RuleHit]:
        if self.least_ticks:
            names = [name for formula in read for name in formula.names]
            yield RuleHit(
                ceilings[index] < self.least_ticks, "decline", self._too_low[index], names
            )

    def _applied(
        self,
        limit: LineLimit,
        rounded: Formula,
        idle: float,
        evaluation: Evaluation,
        hits: list[RuleHit],
    ) -> Floats:
        """Returns `idle` where the limit does not apply. Where it is NULL, a hit is added too."""
        found, title = evaluation(rounded), f"limit {limit.name}"
        if limit.when:
            holds = evaluation(limit.when)
            hits += undecided(limit.when, np.isnan(holds), title, evaluation, self._schema)
            found = np.where(holds == 1, found, idle)
        hits += undecided(limit.amount, is_null := np.isnan(found), title, evaluation, self._schema)
        return np.where(is_null, idle, found)

    def in_whole_units(self, amount: Amount) -> Amount:
        units = math.floor(as_written(round(amount, _PLACES)) * self._units_in_one)
        return (
            units / self._units_in_one
            if units % self._units_in_one
            else units // self._units_in_one
        )

    def broken_by(self, amount: Amount, lines: Lines) -> tuple[str, ...]:
        """Returns the keys that an officer's line breaks. `lines` is of that one applicant."""
        ticks, ceilings = self._in_ticks(amount), lines.ceilings[:, 0]
        broken = {
            "min": ticks < self.least_ticks,
            "max": ticks > ceilings[MAX],
            "caps": (ticks > ceilings[FIRST_CAP:]).any(),
            "grades": ticks > ceilings[GRADES],
            "floors": any(ticks < min(floor[0], ceilings[REQUESTED]) for floor in lines.floors),
            "requested": ticks > ceilings[REQUESTED],
        }
        return tuple(key for key, is_broken in broken.items() if is_broken)
