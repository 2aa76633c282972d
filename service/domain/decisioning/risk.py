"""The probability of default, and what the policy's thresholds and grades make of it."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from service.domain.decisioning.adverse_action import AdverseActionReasons
from service.domain.decisioning.deciding_models import ModelVerdicts, findings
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


def upside_down(references: Sequence[Reference]) -> tuple[Reference, ...]:
    """Between log-odds of default and a score, in which higher is better."""
    return tuple(
        Reference(-x.from_score, {name: -part for name, part in x.fields.items()})
        for x in references
    )


class Risk:
    def __init__(self, model: RiskModel, policy: Policy, schema: Schema) -> None:
        self.terms: Sequence[WeightedTerm] = model.terms
        self.predictor, limits = LinearPredictor(model.terms, schema), policy.risk or RiskPolicy()
        self.has_thresholds = limits.strictest is not None
        self._approves_up_to, self._declines_above = (
            1 if limit is None else limit for limit in (limits.strictest, limits.decline_above)
        )
        self.edge = log_odds(self._declines_above)
        self._grades = policy.grades or ()
        self._grade_edges = np.array([grade.up_to for grade in self._grades[:-1]], float)
        self.reasons = AdverseActionReasons(
            "risk",
            [replace(term, weight=-term.weight) for term in model.terms],
            upside_down(model.references),
            -log_odds(self._approves_up_to),
            schema,
            model.borrowers.profile,
        )

    def declines(self, signals: Floats) -> Mask:
        return probabilities_of(signals) > self._declines_above

    def score(self, values: Floats, with_reasons: bool) -> tuple[Floats, ModelVerdicts]:
        """The probabilities of default, and what they come to."""
        products = self.predictor.products(values)
        probabilities = probabilities_of(self.predictor.total(products))

        def blame(rows: list[int]) -> list[tuple[Reason, ...]]:
            return self.reasons(values.take(rows, axis=0), -products.take(rows, axis=0))

        sides = probabilities > self._declines_above, probabilities <= self._approves_up_to
        return probabilities, findings(
            *sides, blame if with_reasons else None, IN_RISK_BAND, _ABOVE
        )

    def grades(self, probabilities: Floats) -> list[Grade]:
        """One for each applicant, or none at all if the policy has none."""
        if not self._grades:
            return []
        return [
            self._grades[at] for at in np.searchsorted(self._grade_edges, probabilities).tolist()
        ]
