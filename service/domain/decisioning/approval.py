"""Applies the approval model and its cut-offs, before any rule or cap."""

from collections.abc import Sequence

from service.domain.decisioning.adverse_action import AdverseActionReasons
from service.domain.decisioning.deciding_models import ModelVerdicts, model_verdicts
from service.domain.decisioning.decision import Reason
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.log_odds import log_odds, probabilities_of
from service.domain.decisioning.scorecard import ApprovalModel, Scorecard, WeightedTerm
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats, Mask

IN_BAND = Reason("refer_band", "policy", None, "The score is in the band that an officer reviews")
_BELOW = Reason("below_cutoff", "policy", None, "The score is below the cut-off for approval")


class Approval:
    def __init__(self, model: ApprovalModel, scorecard: Scorecard, schema: Schema) -> None:
        self.terms: Sequence[WeightedTerm] = model.terms
        self.predictor, policy = LinearPredictor(model.terms, schema), scorecard.policy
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

    def probabilities(self, scores: Floats) -> Floats:
        return probabilities_of(self._calibration.slope * scores + self._calibration.offset)

    def _declined_and_approved(self, scores: Floats, probabilities: Floats) -> tuple[Mask, Mask]:
        if self._band:
            return probabilities < self._band[0], probabilities > self._band[1]
        passes = scores > 0 if self._cutoff is None else probabilities >= self._cutoff
        return ~passes, passes

    def declines(self, sums: Floats) -> Mask:
        return self._declined_and_approved(sums, self.probabilities(sums))[0]

    def score(self, values: Floats, with_reasons: bool) -> tuple[Floats, Floats, ModelVerdicts]:
        """Returns the scores, the probabilities of approval, and the verdicts."""
        products = self.predictor.products(values)
        scores = self.predictor.total(products)
        probabilities = self.probabilities(scores)

        def reasons_for(rows: list[int]) -> list[tuple[Reason, ...]]:
            return self.reasons(values.take(rows, axis=0), products.take(rows, axis=0))

        sides = self._declined_and_approved(scores, probabilities)
        verdicts = model_verdicts(*sides, reasons_for if with_reasons else None, IN_BAND, _BELOW)
        return scores, probabilities, verdicts
