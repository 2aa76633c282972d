"""What a policy's rules do to applicants."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from service.domain.deciding import sentences
from service.domain.deciding.decision import Reason, Verdict
from service.domain.deciding.exact import Quantity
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
    text = f"{sentences.of_gap(field)}, and the lending policy calls for this"
    return Objection("refer", Reason("missing_for_policy", "policy", field.name, text))


class ConditionTest:
    def __init__(self, condition: Condition, schema: Schema) -> None:
        self._quantity = Quantity(condition.field, schema)
        self.field = self._quantity.field
        values = condition.value if condition.takes_list else [condition.value]
        codes = values if self.field.is_numeric else [self.field.codes[x] for x in values]
        self.limits: Floats = np.unique(np.array(codes, float))
        self._compare = OPERATORS[condition.op]
        self._wanted = self.limits if condition.takes_list else self.limits[0]

    def column(self, values: Floats) -> Floats:
        return self._quantity.against(values, self.limits)

    def holds(self, column: Floats) -> Mask:
        return np.asarray(self._compare(column, self._wanted))


class RuleTest:
    def __init__(self, rule: Rule, schema: Schema) -> None:
        self.tests = [ConditionTest(condition, schema) for condition in rule.when]
        text = rule.reason or sentences.of_rule(rule, schema)
        self._objection = Objection(rule.then, Reason(rule.id, "rule", rule.when[0].field, text))
        self._if_missing = [missing_for_policy(test.field) for test in self.tests]

    def objections(self, values: Floats) -> Iterator[tuple[Mask, Objection]]:
        """It fires where every condition holds, and refers where only missing values stop that."""
        gaps, possible = [], np.ones(len(values), bool)
        for test in self.tests:
            column = test.column(values)
            gaps.append(np.isnan(column))
            possible &= gaps[-1] | test.holds(column)
        if np.count_nonzero(possible):
            yield possible & ~np.logical_or.reduce(gaps), self._objection
            for missing, objection in zip(gaps, self._if_missing, strict=True):
                yield possible & missing, objection
