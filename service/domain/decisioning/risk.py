"""Applies the risk model, with the policy's cut-offs and grades."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from service.domain.decisioning.adverse_action import AdverseActionReasons
from service.domain.decisioning.deciding_models import ModelVerdicts, model_verdicts
from service.domain.decisioning.decision import Reason
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.log_odds import log_odds, probabilities_of
from service.domain.decisioning.policy import Grade, Policy, RiskPolicy
from service.domain.decisioning.scorecard import Reference, RiskModel, WeightedTerm
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats, Mask

IN_RISK_BAND = Reason(
    "refer_risk", "policy", None, "The risk of default is at a level that an officer reviews"
)
_ABOVE = Reason(
    "above_risk_cutoff", "policy", None, "The risk of default is above the cut-off for approval"
)


def negated(references: Sequence[Reference]) -> tuple[Reference, ...]:
    """Converts between log-odds of default and a score in which higher is better."""
    return tuple(
        Reference(-x.from_score, {name: -part for name, part in x.fields.items()})
        for x in references
    )


class Risk:
    def __init__(self, model: RiskModel, policy: Policy, schema: Schema) -> None:
        self.terms: Sequence[WeightedTerm] = model.terms
        self.predictor, limits = LinearPredictor(model.terms, schema), policy.risk or RiskPolicy()
        self.has_cutoff = limits.strictest is not None
        self._approves_up_to, self._declines_above = (
            1 if limit is None else limit for limit in (limits.strictest, limits.decline_above)
        )
        self.decline_cutoff = log_odds(self._declines_above)
        self._grades = policy.grades or ()
        self._grade_limits = np.array([grade.up_to for grade in self._grades[:-1]], float)
        self.reasons = AdverseActionReasons(
            "risk",
            [replace(term, weight=-term.weight) for term in model.terms],
            negated(model.references),
            -log_odds(self._approves_up_to),
            schema,
            model.borrowers.profile,
        )

    def declines(self, sums: Floats) -> Mask:
        return probabilities_of(sums) > self._declines_above

    def score(self, values: Floats, with_reasons: bool) -> tuple[Floats, ModelVerdicts]:
        """Returns the probabilities of default, and the verdicts."""
        products = self.predictor.products(values)
        probabilities = probabilities_of(self.predictor.total(products))

        def reasons_for(rows: list[int]) -> list[tuple[Reason, ...]]:
            return self.reasons(values.take(rows, axis=0), -products.take(rows, axis=0))

        sides = probabilities > self._declines_above, probabilities <= self._approves_up_to
        verdicts = model_verdicts(
            *sides, reasons_for if with_reasons else None, IN_RISK_BAND, _ABOVE
        )
        return probabilities, verdicts

    def grades(self, probabilities: Floats) -> list[Grade]:
        """Returns each applicant's grade, or an empty list if the policy has no grades."""
        if not self._grades:
            return []
        indexes = np.searchsorted(self._grade_limits, probabilities)
        return [self._grades[at] for at in indexes.tolist()]
