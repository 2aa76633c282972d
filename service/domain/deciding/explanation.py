"""What `explain=true` adds: each field's contribution, and what would have changed a decline."""

import math
from collections.abc import Iterator

import numpy as np

from service.domain.book.records import canonical
from service.domain.checks import Json
from service.domain.deciding.decider import Decider
from service.domain.schema.fields import Field
from service.domain.schema.matrix import derive
from service.learning.arrays import Floats


def explain(decider: Decider, values: Floats, answers: list[Json]) -> None:
    models = {"approval": decider.approval, "line": decider.line}
    parts = {name: signal and signal.contributions(values) for name, signal in models.items()}
    for index, answer in enumerate(answers):
        answer["contributions"] = {name: rows and rows[index] for name, rows in parts.items()}
        answer["would_change"] = []
    by_score = np.flatnonzero(decider.declined_by_score(values))
    declined = [index for index in by_score if answers[index]["decision"] == "decline"]
    for field in decider.schema.fields.values() if declined else ():
        if field.direction and field.use == "score":
            for row, change in _turning_points(decider, field, values[declined]):
                answers[declined[row]]["would_change"].append(change)


def _turning_points(decider: Decider, field: Field, values: Floats) -> Iterator[tuple[int, Json]]:
    """Bisect, for all rows at once, between each value and the best one seen in training.

    The score only rises that way, so the first value that passes is the nearest.
    """
    seen, column = decider.version["profile"][field.name], decider.schema.position[field.name]
    if seen["min"] is None:
        return
    size = max(abs(seen["min"]), abs(seen["max"]), 1e-9)
    # Search in whole steps: of 1, or of the sixth digit of the largest value.
    digits = max(5 - math.floor(math.log10(size)), 0) if field.type == "number" else 0
    side, scale = field.direction, 10.0**digits
    best = seen["max"] if side > 0 else seen["min"]
    rows = np.flatnonzero(side * values[:, column] < side * best)
    values = values[rows]

    def at(steps: Floats) -> Floats:
        values[:, column] = np.clip(side * steps / scale, field.min, field.max) + 0.0
        return derive(decider.schema, values)

    failing = np.floor(side * values[:, column] * scale)
    passing = np.full(len(rows), math.ceil(side * best * scale), float)
    for _ in range(int(np.log2((passing - failing).max(initial=1))) + 1):
        middle = np.ceil((passing + failing) / 2)
        declined = decider.declined_by_score(at(middle))
        failing, passing = np.where(declined, middle, failing), np.where(declined, passing, middle)
    answers = decider.decide(at(passing))
    for row, value, answer in zip(rows.tolist(), values[:, column].tolist(), answers, strict=True):
        if answer["decision"] != "decline" and value not in field.missing_codes:
            turned = bool(value) if field.type == "boolean" else canonical(value)
            yield row, {"field": field.name, "value": turned, "decision": answer["decision"]}
