"""The nearest value of one field that would alone have turned a decline."""

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from service.domain import limits
from service.domain.decisioning.credit_lines import Caps
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.one_field_change import OneFieldChange, around, moving_with
from service.domain.decisioning.policy import LinePolicy
from service.domain.decisioning.rules import RuleTest
from service.learning.arrays import Floats, Ints, Mask, row_blocks

_LARGEST_COUNT = 1000
_POINTS_AT_ONCE = 65_536
# With few applicants, a search costs less in wide strides than in many halvings.
_POINTS_TO_A_STRIDE = 512


def _side_by_side(signals: Sequence[LinearPredictor], values: Floats) -> Floats:
    return (
        np.array([predictor(values) for predictor in signals]).reshape(len(signals), len(values)).T
    )


class Declined(NamedTuple):
    """Some declined applicants, and what stands against them."""

    values: Floats
    # A column for each of the decider's judges.
    signals: Floats
    # For each rule or cap that declines anyone: the fields that it reads, and those rows.
    obstacles: list[tuple[set[str], Mask]]
    unfamiliar_fields: dict[int, set[str | None]]

    @classmethod
    def of(cls, decider: Decider, values: Floats) -> "Declined":
        obstacles = [
            ({test.field.name for test in rule.tests}, rows)
            for rule in decider.rules
            for rows, hit in rule.hits(values)
            if hit.verdict == "decline" and rows.any()
        ]
        obstacles += [
            ({str(hit.reason.field)}, rows)
            for rows, hit in decider.limits.caps.hits(values)
            if decider.line and hit.verdict == "decline" and rows.any()
        ]
        signals = _side_by_side([model.predictor for model in decider.deciding_models], values)
        return cls(values, signals, obstacles, decider.unfamiliar_fields(values))


