"""What a policy's rules and line terms do to applicants."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from service.domain.checks import Json, listed, shown
from service.domain.deciding.reasons import reason
from service.domain.schema.fields import Field, Schema
from service.learning.arrays import Floats, Mask

OPERATORS: dict[str, Callable[[Floats, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "in": np.isin,
    "not in": partial(np.isin, invert=True),
}


class Objection(NamedTuple):
    outcome: str
    reason: Json


def _needed(field: Field) -> Objection:
    text = f"{field.label} is missing, and the lending policy needs it"
    return Objection("refer", reason("missing_for_policy", "policy", field.name, text))


class Test(NamedTuple):
    field: Field
    column: int
    compare: Callable[[Floats, Any], Any]
    wanted: float | list[float]


class Rule:
    def __init__(self, rule: Json, schema: Schema) -> None:
        self.tests = []
        for condition in rule["when"]:
            field, value = schema.columns[condition["field"]], condition["value"]
            values = value if isinstance(value, list) else [value]
            codes = values if field.is_numeric else [field.codes[item] for item in values]
            wanted = codes if isinstance(value, list) else codes[0]
            self.tests.append(
                Test(field, schema.position[field.name], OPERATORS[condition["op"]], wanted)
            )
        text = rule.get("reason") or self.condition(rule, schema)
        given = reason(rule["id"], "rule", rule["when"][0]["field"], text)
        self._objection = Objection(rule["then"], given)

    @staticmethod
    def condition(rule: Json, schema: Schema) -> str:
        return " and ".join(
            f"{schema.columns[test['field']].label} {test['op']} "
            + listed(map(shown, test["value"] if test["op"].endswith("in") else [test["value"]]))
            for test in rule["when"]
        )

    def objections(self, values: Floats) -> Iterator[tuple[Mask, Objection]]:
        """It fires where every condition holds, and refers where only missing values stop that."""
        gaps = [np.isnan(values[:, test.column]) for test in self.tests]
        possible = np.ones(len(values), bool)
        for test, missing in zip(self.tests, gaps, strict=True):
            possible &= missing | test.compare(values[:, test.column], test.wanted)
        if np.count_nonzero(possible):
            yield possible & ~np.logical_or.reduce(gaps), self._objection
            for test, missing in zip(self.tests, gaps, strict=True):
                yield possible & missing, _needed(test.field)


class LineRules:
    """Floor, ceiling, caps and rounding. Without `round_to`, a line is cut to whole cents."""

    def __init__(self, line: Json, schema: Schema, largest_trained: float) -> None:
        self._least = float(line.get("min", 0))
        self._most = float(line.get("max") or max(largest_trained, self._least))
        self._step = float(line.get("round_to", 0.01))
        self._step_millionths = float(round(self._step * 1_000_000))
        self._caps = [
            (schema.columns[cap["field"]], schema.position[cap["field"]], cap["times"])
            for cap in line.get("caps", [])
        ]

    def amounts(self, estimates: Floats, values: Floats) -> list[Any]:
        """Where a cap is under the floor, `objections` declines and the amount is not used."""
        amounts = np.minimum(estimates, self._most)
        for _, column, times in self._caps:
            amounts = np.fmin(amounts, values[:, column] * times)
        # The slack keeps 0.29 / 0.01 from rounding down to 28.
        rounded = np.floor(amounts / self._step + 1e-7) * self._step_millionths / 1_000_000
        lines = np.maximum(np.minimum(rounded, amounts), self._least)
        return [line if line % 1 else int(line) for line in lines.tolist()]

    def objections(self, values: Floats) -> Iterator[tuple[Mask, Objection]]:
        for field, column, times in self._caps:
            yield np.isnan(values[:, column]), _needed(field)
            if self._least:
                text = f"{field.label} is too low for the smallest credit line on offer"
                too_low = reason("cap_below_minimum", "policy", field.name, text)
                yield values[:, column] * times < self._least, Objection("decline", too_low)
