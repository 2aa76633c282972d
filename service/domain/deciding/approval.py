"""What the approval score says of applicants, before the rest of the policy speaks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from service.domain.deciding.decision import Reason, Verdict
from service.domain.deciding.reasons import ScoreReasons
from service.domain.deciding.scorecard import ApprovalModel, Scorecard
from service.domain.deciding.signal import Signal
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats, Mask

NO_MODEL = Reason("no_approval_model", "policy", None, "An officer decides on every application")
IN_BAND = Reason("refer_band", "policy", None, "The score is in the band that an officer reviews")
_BELOW = Reason("below_cutoff", "policy", None, "The score is below the cut-off for approval")


class Scored(NamedTuple):
    """Each of these holds an entry for each applicant."""

    scores: Sequence[float | None]
    probabilities: Sequence[float | None]
    verdicts: Sequence[Verdict]
    reasons: Sequence[tuple[Reason, ...]]


def unscored(rows: int) -> Scored:
    """A version with no approval model refers everyone."""
    return Scored([None] * rows, [None] * rows, ["refer"] * rows, [(NO_MODEL,)] * rows)


class Approval:
    def __init__(self, model: ApprovalModel, scorecard: Scorecard, schema: Schema) -> None:
        self.signal, policy = Signal(model.terms, schema, model.averages), scorecard.policy
        self._calibration = model.calibration
        self._cutoff, self._band = policy.cutoff, policy.refer_between
        cutoff = self._approving_score()
        self.reasons = ScoreReasons(model, self.signal, cutoff, schema, scorecard.profile)

    def _approving_score(self) -> float:
        probability = self._band[1] if self._band else self._cutoff
        if probability is None:
            return 0.0
        odds = max(probability, 1e-300) / max(1 - probability, 1e-300)
        return (math.log(odds) - self._calibration.offset) / self._calibration.slope

    def _probabilities(self, scores: Floats) -> Floats:
        signals = self._calibration.slope * scores + self._calibration.offset
        return np.asarray(1 / (1 + np.exp(np.minimum(-signals, 700))))

    def _declined_and_approved(self, scores: Floats, probabilities: Floats) -> tuple[Mask, Mask]:
        if self._band:
            return probabilities < self._band[0], probabilities > self._band[1]
        passes = scores > 0 if self._cutoff is None else probabilities >= self._cutoff
        return ~passes, passes

    def declines(self, scores: Floats) -> Mask:
        return self._declined_and_approved(scores, self._probabilities(scores))[0]

    def score(self, values: Floats) -> Scored:
        products = self.signal.products(values)
        scores = self.signal.total(products)
        probabilities = self._probabilities(scores)
        declined, approved = self._declined_and_approved(scores, probabilities)
        verdicts: list[Verdict] = ["approve"] * len(values)
        reasons: list[tuple[Reason, ...]] = [()] * len(values)
        if others := (~approved).nonzero()[0].tolist():
            ranked = self.reasons(values.take(others, axis=0), products.take(others, axis=0))
            declines = declined.tolist()
            for row, found in zip(others, ranked, strict=True):
                verdicts[row] = "decline" if declines[row] else "refer"
                reasons[row] = (found or (_BELOW,)) if declines[row] else (IN_BAND, *found)
        return Scored(scores.tolist(), probabilities.tolist(), verdicts, reasons)
