"""Applies a policy to the models' outputs: the grade, the rate, the line and then the rules."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from service.domain.decisioning.credit_lines import FLOOR_ABOVE_CAP, LineLimits, Lines
from service.domain.decisioning.policy import (
    CREDIT_LINE,
    GRADE,
    MOST_INTEREST_RATE,
    RATE,
)
from service.domain.decisioning.policy_formulas import PolicyFormulas
from service.domain.decisioning.rules import RuleHit, RuleTest, undecided
from service.domain.decisioning.scorecard import RISK, Scorecard
from service.domain.formulas.evaluation import Evaluation
from service.domain.formulas.exact import folded
from service.domain.formulas.tree import arithmetic, literal
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats

_RATE_PLACES = 10


class Underwriting(NamedTuple):
    """What a policy makes of some applicants. Each array has an entry for each applicant."""

    # Knows the fields, the models' outputs and the offer, by the names that formulas use.
    evaluation: Evaluation
    # A grade's index, and a rate that is NaN where there is none.
    grades: Floats | None
    rates: Floats | None
    lines: Lines
    hits: list[RuleHit]


class Underwriter:
    def __init__(self, scorecard: Scorecard, schema: Schema) -> None:
        policy, self._schema = scorecard.policy, schema
        self.formulas = formulas = PolicyFormulas(policy, schema)
        if formulas.errors:
            raise ValueError(": ".join(formulas.errors[0]))
        self.limits = LineLimits(scorecard, schema, formulas)
        self.has_lines = bool(scorecard.line or scorecard.makes_offers)
        rules = zip(policy.rules or (), formulas.rules, strict=True)
        self.rules = [RuleTest(rule, formula, schema) for rule, formula in rules]
        self.grades = policy.grades or ()
        self._grade_limits = np.array([grade.up_to for grade in self.grades[:-1]], float)
        self._grade_rates = np.array([grade.interest_rate for grade in self.grades], float)
        self.rate = formulas.rate
        if formulas.rate and not formulas.rate.is_as_written:
            self.rate = folded(arithmetic("ROUND", formulas.rate, literal(_RATE_PLACES)))

    def __call__(
        self, column: Callable[[str], Floats], outputs: Mapping[str, Floats], rows: int
    ) -> Underwriting:
        """`column` returns a field's values. `outputs` has the keys of a decision."""
        known = {f"model.{key}": x for key, x in outputs.items()}
        evaluation = Evaluation(lambda name: known[name] if "." in name else column(name), rows)
        unpriced: list[RuleHit] = []
        if self.grades:
            grades = np.searchsorted(self._grade_limits, outputs[RISK.output])
            known[GRADE], known[RATE] = grades.astype(float), self._grade_rates[grades]
        if self.rate:
            rates = evaluation(self.rate)
            known[RATE] = np.where(
                (rates >= 0) & (rates <= MOST_INTEREST_RATE), rates + 0.0, np.nan
            )
            is_null = np.isnan(known[RATE])
            unpriced += undecided(self.rate, is_null, "interest rate", evaluation, self._schema)
        lines = self.limits(evaluation)
        if not self.has_lines:
            lines = lines._replace(amounts=np.full(rows, np.nan), hits=[])
        known[CREDIT_LINE] = lines.amounts
        # Where a limit is NULL or under the smallest line, no rule may go by the line that is left.
        for hit in (x for x in lines.hits if x.reason.code != FLOOR_ABOVE_CAP):
            known[CREDIT_LINE] = np.where(hit.rows, np.nan, known[CREDIT_LINE])
        hits = [hit for rule in self.rules for hit in rule.hits(evaluation)] + unpriced + lines.hits
        return Underwriting(evaluation, known.get(GRADE), known.get(RATE), lines, hits)
