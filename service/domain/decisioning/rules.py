"""What a policy's rules do to applicants."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from service.domain.decisioning import reason_text
from service.domain.decisioning.decision import Reason, Verdict
from service.domain.decisioning.exact_arithmetic import Quantity
from service.domain.decisioning.policy import Condition, Rule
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


class RuleHit(NamedTuple):
    """What a rule or a cap has against an applicant."""

    verdict: Verdict
    reason: Reason


def missing_for_policy(field: Field) -> RuleHit:
    text = f"{reason_text.of_gap(field)}, and the lending policy calls for this"
    return RuleHit("refer", Reason("missing_for_policy", "policy", field.name, text))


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
        text = rule.reason or reason_text.of_rule(rule, schema)
        self._hit = RuleHit(rule.then, Reason(rule.id, "rule", rule.when[0].field, text))
        self._if_missing = [missing_for_policy(test.field) for test in self.tests]

    def hits(self, values: Floats) -> Iterator[tuple[Mask, RuleHit]]:
        """It fires where every condition holds, and refers where only missing values stop that."""
        gaps, possible = [], np.ones(len(values), bool)
        for test in self.tests:
            column = test.column(values)
            gaps.append(np.isnan(column))
            possible &= gaps[-1] | test.holds(column)
        if np.count_nonzero(possible):
            yield possible & ~np.logical_or.reduce(gaps), self._hit
            for missing, hit in zip(gaps, self._if_missing, strict=True):
                yield possible & missing, hit
