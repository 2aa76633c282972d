"""What a policy's rules do to applicants."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from service.domain.checks import listed, shown
from service.domain.deciding.decision import Reason, Verdict
from service.domain.deciding.policy import Condition, Rule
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
    """What a rule or a cap has against an applicant."""

    verdict: Verdict
    reason: Reason


def missing_for_policy(field: Field) -> Objection:
    text = f"{field.label} is missing, and the lending policy needs it"
    return Objection("refer", Reason("missing_for_policy", "policy", field.name, text))


def conditions_in_words(rule: Rule, schema: Schema) -> str:
    return " and ".join(
        f"{schema.columns[condition.field].label} {condition.op} "
        + listed(map(shown, condition.value if condition.takes_list else [condition.value]))
        for condition in rule.when
    )


class ConditionTest:
    """A condition, on a column of the matrix."""

    def __init__(self, condition: Condition, schema: Schema) -> None:
        self.field, self.column = schema.columns[condition.field], schema.position[condition.field]
        values = condition.value if condition.takes_list else [condition.value]
        self.codes = values if self.field.is_numeric else [self.field.codes[x] for x in values]
        self._compare = OPERATORS[condition.op]
        self._wanted = self.codes if condition.takes_list else self.codes[0]

    def holds(self, column: Floats) -> Mask:
        return np.asarray(self._compare(column, self._wanted))


class RuleTest:
    def __init__(self, rule: Rule, schema: Schema) -> None:
        self._tests = [ConditionTest(condition, schema) for condition in rule.when]
        text = rule.reason or conditions_in_words(rule, schema)
        self._objection = Objection(rule.then, Reason(rule.id, "rule", rule.when[0].field, text))

    def objections(self, values: Floats) -> Iterator[tuple[Mask, Objection]]:
        """It fires where every condition holds, and refers where only missing values stop that."""
        gaps = [np.isnan(values[:, test.column]) for test in self._tests]
        possible = np.ones(len(values), bool)
        for test, missing in zip(self._tests, gaps, strict=True):
            possible &= missing | test.holds(values[:, test.column])
        if np.count_nonzero(possible):
            yield possible & ~np.logical_or.reduce(gaps), self._objection
            for test, missing in zip(self._tests, gaps, strict=True):
                yield possible & missing, missing_for_policy(test.field)
