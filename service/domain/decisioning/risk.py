"""Applies the risk model, with the policy's cut-offs and grades."""

from collections.abc import Sequence

from msgspec.structs import replace

from service.domain.decisioning.adverse_action import AdverseActionReasons
from service.domain.decisioning.deciding_models import DecidingModel
from service.domain.decisioning.decision import Reason
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.policy import Policy, RiskPolicy
from service.domain.decisioning.scorecard import RISK, Reference, RiskModel
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats, Mask, log_odds, probabilities_of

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


class Risk(DecidingModel):
    in_band, past_cutoff = IN_RISK_BAND, _ABOVE

    def __init__(self, model: RiskModel, policy: Policy, schema: Schema) -> None:
        self.terms = model.terms
        self.predictor, limits = LinearPredictor(model.terms, schema), policy.risk or RiskPolicy()
        self.is_deciding = limits.strictest is not None
        self.approves_up_to, self.declines_above = (
            1 if limit is None else limit for limit in (limits.strictest, limits.decline_above)
        )
        self.decline_cutoff = log_odds(self.declines_above)
        self.reasons = AdverseActionReasons(
            "risk",
            [replace(term, weight=-term.weight) for term in model.terms],
            negated(model.references),
            -log_odds(self.approves_up_to),
            schema,
            model.borrowers.profile,
        )

    def apply(self, sums: Floats) -> tuple[dict[str, Floats], Mask, Mask]:
        risk = probabilities_of(sums)
        return {RISK.output: risk}, risk > self.declines_above, risk <= self.approves_up_to
