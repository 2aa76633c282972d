"""Turns a deciding model's output into verdicts, and picks the stricter of two models' verdicts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from service.domain.decisioning.adverse_action import MAX_MODEL_REASONS, AdverseActionReasons
from service.domain.decisioning.decision import FROM_A_MODEL, Reason, Verdict
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.scorecard import WeightedTerm
from service.learning.arrays import Floats, Mask

NO_MODEL = Reason("no_approval_model", "policy", None, "An officer decides on every application")
STRICTNESS: dict[Verdict, int] = {"approve": 0, "refer": 1, "decline": 2}


class ModelVerdicts(NamedTuple):
    """Both lists have an entry for each applicant."""

    verdicts: list[Verdict]
    reasons: list[tuple[Reason, ...]]


class DecidingModel(ABC):
    """The approval model or the risk model, with the policy's cut-offs."""

    terms: Sequence[WeightedTerm]
    predictor: LinearPredictor
    reasons: AdverseActionReasons
    # False if the policy only reports the model's outputs, and ignores its verdicts.
    is_deciding: bool
    # The value of the linear predictor at which the model starts to decline.
    decline_cutoff: float
    # The reason for a referral, and the reason for a decline in which no field falls short.
    in_band: Reason
    past_cutoff: Reason

    @abstractmethod
    def apply(self, sums: Floats) -> tuple[dict[str, Floats], Mask, Mask]:
        """Returns the outputs by their key in a decision, who is declined, and who is approved."""

    def decide(self, values: Floats, with_reasons: bool) -> tuple[dict[str, Floats], ModelVerdicts]:
        """Returns the outputs, and verdicts that mean nothing unless the model `is_deciding`."""
        products = self.predictor.products(values)
        outputs, declined, approved = self.apply(self.predictor.total(products))
        verdicts: list[Verdict] = ["approve"] * len(values)
        reasons: list[tuple[Reason, ...]] = [()] * len(values)
        if self.is_deciding and (others := (~approved).nonzero()[0].tolist()):
            declines = declined.tolist()
            ranked: Sequence[tuple[Reason, ...]] = [()] * len(others)
            if with_reasons:
                ranked = self.reasons(values.take(others, axis=0), products.take(others, axis=0))
            for row, found in zip(others, ranked, strict=True):
                if declines[row]:
                    verdicts[row], reasons[row] = "decline", found or (self.past_cutoff,)
                else:
                    verdicts[row], reasons[row] = "refer", (self.in_band, *found)
        return outputs, ModelVerdicts(verdicts, reasons)


def stricter(first: ModelVerdicts, second: ModelVerdicts) -> ModelVerdicts:
    """Keeps the reasons of the stricter model, or of both models where their verdicts agree."""
    verdicts, reasons = list(first.verdicts), list(first.reasons)
    for row, (verdict, own) in enumerate(zip(*second, strict=True)):
        if STRICTNESS[verdict] > STRICTNESS[verdicts[row]]:
            verdicts[row], reasons[row] = verdict, own
        elif own and verdict == verdicts[row]:
            reasons[row] = _interleaved(reasons[row], own)
    return ModelVerdicts(verdicts, reasons)


def _interleaved(first: tuple[Reason, ...], second: tuple[Reason, ...]) -> tuple[Reason, ...]:
    """Alternates the two models' reasons, because their scales cannot be compared."""
    both = [x for x in chain.from_iterable(zip_longest(first, second)) if x]
    by_field: dict[str | None, Reason] = {}
    for reason in (x for x in both if x.kind in FROM_A_MODEL):
        by_field.setdefault(reason.field, reason)
    of_policy = [x for x in both if x.kind not in FROM_A_MODEL]
    return (*of_policy, *list(by_field.values())[:MAX_MODEL_REASONS])
