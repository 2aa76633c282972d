"""Works out the credit line that the request, the line model and the policy's limits allow."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from service.domain.decisioning import reason_text
from service.domain.decisioning.decision import CAP_BELOW_MINIMUM, Reason
from service.domain.decisioning.policy import GRADE, LinePolicy
from service.domain.decisioning.policy_formulas import LineLimit, PolicyFormulas
from service.domain.decisioning.rounding import PLACES, Rounding
from service.domain.decisioning.rules import RuleHit, undecided
from service.domain.decisioning.scorecard import Scorecard
from service.domain.formulas.evaluation import Evaluation
from service.domain.formulas.tree import Formula, literal, name
from service.domain.schema.fields import Schema
from service.domain.structs import Amount
from service.learning.arrays import Floats, Ints

# The rows of `Lines.ceilings`, and their names. The caps follow. Of equal limits, the first counts.
REQUESTED, MODEL, GRADES, MAX, FIRST_CAP = range(5)
LIMIT_NAMES = ("requested", "model", "grades", "max")
FLOOR_ABOVE_CAP = "floor_above_cap"

_SMALLEST = "the smallest credit line on offer"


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
        policy, requested = scorecard.policy.line or LinePolicy(), schema.document.requested
        self.rounding = rounding = Rounding(policy, scorecard.currency_digits)
        self._schema, self.caps, floors = schema, formulas.caps, formulas.floors
        self.names = [*LIMIT_NAMES, *(x.name for x in self.caps), "min", *(x.name for x in floors)]
        self._min_index = FIRST_CAP + len(self.caps)
        grades = scorecard.policy.grades or ()
        self.by_grade = np.array([rounding.ticks(grade.max_line) for grade in grades])
        stated = rounding.down_to_unit(np.append(self.by_grade, rounding.ticks(policy.max))).min()
        self.least_ticks = min(rounding.ticks_above(literal(policy.min or 0)).number, float(stated))
        self.least = self.least_ticks / rounding.one
        largest = rounding.ticks(scorecard.line.largest if scorecard.line else None)
        most = rounding.ticks(policy.max) if policy.max else max(largest, self.least_ticks)
        self._unlimited = np.full((self._min_index, 1), np.inf)
        self._unlimited[MAX] = self.most_ticks = most
        self.starts_from_model = policy.start_from != "requested"
        self._has_model, self._requested = bool(scorecard.line), requested
        self.cap_ticks = [(cap, rounding.ticks_of(cap.amount)) for cap in self.caps]
        self.floor_ticks = [(floor, rounding.ticks_above(floor.amount)) for floor in floors]
        # The field and the text of the reason for each ceiling that can be under the smallest line.
        self._too_low = {REQUESTED: (requested, f"The amount requested is under {_SMALLEST}")}
        for index, pair in enumerate(zip(policy.caps or (), self.caps, strict=True), FIRST_CAP):
            self._too_low[index] = reason_text.of_cap(*pair, schema, _SMALLEST)

    def __call__(self, evaluation: Evaluation) -> Lines:
        """Where a ceiling is under the smallest line, a hit declines and the amount is not used."""
        hits: list[RuleHit] = []
        ceilings = self._ceilings(evaluation, hits)
        limited_by = lowest = ceilings.argmin(axis=0)
        ticks = self.rounding.down_to_step(np.minimum.reduce(ceilings))
        if self.least_ticks:
            limited_by = np.where(ticks < self.least_ticks, self._min_index, lowest)
        ticks, floors = np.maximum(ticks, self.least_ticks), []
        for index, (floor, formula) in enumerate(self.floor_ticks, self._min_index + 1):
            floors.append(self._applied(floor, formula, -np.inf, evaluation, hits))
            wanted = self.rounding.down_to_unit(np.minimum(floors[-1], ceilings[REQUESTED]))
            allowed = ceilings[GRADES:].min(axis=0)
            is_above = wanted > np.maximum(allowed, 0)
            text = f"The lending policy's floor {floor.name} is above the most that it allows"
            hits.append(RuleHit(is_above, "refer", Reason(FLOOR_ABOVE_CAP, "policy", None, text)))
            raised = np.where(is_above, self.rounding.down_to_step(allowed), wanted)
            own = np.where(is_above, GRADES + ceilings[GRADES:].argmin(axis=0), index)
            limited_by, ticks = np.where(raised > ticks, own, limited_by), np.maximum(raised, ticks)
        amounts = ticks / self.rounding.one
        if not self._has_model:
            amounts[amounts == np.inf] = np.nan
        return Lines(amounts, limited_by, lowest, ceilings, floors, hits)

    def _ceilings(self, evaluation: Evaluation, hits: list[RuleHit]) -> Floats:
        ceilings = self._unlimited.repeat(evaluation.rows, axis=1)
        if self._has_model:
            estimates = evaluation.column("model.line_estimate")
            ceilings[MODEL] = self.rounding.ticks_in(estimates, slack=0.5 / 10**PLACES)
        if self._requested:
            asked = self.rounding.ticks_in(evaluation.column(self._requested))
            ceilings[REQUESTED] = np.fmin(asked, np.inf)
            if not self.starts_from_model:
                ceilings[MODEL, ceilings[REQUESTED] < np.inf] = np.inf
            hits += self._under_least(REQUESTED, ceilings, [name(self._requested)])
        if len(self.by_grade):
            ceilings[GRADES] = self.by_grade[evaluation.column(GRADE).astype(np.intp)]
        for index, (cap, formula) in enumerate(self.cap_ticks, FIRST_CAP):
            ceilings[index] = self._applied(cap, formula, np.inf, evaluation, hits)
            hits += self._under_least(index, ceilings, cap.formulas)
        return ceilings

    def _under_least(self, index: int, ceilings: Floats, read: list[Formula]) -> Iterator[RuleHit]:
        if self.least_ticks and np.count_nonzero(rows := ceilings[index] < self.least_ticks):
            reason = Reason(CAP_BELOW_MINIMUM, "policy", *self._too_low[index])
            yield RuleHit(rows, "decline", reason, [name for x in read for name in x.names])

    def _applied(
        self, limit: LineLimit, ticks: Formula, idle: float, given: Evaluation, hits: list[RuleHit]
    ) -> Floats:
        """Returns `idle` where the limit does not apply. Where it is NULL, a hit is added too."""
        found, title = given(ticks), f"limit {limit.name}"
        if limit.when:
            holds = given(limit.when)
            hits += undecided(limit.when, np.isnan(holds), title, given, self._schema)
            found = np.where(holds == 1, found, idle)
        if np.count_nonzero(is_null := np.isnan(found)):
            hits += undecided(limit.amount, is_null, title, given, self._schema)
            return np.where(is_null, idle, found)
        return found

    def broken_by(self, amount: Amount, lines: Lines) -> tuple[str, ...]:
        """Returns the keys that an officer's line breaks. `lines` is of that one applicant."""
        ticks, ceilings = self.rounding.ticks(amount), lines.ceilings[:, 0]
        broken = {
            "min": ticks < self.least_ticks,
            "max": ticks > ceilings[MAX],
            "caps": (ticks > ceilings[FIRST_CAP:]).any(),
            "grades": ticks > ceilings[GRADES],
            "floors": any(ticks < min(floor[0], ceilings[REQUESTED]) for floor in lines.floors),
            "requested": ticks > ceilings[REQUESTED],
        }
        return tuple(key for key, is_broken in broken.items() if is_broken)
