"""Tests applicants against a policy's rules, and says why a formula has no value."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from service.domain.decisioning import reason_text
from service.domain.decisioning.decision import Reason, Verdict
from service.domain.decisioning.policy import Rule
from service.domain.formulas.evaluation import Evaluation
from service.domain.formulas.tree import Formula
from service.domain.schema.fields import Schema
from service.learning.arrays import Mask

MISSING_FOR_POLICY = "missing_for_policy"


class RuleHit(NamedTuple):
    """The applicants to whom a rule, a cap or a floor gives a verdict, and the reason."""

    rows: Mask
    verdict: Verdict
    reason: Reason
    # For a decline, the names that it depends on.
    names: Collection[str] = ()


def undecided(
    formula: Formula, rows: Mask, title: str, evaluation: Evaluation, schema: Schema
) -> Iterator[RuleHit]:
    """Refers the `rows`, where a formula has no usable value. `title` is such as "rule debt"."""
    if not np.count_nonzero(rows):
        return
    is_null = rows & np.isnan(evaluation(formula))
    causes = evaluation.null_causes(formula, is_null, schema.columns)
    for own, name in (*causes, (rows & ~is_null, None)):
        text = f"The lending policy's {title} could not be worked out from the application"
        if name:
            missing = reason_text.of_missing(schema.columns[name])
            text = f"{missing}, and the lending policy calls for this"
        yield RuleHit(own, "refer", Reason(MISSING_FOR_POLICY, "policy", name, text))


class RuleTest:
    def __init__(self, rule: Rule, formula: Formula, schema: Schema) -> None:
        self.rule, self.formula, self._schema = rule, formula, schema
        # Of several alternatives, the reason states the first that holds.
        branches = formula.arguments if formula.op == "OR" else (formula,)
        self._reasons = [(branch, self._reason(branch)) for branch in branches]

    def _reason(self, formula: Formula) -> Reason:
        fields = reason_text.fields_in(formula, self._schema)
        # A formula that reads several fields need not hold because of the first.
        is_clear = len(fields) == 1 or not isinstance(self.rule.when, str)
        text = self.rule.reason or reason_text.of_condition(formula, self._schema)
        return Reason(self.rule.id, "rule", fields[0].name if is_clear else None, text)

    def hits(self, evaluation: Evaluation) -> Iterator[RuleHit]:
        if not np.count_nonzero(holds := evaluation(self.formula)):
            return
        left = holds == 1
        for branch, reason in self._reasons[:-1]:
            yield RuleHit(
                own := left & (evaluation(branch) == 1), self.rule.then, reason, self.formula.names
            )
            left = left & ~own
        yield RuleHit(left, self.rule.then, self._reasons[-1][1], self.formula.names)
        title = f"rule {self.rule.id}"
        yield from undecided(self.formula, np.isnan(holds), title, evaluation, self._schema)
