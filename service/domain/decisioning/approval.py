"""Applies the approval model and its cut-offs, before any rule or cap."""

from service.domain.decisioning.adverse_action import AdverseActionReasons
from service.domain.decisioning.deciding_models import DecidingModel
from service.domain.decisioning.decision import Reason
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.scorecard import APPROVAL, ApprovalModel, Scorecard
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats, Mask, log_odds, probabilities_of

IN_BAND = Reason("refer_band", "policy", None, "The score is in the band that an officer reviews")
_BELOW = Reason("below_cutoff", "policy", None, "The score is below the cut-off for approval")


class Approval(DecidingModel):
    in_band, past_cutoff = IN_BAND, _BELOW

    def __init__(self, model: ApprovalModel, scorecard: Scorecard, schema: Schema) -> None:
        self.terms = model.terms
        self.predictor, policy = LinearPredictor(model.terms, schema), scorecard.policy
        self.is_deciding = not (policy.risk and policy.risk.replaces_approval)
        self._calibration = model.calibration
        self._cutoff, self._band = policy.cutoff, policy.refer_between
        self.decline_cutoff, approving = map(self._score_at, self._band or [self._cutoff] * 2)
        self.reasons = AdverseActionReasons(
            "score", model.terms, model.references, approving, schema, scorecard.profile
        )

    def _score_at(self, probability: float | None) -> float:
        if probability is None:
            return 0.0
        return (log_odds(probability) - self._calibration.offset) / self._calibration.slope

    def apply(self, sums: Floats) -> tuple[dict[str, Floats], Mask, Mask]:
        probabilities = probabilities_of(self._calibration.slope * sums + self._calibration.offset)
        outputs = {APPROVAL.output: sums, "approval_probability": probabilities}
        if self._band:
            return outputs, probabilities < self._band[0], probabilities > self._band[1]
        passes = sums > 0 if self._cutoff is None else probabilities >= self._cutoff
        return outputs, ~passes, passes
