"""What `explain=true` adds: each field's contribution, and what would have changed a decline."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from service.domain.book.records import canonical
from service.domain.deciding.approval import Approval
from service.domain.deciding.decider import Decider
from service.domain.deciding.decision import Contributions, Decision, TurningPoint
from service.domain.schema.fields import Field
from service.domain.schema.matrix import derive
from service.learning.arrays import Floats

Explained = TypeVar("Explained", bound=Decision)


def explain(decider: Decider, values: Floats, decisions: Sequence[Explained]) -> list[Explained]:
    approval, nothing = decider.approval, [None] * len(values)
    on_score = approval.signal.contributions(values) if approval else nothing
    on_line = decider.line.contributions(values) if decider.line else nothing
    turns: list[list[TurningPoint]] = [[] for _ in decisions]
    if approval:
        by_score = np.flatnonzero(approval.declines(values)).tolist()
        declined = [row for row in by_score if decisions[row].decision == "decline"]
        for field in decider.schema.fields.values() if declined else ():
            if field.direction and field.use == "score":
                for at, turn in _turning_points(decider, approval, field, values[declined]):
                    turns[declined[at]].append(turn)
    return [
        replace(decision, contributions=Contributions(score, line), would_change=tuple(turn))
        for decision, score, line, turn in zip(decisions, on_score, on_line, turns, strict=True)
    ]


def _turning_points(
    decider: Decider, approval: Approval, field: Field, values: Floats
) -> Iterator[tuple[int, TurningPoint]]:
    """Bisect, for all rows at once, between each value and the best one seen in training.

    The score only rises that way, so the first value that passes is the nearest.
    """
    seen, column = decider.scorecard.profile[field.name], decider.schema.position[field.name]
    if seen.min is None or seen.max is None:
        return
    size = max(abs(seen.min), abs(seen.max), 1e-9)
    # Search in whole steps: of 1, or of the sixth digit of the largest value.
    digits = max(5 - math.floor(math.log10(size)), 0) if field.type == "number" else 0
    side, scale = field.direction, 10.0**digits
    best = seen.max if side > 0 else seen.min
    rows = np.flatnonzero(side * values[:, column] < side * best)
    values = values[rows]

    def at(steps: Floats) -> Floats:
        values[:, column] = np.clip(side * steps / scale, field.min, field.max) + 0.0
        return derive(decider.schema, values)

    failing = np.floor(side * values[:, column] * scale)
    passing = np.full(len(rows), math.ceil(side * best * scale), float)
    for _ in range(int(np.log2((passing - failing).max(initial=1))) + 1):
        middle = np.ceil((passing + failing) / 2)
        declined = approval.declines(at(middle))
        failing, passing = np.where(declined, middle, failing), np.where(declined, passing, middle)
    answers = decider.decide(at(passing))
    for row, value, answer in zip(rows.tolist(), values[:, column].tolist(), answers, strict=True):
        if answer.decision != "decline" and value not in field.missing_codes:
            turned = bool(value) if field.type == "boolean" else canonical(value)
            yield row, TurningPoint(field.name, turned, answer.decision)