class CounterfactualSearch:
    """Tries the values at which a curve bends or a limit lies, then closes in on the nearest."""

    def __init__(self, decider: Decider, name: str) -> None:
        card, moved = decider.scorecard, moving_with(name, decider.schema)
        rules = [
            rule
            for rule in card.policy.rules or ()
            if rule.then == "decline" and any(test.field in moved for test in rule.when)
        ]
        line = (card.line and card.policy.line) or LinePolicy()
        caps = tuple(cap for cap in line.caps or () if cap.field in moved)
        read = [test.field for rule in rules for test in rule.when]
        terms = [term for model in decider.deciding_models for term in model.terms]
        self._change = change = OneFieldChange(name, decider.schema, terms, also=read)
        self._deciding_models = decider.deciding_models
        self._parts = [change.part_of(model.terms) for model in decider.deciding_models]
        self._profile, self._seen = card.profile, card.profile[name]
        tests = [RuleTest(rule, change.schema) for rule in rules]
        least = decider.limits.least
        self._checks: list[RuleTest | Caps] = [*tests, Caps(caps, change.schema, least)]
        # By moved field, the values at which the policy changes its mind.
        self._limits: dict[str, list[float]] = {other: [] for other in moved}
        for test in (test for rule in tests for test in rule.tests if test.field.name in moved):
            self._limits[test.field.name] += test.limits.tolist()
        for cap in caps if least else ():
            self._limits[cap.field].append(least / cap.times)
        self._scale = 10.0 ** self._digits()

    def _digits(self) -> int:
        """Answers go to the sixth digit of the largest value, or to the last of a limit."""
        if self._change.field.type != "number":
            return 0
        own, *derived = self._limits.values()
        size = max(abs(x) for x in (self._seen.min or 0, self._seen.max or 0)) or max([1, *own])
        written = [-int(Decimal(f"{x:.12g}").normalize().as_tuple().exponent) for x in own]
        # Other limits come out of a division, and are given to the cent.
        divided = 2 * (any(derived) or max(written, default=0) > 8)
        # No letter should say that 1.81 dependants would do.
        is_count = self._seen.all_whole and size < _LARGEST_COUNT
        digits = [0, divided, 0 if is_count else 5 - math.floor(math.log10(max(size, 1e-9)))]
        return max(digits + [places for places in written if places <= 8])

    def __call__(self, declined: Declined) -> Iterator[tuple[Ints, Floats]]:
        """In blocks: the rows that this field could turn, and the value that would."""
        change, moved = self._change, set(self._change.moved)
        if not (change.predictor.terms or any(self._limits.values())):
            return
        can_turn = np.ones(len(declined.values), bool)
        for fields, stopped in declined.obstacles:
            if not fields & moved:
                can_turn &= ~stopped
        narrow = change.narrowed(declined.values)
        rests = declined.signals - _side_by_side(self._parts, narrow)
        # A model cannot decline an applicant who stays unfamiliar in another field.
        rests[[row for row, fields in declined.unfamiliar_fields.items() if fields - moved]] = (
            np.nan
        )
        hopeful, width = can_turn.nonzero()[0], self._candidates(narrow[:1]).shape[1]
        for block in row_blocks(len(hopeful), max(_POINTS_AT_ONCE // max(width, 1), 1)):
            rows = hopeful[block]
            search = self._nearest if change.field.is_numeric else self._commonest
            found = search(narrow[rows], rests[rows])
            yield rows[~np.isnan(found)], found[~np.isnan(found)]

    def _passes(self, narrow: Floats, rests: Floats, points: Floats) -> Mask:
        """`rests` holds each applicant's signals from the fields that stay."""
        moved = self._change.moved_to(narrow, points)
        declined = np.zeros(len(moved), bool)
        for model, part, rest in zip(self._deciding_models, self._parts, rests.T, strict=True):
            signals = part(moved) + np.repeat(rest, points.shape[1])
            declined |= model.declines(signals) & ~np.isnan(signals)
        for check in self._checks:
            for rows, hit in check.hits(moved):
                if hit.verdict == "decline":
                    declined |= rows
        # Leaving a value unknown, as a divisor of zero does, is no way to turn a decline.
        at = [self._change.schema.position[name] for name in self._change.moved]
        was_known = np.repeat(~np.isnan(narrow[:, at]), points.shape[1], axis=0)
        declined |= (np.isnan(moved[:, at]) & was_known).any(axis=1)
        return ~declined.reshape(points.shape) & ~np.isin(points, self._change.field.missing_codes)

    def _candidates(self, narrow: Floats) -> Floats:
        """The values worth trying, with a row for each applicant."""
        change, field = self._change, self._change.field
        if not field.is_numeric:
            counts = np.array(self._seen.counts[: len(field.codes)])
            codes = np.argsort(-counts, kind="stable").astype(float)
            is_scored = field.use == "score"
            return np.tile(
                codes[: np.count_nonzero(counts) if is_scored else None], (len(narrow), 1)
            )
        low, high = self._seen.min, self._seen.max
        found = []
        for name, own_limits in self._limits.items():
            bends = self._giving(name, change.landmarks(name, self._profile[name]), narrow)
            found += [] if low is None or high is None else [bends.clip(low, high)]
            found.append(self._giving(name, around(np.array(own_limits, float)), narrow))
        bounds = max(field.min, -limits.NUMBER), min(field.max, limits.NUMBER)
        return np.asarray(np.nan_to_num(np.hstack(found), posinf=0, neginf=0).clip(*bounds))

    def _with_crossings(self, narrow: Floats, rests: Floats, points: Floats) -> Floats:
        """Where two models pull opposite ways, all that passes can lie between two points."""
        if sum(bool(part.terms) for part in self._parts) < 2:
            return points
        found = [points := np.sort(points, axis=1)]
        moved = self._change.moved_to(narrow, points)
        for model, part, rest in zip(self._deciding_models, self._parts, rests.T, strict=True):
            excess = part(moved).reshape(points.shape) + rest[:, None] - model.edge
            before, after = excess[:, :-1], excess[:, 1:]
            shares = np.divide(
                before, before - after, np.zeros_like(after), where=before * after < 0
            )
            found.append(points[:, :-1] + shares * np.diff(points, axis=1))
        return np.hstack(found)

    def _giving(self, name: str, wanted: Floats, narrow: Floats) -> Floats:
        """For each applicant, the field's values that give a moved field the `wanted` ones."""
        change, moved = self._change, self._change.schema.columns[name]
        if name == change.field.name:
            return np.tile(wanted, (len(narrow), 1))
        first, second = (narrow[:, [change.schema.position[x]]] for x in moved.operands)
        is_first = moved.operands[0] == change.field.name
        with np.errstate(all="ignore"):
            if moved.operation == "ratio":
                return wanted * second if is_first else first / wanted
            if moved.operands[0] == moved.operands[1]:
                return np.tile(np.sqrt(wanted), (len(narrow), 1))
            return wanted / (second if is_first else first)

    def _commonest(self, narrow: Floats, rests: Floats) -> Floats:
        codes = np.hstack([self._candidates(narrow), np.full((len(narrow), 1), np.nan)])
        passes = self._passes(narrow, rests, codes)
        passes[:, -1] = True
        return np.asarray(codes[0, passes.argmax(axis=1)])

    def _nearest(self, narrow: Floats, rests: Floats) -> Floats:
        field, scale, cuts = self._change.field, self._scale, self._seen.cuts

        def value_at(steps: Floats) -> Floats:
            return np.clip(steps / scale, field.min, field.max) + 0.0

        # An applicant who left the field out starts from its middle.
        given = narrow[:, self._change.column]
        starts = np.where(np.isnan(given), cuts[len(cuts) // 2] if cuts else 0, given) * scale
        candidates = self._with_crossings(narrow, rests, self._candidates(narrow))
        tried = np.hstack([candidates * scale, starts[:, None]])
        tried = np.hstack([np.floor(tried), np.ceil(tried)])
        passes, moves = self._passes(narrow, rests, value_at(tried)), tried - starts[:, None]

        def first_towards(side: int) -> Floats:
            ahead = (side * tried).min(axis=1, where=passes & (side * moves >= 0), initial=np.inf)
            rows = np.isfinite(ahead)
            ahead[rows] = _first_to_pass(
                np.floor(side * starts[rows]),
                ahead[rows],
                lambda steps: self._passes(narrow[rows], rests[rows], value_at(side * steps)),
            )
            return np.asarray(side * ahead)

        up, down = first_towards(1), first_towards(-1)
        best = np.where(up - starts <= starts - down, up, down)
        return np.where(np.isfinite(best), value_at(best), np.nan)


def _first_to_pass(failing: Floats, passing: Floats, passes: Callable[[Floats], Mask]) -> Floats:
    """For each row, the least whole number that passes, above one that fails."""
    parts, rows = max(_POINTS_TO_A_STRIDE // max(len(failing), 1), 2), np.arange(len(failing))
    shares = np.arange(1, parts) / parts
    for _ in range(math.ceil(math.log((passing - failing).max(initial=1), parts)) + 1):
        if not (passing - failing > 1).any():
            break
        inner = np.ceil(failing[:, None] + (passing - failing)[:, None] * shares)
        first = np.column_stack([passes(inner), np.ones(len(rows), bool)]).argmax(axis=1)
        points = np.column_stack([failing, inner, passing])
        failing, passing = points[rows, first], points[rows, first + 1]
    return passing
