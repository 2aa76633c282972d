"""Searches for counterfactuals: a round value of one field that would alone avoid a decline.

A value passes if no model, rule or cap would decline the applicant with that value. The search
tries the values at which a score bends or a policy limit lies. It narrows the gap between the
applicant's own value and the nearest value that passes, and then rounds away from the applicant.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from service.domain import limits
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.one_field_change import OneFieldChange, neighbours
from service.domain.decisioning.policy import CREDIT_LINE
from service.domain.decisioning.rules import MISSING_FOR_POLICY, RuleHit
from service.domain.decisioning.underwriting import Underwriter, Underwriting
from service.domain.formulas.algebra import solutions
from service.domain.formulas.tree import COMPARISONS, Formula
from service.domain.schema.bins import Profile
from service.learning.arrays import Floats, Ints, Mask, row_blocks

_LARGEST_COUNT = 1000
_ROWS_AT_ONCE = 256
# With few applicants, a few passes over many points cost less than many passes of a bisection.
_POINTS_PER_PASS = 512
# A suggestion has the fewest of these significant digits with which it still passes.
_ROUND_DIGITS = np.arange(3, 17)
# Tried too, because some formulas have no inverse.
_LADDER = np.outer([1, -1], [0, *np.logspace(-2, 12, 15)]).ravel()
_NEVER_SEEN = Profile((), (), None, None)


def _weighted_sums(predictors: Sequence[LinearPredictor], values: Floats) -> Floats:
    sums = np.array([predictor(values) for predictor in predictors])
    return sums.reshape(len(predictors), len(values)).T


def _undecided(hits: list[RuleHit], rows: int) -> Ints:
    """Counts, for each applicant, the missing values that leave the policy undecided."""
    masks = [hit.rows for hit in hits if hit.reason.code == MISSING_FOR_POLICY]
    return np.asarray(np.sum([np.zeros(rows, bool), *masks], axis=0))


class Declined(NamedTuple):
    """Declined applicants, with what caused each decline."""

    values: Floats
    # The linear predictor of each model, one model to a column.
    sums: Floats
    offer: Underwriting
    unfamiliar_fields: dict[int, set[str | None]]

    @classmethod
    def of(cls, decider: Decider, values: Floats) -> "Declined":
        sums = _weighted_sums([*decider.predictors.values()], values)
        return cls(values, sums, decider.underwrite(values), decider.unfamiliar_fields(values))


class _Applicants(NamedTuple):
    """What stays the same while one field changes. Each array has a row for each applicant."""

    values: Floats
    # The part of each linear predictor that the field does not affect.
    fixed_sums: Floats
    # A model cannot decline an applicant who stays unfamiliar in another field.
    is_unfamiliar: Mask
    is_declined_by_policy: Mask
    undecided: Ints
    # A worse application can get under a rule on the line, by lowering the line. That is no advice.
    least_line: Floats

    def take(self, rows: Ints | Mask) -> "_Applicants":
        return _Applicants._make(part[rows] for part in self)


def _declining(underwriter: Underwriter) -> list[Formula]:
    """Returns the formulas that can decline. A cap can, if there is a smallest line."""
    caps = underwriter.limits.caps if underwriter.limits.least else []
    rules = [x.formula for x in underwriter.rules if x.rule.then == "decline"]
    return rules + [formula for cap in caps for formula in cap.formulas]


def _policy_limits(underwriter: Underwriter) -> Iterator[tuple[Formula, Sequence[float]]]:
    """Yields each number that a decline can turn on, with the values at which it turns."""
    if least := underwriter.limits.least:
        yield from ((cap.amount, [least]) for cap in underwriter.limits.caps)
    for node in dict.fromkeys(node for x in _declining(underwriter) for node in x.nodes()):
        if node.op == "IN" and node.arguments[0].type == "number":
            yield node.arguments[0], node.members
        elif node.op in COMPARISONS and node.arguments[0].type == "number":
            first, second = node.arguments
            yield (first, [second.number]) if second.op == "literal" else (node.boundary, [0])


class CounterfactualSearch:
    """Searches one field. The fields that are derived from that field change with it."""

    def __init__(self, decider: Decider, name: str) -> None:
        scorecard, underwriter = decider.scorecard, decider.underwriter
        terms = [term for model in scorecard.models.values() for term in model.terms]
        deciding = [term for model in decider.deciding_models for term in model.terms]
        self._decider, self._change = decider, OneFieldChange(name, decider.schema, deciding)
        self._parts = [self._change.part_of(model.terms) for model in scorecard.models.values()]
        # Each deciding model, after its place among all the models.
        self._models = [
            (index, model)
            for index, own in enumerate(scorecard.models.values())
            for model in decider.deciding_models
            if model.terms is own.terms
        ]
        self._profile = scorecard.profile.get(name, _NEVER_SEEN)
        self._limits = [(x, at) for x, at in _policy_limits(underwriter) if name in x.names]
        self._is_requested = name == decider.schema.document.requested
        if self._is_requested and underwriter.limits.least:
            self._limits.append((decider.schema.scope.names[name], [underwriter.limits.least]))
        # The limits that the policy states for this very field.
        self._stated = [x for formula, at in self._limits if formula.value == name for x in at]
        in_policy = any(name in x.names for x in underwriter.formulas.by_path.values())
        is_scored = any(term.field in self._change.affected for term in terms)
        self._moves_offer = in_policy or is_scored or self._is_requested
        declining = _declining(underwriter)
        self._moves_policy = bool(self._limits) or any(self._moves(x.names) for x in declining)
        self._scale = 10.0 ** self._digits()

    def _moves(self, names: Collection[str]) -> bool:
        """Whether the field can affect a formula that reads these names."""
        reads_outputs = any("." in name for name in names)
        return self._change.field.name in names or (reads_outputs and self._moves_offer)

    def _digits(self) -> int:
        """Returns the decimal places to search: six significant digits, or those of a limit."""
        if self._change.field.type != "number":
            return 0
        own = self._stated
        size = max(abs(self._profile.min or 0), abs(self._profile.max or 0)) or max([1, *own])
        written = [-int(Decimal(f"{x:.12g}").normalize().as_tuple().exponent) for x in own]
        # No letter should say that 1.81 dependants would do.
        is_count = self._profile.all_whole and size < _LARGEST_COUNT
        digits = [0, 0 if is_count else 5 - math.floor(math.log10(max(size, 1e-9)))]
        return max(digits + [places for places in written if places <= 8])

    def __call__(self, declined: Declined) -> Iterator[tuple[Ints, Floats]]:
        """Yields, in blocks, the rows that have a counterfactual in this field, and its values."""
        change, count = self._change, len(declined.values)
        if not (change.predictor.terms or self._moves_policy):
            return
        is_solvable, by_policy, is_unfamiliar = np.ones(count, bool), *np.zeros((2, count), bool)
        least_line = np.zeros(count)
        for hit in (hit for hit in declined.offer.hits if hit.verdict == "decline"):
            by_policy |= hit.rows
            if CREDIT_LINE in hit.names and not self._is_requested:
                least_line[hit.rows] = declined.offer.lines.amounts[hit.rows]
            is_solvable &= ~hit.rows | self._moves(hit.names)
        unfamiliar = declined.unfamiliar_fields.items()
        is_unfamiliar[[row for row, fields in unfamiliar if fields - {*change.affected}]] = True
        fixed_sums = declined.sums - _weighted_sums(self._parts, change.subset_of(declined.values))
        undecided = _undecided(declined.offer.hits, count)
        every = _Applicants(
            declined.values, fixed_sums, is_unfamiliar, by_policy, undecided, least_line
        )
        solvable_rows = is_solvable.nonzero()[0]
        search = self._nearest_number if change.field.is_numeric else self._commonest_category
        width = 1 + len(change.field.values) + sum(len(at) for _, at in self._limits)
        for block in row_blocks(len(solvable_rows), max(_ROWS_AT_ONCE // (1 + width // 50), 1)):
            found = search(every.take(rows := solvable_rows[block]))
            yield rows[~np.isnan(found)], found[~np.isnan(found)]

    def _passes(self, applicants: _Applicants, points: Floats) -> Mask:
        """Tests each of `points` as the field's value, with a row of points for each applicant."""
        change, decider = self._change, self._decider

        def repeated(column: Floats | Mask | Ints) -> Floats:
            return np.repeat(column, points.shape[1], axis=0)

        def sums(index: int) -> Floats:
            return self._parts[index](changed) + repeated(applicants.fixed_sums[:, index])

        def column(name: str) -> Floats:
            if name == change.field.name:
                return changed[:, change.column]
            return repeated(applicants.values[:, decider.schema.position[name]])

        subset = change.subset_of(applicants.values)
        changed = change.with_values(subset, points)
        declined = np.zeros(len(changed), bool)
        for index, model in self._models:
            declined |= model.apply(sums(index))[1] & repeated(~applicants.is_unfamiliar).astype(
                bool
            )
        # A change that makes a value missing, as a divisor of zero does, does not count.
        at = [change.schema.position[name] for name in change.affected]
        declined |= (np.isnan(changed[:, at]) & ~np.isnan(repeated(subset[:, at]))).any(axis=1)
        if self._moves_policy:
            outputs = decider.outputs_of({x: sums(n) for n, x in enumerate(decider.predictors)})
            offer = decider.underwriter(column, outputs, len(changed))
            hits = offer.hits
            declined |= offer.lines.amounts < repeated(applicants.least_line)
            declined |= _undecided(hits, len(changed)) > repeated(applicants.undecided)
            for hit in (hit for hit in hits if hit.verdict == "decline"):
                declined |= hit.rows
        if self._is_requested:
            declined |= points.ravel() <= 0
        return ~declined.reshape(points.shape) & ~np.isin(points, change.field.missing_codes)

    def _candidates(self, applicants: _Applicants) -> Floats:
        """Returns the numbers that are worth trying, with a row for each applicant."""
        change, field, count = self._change, self._change.field, len(applicants.values)
        profiles, names = self._decider.scorecard.profile, self._decider.schema.scope.names
        given = self._decider.underwrite(applicants.values).evaluation
        low, high = self._profile.min or 0, self._profile.max or 0

        def solved(formula: Formula, wanted: Floats) -> Iterator[Floats]:
            return solutions(formula, np.tile(wanted, (count, 1)), field.name, given)

        found = [np.empty((count, 0))]
        for name in change.affected if self._profile.min is not None else ():
            bends = change.breakpoints(name, profiles.get(name, _NEVER_SEEN))
            found += [np.clip(x, low, high) for x in solved(names[name], bends)]
        for formula, wanted in self._limits:
            points = solved(formula, np.array(wanted, float))
            found += [neighbours(x.clip(-limits.NUMBER, limits.NUMBER)) for x in points]
        if self._moves_policy:
            own = applicants.values[:, [self._decider.schema.position[field.name]]]
            found.append(np.where(applicants.is_declined_by_policy[:, None], _LADDER, own))
        bounds = max(field.min, -limits.NUMBER), min(field.max, limits.NUMBER)
        return np.asarray(np.nan_to_num(np.hstack(found), posinf=0, neginf=0).clip(*bounds))

    def _with_crossings(self, applicants: _Applicants, points: Floats) -> Floats:
        """Adds the values at which each model crosses its cut-off.

        If two models pull in opposite directions, every passing value can lie between two points.
        """
        if sum(bool(self._parts[index].terms) for index, _ in self._models) < 2:
            return points
        found = [points := np.sort(points, axis=1)]
        changed = self._change.with_values(self._change.subset_of(applicants.values), points)
        for index, model in self._models:
            sums = self._parts[index](changed).reshape(points.shape)
            excess = sums + applicants.fixed_sums[:, [index]] - model.decline_cutoff
            before, after = excess[:, :-1], excess[:, 1:]
            shares = np.divide(
                before, before - after, np.zeros_like(after), where=before * after < 0
            )
            found.append(points[:, :-1] + shares * np.diff(points, axis=1))
        return np.hstack(found)

    def _commonest_category(self, applicants: _Applicants) -> Floats:
        field = self._change.field
        counts = np.array(self._profile.counts[:-1] or [1] * len(field.codes))
        order = np.argsort(-counts, kind="stable")
        codes = np.append(order[counts[order] > 0] if field.use == "score" else order, np.nan)
        passes = self._passes(applicants, np.tile(codes, (len(applicants.values), 1)))
        passes[:, -1] = True
        return np.asarray(codes[passes.argmax(axis=1)])

    def _value_at(self, steps: Floats) -> Floats:
        return np.clip(steps / self._scale, self._change.field.min, self._change.field.max) + 0.0

    def _nearest_number(self, applicants: _Applicants) -> Floats:
        scale, cuts, value_at = self._scale, self._profile.cuts, self._value_at
        # If the applicant left the field out, the search starts from the median.
        given = applicants.values[:, self._decider.schema.position[self._change.field.name]]
        starts = np.where(np.isnan(given), cuts[len(cuts) // 2] if cuts else 0, given) * scale
        candidates = self._with_crossings(applicants, self._candidates(applicants))
        tried = np.hstack([candidates * scale, starts[:, None]])
        tried = np.hstack([np.floor(tried), np.ceil(tried)])
        passes, moves = self._passes(applicants, value_at(tried)), tried - starts[:, None]

        def first_towards(side: int) -> Floats:
            ahead = (side * tried).min(axis=1, where=passes & (side * moves >= 0), initial=np.inf)
            own = applicants.take(rows := np.isfinite(ahead))
            ahead[rows] = _first_to_pass(
                np.floor(side * starts[rows]),
                ahead[rows],
                lambda steps: self._passes(own, value_at(side * steps)),
            )
            return np.asarray(side * ahead)

        up, down = first_towards(1), first_towards(-1)
        sides = np.where(up - starts <= starts - down, 1, -1)
        best, found = np.where(sides > 0, up, down), np.full(len(starts), np.nan)
        if (rows := np.isfinite(best)).any():
            found[rows] = self._rounded(applicants.take(rows), best[rows, None], sides[rows, None])
        return found

    def _rounded(self, applicants: _Applicants, steps: Floats, sides: Ints) -> Floats:
        """Rounds towards `sides`. A limit that the policy states for the field is kept as it is."""
        digits = np.floor(np.log10(np.maximum(np.abs(steps), 1))) + 1
        units = 10 ** np.maximum(digits - _ROUND_DIGITS, 0)
        units[np.isin(self._value_at(steps[:, 0]), self._stated)] = 1
        points = self._value_at(sides * np.ceil(sides * steps / units) * units)
        return np.asarray(
            points[np.arange(len(points)), self._passes(applicants, points).argmax(axis=1)]
        )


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
