"""Tests applicants against a policy's knock-out rules."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from service.domain.decisioning import reason_text
from service.domain.decisioning.decision import Reason, Verdict
from service.domain.decisioning.exact_arithmetic import Quantity
from service.domain.decisioning.policy import OPERATORS, Condition, Rule
from service.domain.schema.fields import Field, Schema
from service.learning.arrays import Floats, Mask


class RuleHit(NamedTuple):
    """The verdict and the reason of a rule or a cap that applies to an applicant."""

    verdict: Verdict
    reason: Reason


def missing_for_policy(field: Field) -> RuleHit:
    text = f"{reason_text.of_missing(field)}, and the lending policy calls for this"
    return RuleHit("refer", Reason("missing_for_policy", "policy", field.name, text))


class ConditionTest:
    def __init__(self, condition: Condition, schema: Schema) -> None:
        self._quantity = Quantity(condition.field, schema)
        self.field = self._quantity.field
        values = condition.value if condition.takes_list else [condition.value]
        codes = values if self.field.is_numeric else [self.field.codes[x] for x in values]
        self.limits: Floats = np.unique(np.array(codes, float))
        self._compare = OPERATORS[condition.op].compare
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
        """The rule fires if all conditions hold. It refers if only missing values prevent that."""
        is_missing, possible = [], np.ones(len(values), bool)
        for test in self.tests:
            column = test.column(values)
            is_missing.append(np.isnan(column))
            possible &= is_missing[-1] | test.holds(column)
        if np.count_nonzero(possible):
            yield possible & ~np.logical_or.reduce(is_missing), self._hit
            for missing, hit in zip(is_missing, self._if_missing, strict=True):
                yield possible & missing, hit
