"""Searches for counterfactuals: the nearest value of one field that would alone avoid a decline.

A value passes if no model, rule or cap would decline the applicant with that value. The search
tries the values at which a score bends or a policy limit lies. It then narrows the gap between the
applicant's own value and the nearest value that passes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from service.domain import limits
from service.domain.decisioning.credit_lines import Caps
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.one_field_change import OneFieldChange, affected_fields, neighbours
from service.domain.decisioning.policy import LinePolicy
from service.domain.decisioning.rules import RuleTest
from service.learning.arrays import Floats, Ints, Mask, row_blocks

_LARGEST_COUNT = 1000
_POINTS_AT_ONCE = 65_536
# With few applicants, a few passes over many points cost less than many passes of a bisection.
_POINTS_PER_PASS = 512


def _weighted_sums(predictors: Sequence[LinearPredictor], values: Floats) -> Floats:
    sums = np.array([predictor(values) for predictor in predictors])
    return sums.reshape(len(predictors), len(values)).T


class Declined(NamedTuple):
    """A batch of declined applicants, with what caused each decline."""

    values: Floats
    # The linear predictor of each deciding model, one model to a column.
    sums: Floats
    # For each rule or cap that declines anyone: the fields that it reads, and the rows it declines.
    rule_declines: list[tuple[set[str], Mask]]
    unfamiliar_fields: dict[int, set[str | None]]

    @classmethod
    def of(cls, decider: Decider, values: Floats) -> "Declined":
        rule_declines = [
            ({test.field.name for test in rule.tests}, rows)
            for rule in decider.rules
            for rows, hit in rule.hits(values)
            if hit.verdict == "decline" and rows.any()
        ]
        rule_declines += [
            ({str(hit.reason.field)}, rows)
            for rows, hit in decider.limits.caps.hits(values)
            if decider.line and hit.verdict == "decline" and rows.any()
        ]
        sums = _weighted_sums([model.predictor for model in decider.deciding_models], values)
        return cls(values, sums, rule_declines, decider.unfamiliar_fields(values))


class CounterfactualSearch:
    """Searches one field. The fields that are derived from that field change with it."""

    def __init__(self, decider: Decider, name: str) -> None:
        scorecard, affected = decider.scorecard, affected_fields(name, decider.schema)
        rules = [
            rule
            for rule in scorecard.policy.rules or ()
            if rule.then == "decline" and any(test.field in affected for test in rule.when)
        ]
        line = (scorecard.line and scorecard.policy.line) or LinePolicy()
        caps = tuple(cap for cap in line.caps or () if cap.field in affected)
        rule_fields = [test.field for rule in rules for test in rule.when]
        terms = [term for model in decider.deciding_models for term in model.terms]
        self._change = change = OneFieldChange(name, decider.schema, terms, also=rule_fields)
        self._models = decider.deciding_models
        self._parts = [change.part_of(model.terms) for model in decider.deciding_models]
        self._profiles, self._profile = scorecard.profile, scorecard.profile[name]
        tests = [RuleTest(rule, change.schema) for rule in rules]
        least = decider.limits.least
        self._checks: list[RuleTest | Caps] = [*tests, Caps(caps, change.schema, least)]
        # For each affected field, the values at which a rule or a cap starts to apply.
        self._limits: dict[str, list[float]] = {other: [] for other in affected}
        for test in (test for rule in tests for test in rule.tests if test.field.name in affected):
            self._limits[test.field.name] += test.limits.tolist()
        for cap in caps if least else ():
            self._limits[cap.field].append(least / cap.times)
        self._scale = 10.0 ** self._digits()

    def _digits(self) -> int:
        """Returns the decimal places to report: six significant digits, or those of a limit."""
        if self._change.field.type != "number":
            return 0
        own, *derived = self._limits.values()
        size = max(abs(self._profile.min or 0), abs(self._profile.max or 0)) or max([1, *own])
        written = [-int(Decimal(f"{x:.12g}").normalize().as_tuple().exponent) for x in own]
        # Other limits come out of a division, and are given to the cent.
        divided = 2 * (any(derived) or max(written, default=0) > 8)
        # No letter should say that 1.81 dependants would do.
        is_count = self._profile.all_whole and size < _LARGEST_COUNT
        digits = [0, divided, 0 if is_count else 5 - math.floor(math.log10(max(size, 1e-9)))]
        return max(digits + [places for places in written if places <= 8])

    def __call__(self, declined: Declined) -> Iterator[tuple[Ints, Floats]]:
        """Yields, in blocks, the rows that have a counterfactual in this field, and its values."""
        change, affected = self._change, set(self._change.affected)
        if not (change.predictor.terms or any(self._limits.values())):
            return
        is_solvable = np.ones(len(declined.values), bool)
        for fields, is_declined in declined.rule_declines:
            if not fields & affected:
                is_solvable &= ~is_declined
        subset = change.subset_of(declined.values)
        fixed_sums = declined.sums - _weighted_sums(self._parts, subset)
        # A model cannot decline an applicant who stays unfamiliar in another field.
        unfamiliar = declined.unfamiliar_fields.items()
        fixed_sums[[row for row, fields in unfamiliar if fields - affected]] = np.nan
        solvable_rows, width = is_solvable.nonzero()[0], self._candidates(subset[:1]).shape[1]
        for block in row_blocks(len(solvable_rows), max(_POINTS_AT_ONCE // max(width, 1), 1)):
            rows = solvable_rows[block]
            search = self._nearest_number if change.field.is_numeric else self._commonest_category
            found = search(subset[rows], fixed_sums[rows])
            yield rows[~np.isnan(found)], found[~np.isnan(found)]

    def _passes(self, subset: Floats, fixed_sums: Floats, points: Floats) -> Mask:
        """Tests each of `points` as the field's value. Each array has a row for each applicant.

        `fixed_sums` holds the part of each linear predictor that the field does not affect.
        """
        changed = self._change.with_values(subset, points)
        declined = np.zeros(len(changed), bool)
        for model, part, fixed in zip(self._models, self._parts, fixed_sums.T, strict=True):
            sums = part(changed) + np.repeat(fixed, points.shape[1])
            _, by_model, _ = model.apply(sums)
            declined |= by_model & ~np.isnan(sums)
        for check in self._checks:
            for rows, hit in check.hits(changed):
                if hit.verdict == "decline":
                    declined |= rows
        # A change that makes a value missing, as a divisor of zero does, does not count.
        at = [self._change.schema.position[name] for name in self._change.affected]
        was_known = np.repeat(~np.isnan(subset[:, at]), points.shape[1], axis=0)
        declined |= (np.isnan(changed[:, at]) & was_known).any(axis=1)
        return ~declined.reshape(points.shape) & ~np.isin(points, self._change.field.missing_codes)

    def _candidates(self, subset: Floats) -> Floats:
        """Returns the values that are worth trying, with a row for each applicant."""
        change, field = self._change, self._change.field
        if not field.is_numeric:
            counts = np.array(self._profile.counts[: len(field.codes)])
            codes = np.argsort(-counts, kind="stable").astype(float)
            if field.use == "score":
                codes = codes[: np.count_nonzero(counts)]
            return np.tile(codes, (len(subset), 1))
        low, high = self._profile.min, self._profile.max
        found = []
        for name, values in self._limits.items():
            bends = self._solve_for(name, change.breakpoints(name, self._profiles[name]), subset)
            found += [] if low is None or high is None else [bends.clip(low, high)]
            found.append(self._solve_for(name, neighbours(np.array(values, float)), subset))
        bounds = max(field.min, -limits.NUMBER), min(field.max, limits.NUMBER)
        return np.asarray(np.nan_to_num(np.hstack(found), posinf=0, neginf=0).clip(*bounds))

    def _with_crossings(self, subset: Floats, fixed_sums: Floats, points: Floats) -> Floats:
        """Adds the values at which each model crosses its cut-off.

        If two models pull in opposite directions, every passing value can lie between two points.
        """
        if sum(bool(part.terms) for part in self._parts) < 2:
            return points
        found = [points := np.sort(points, axis=1)]
        changed = self._change.with_values(subset, points)
        for model, part, fixed in zip(self._models, self._parts, fixed_sums.T, strict=True):
            excess = part(changed).reshape(points.shape) + fixed[:, None] - model.decline_cutoff
            before, after = excess[:, :-1], excess[:, 1:]
            shares = np.divide(
                before, before - after, np.zeros_like(after), where=before * after < 0
            )
            found.append(points[:, :-1] + shares * np.diff(points, axis=1))
        return np.hstack(found)

    def _solve_for(self, name: str, wanted: Floats, subset: Floats) -> Floats:
        """Returns the searched field's values at which the field `name` has the `wanted` values."""
        change, derived = self._change, self._change.schema.columns[name]
        if name == change.field.name:
            return np.tile(wanted, (len(subset), 1))
        first, second = (subset[:, [change.schema.position[x]]] for x in derived.operands)
        is_first = derived.operands[0] == change.field.name
        with np.errstate(all="ignore"):
            if derived.operation == "ratio":
                return wanted * second if is_first else first / wanted
            if derived.operands[0] == derived.operands[1]:
                return np.tile(np.sqrt(wanted), (len(subset), 1))
            return wanted / (second if is_first else first)

    def _commonest_category(self, subset: Floats, fixed_sums: Floats) -> Floats:
        codes = np.hstack([self._candidates(subset), np.full((len(subset), 1), np.nan)])
        passes = self._passes(subset, fixed_sums, codes)
        passes[:, -1] = True
        return np.asarray(codes[0, passes.argmax(axis=1)])

    def _nearest_number(self, subset: Floats, fixed_sums: Floats) -> Floats:
        field, scale, cuts = self._change.field, self._scale, self._profile.cuts

        def value_at(steps: Floats) -> Floats:
            return np.clip(steps / scale, field.min, field.max) + 0.0

        # If the applicant left the field out, the search starts from the median.
        given = subset[:, self._change.column]
        starts = np.where(np.isnan(given), cuts[len(cuts) // 2] if cuts else 0, given) * scale
        candidates = self._with_crossings(subset, fixed_sums, self._candidates(subset))
        tried = np.hstack([candidates * scale, starts[:, None]])
        tried = np.hstack([np.floor(tried), np.ceil(tried)])
        passes, moves = self._passes(subset, fixed_sums, value_at(tried)), tried - starts[:, None]

        def first_towards(side: int) -> Floats:
            ahead = (side * tried).min(axis=1, where=passes & (side * moves >= 0), initial=np.inf)
            rows = np.isfinite(ahead)
            ahead[rows] = _first_to_pass(
                np.floor(side * starts[rows]),
                ahead[rows],
                lambda steps: self._passes(subset[rows], fixed_sums[rows], value_at(side * steps)),
            )
            return np.asarray(side * ahead)

        up, down = first_towards(1), first_towards(-1)
        best = np.where(up - starts <= starts - down, up, down)
        return np.where(np.isfinite(best), value_at(best), np.nan)


def _first_to_pass(failing: Floats, passing: Floats, passes: Callable[[Floats], Mask]) -> Floats:
    """Returns each row's least whole number that passes, between `failing` and `passing`."""
    parts, rows = max(_POINTS_PER_PASS // max(len(failing), 1), 2), np.arange(len(failing))
    shares = np.arange(1, parts) / parts
    for _ in range(math.ceil(math.log((passing - failing).max(initial=1), parts)) + 1):
        if not (passing - failing > 1).any():
            break
        inner = np.ceil(failing[:, None] + (passing - failing)[:, None] * shares)
        first = np.column_stack([passes(inner), np.ones(len(rows), bool)]).argmax(axis=1)
        points = np.column_stack([failing, inner, passing])
        failing, passing = points[rows, first], points[rows, first + 1]
    return passing
