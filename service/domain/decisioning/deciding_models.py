"""Turns a deciding model's output into verdicts, and picks the stricter of two models' verdicts."""

from collections.abc import Callable, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple, Protocol

from service.domain.decisioning.adverse_action import MAX_MODEL_REASONS
from service.domain.decisioning.decision import FROM_A_MODEL, Reason, Verdict
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.scorecard import WeightedTerm
from service.learning.arrays import Floats, Mask

NO_MODEL = Reason("no_approval_model", "policy", None, "An officer decides on every application")
_STRICTNESS: dict[Verdict, int] = {"approve": 0, "refer": 1, "decline": 2}


class DecidingModel(Protocol):
    """The approval model, or the risk model where the policy gives it a cut-off."""

    terms: Sequence[WeightedTerm]
    predictor: LinearPredictor
    # The value of the linear predictor at which the model starts to decline.
    decline_cutoff: float

    def declines(self, sums: Floats) -> Mask: ...


class ModelVerdicts(NamedTuple):
    """Both lists have an entry for each applicant."""

    verdicts: list[Verdict]
    reasons: list[tuple[Reason, ...]]


def all_referred(rows: int) -> ModelVerdicts:
    return ModelVerdicts(["refer"] * rows, [(NO_MODEL,)] * rows)


def model_verdicts(
    declined: Mask,
    approved: Mask,
    reasons_for: Callable[[list[int]], list[tuple[Reason, ...]]] | None,
    in_band: Reason,
    past_cutoff: Reason,
) -> ModelVerdicts:
    """`reasons_for` ranks some rows' reasons. A decline that has no reason gets `past_cutoff`."""
    verdicts: list[Verdict] = ["approve"] * len(approved)
    reasons: list[tuple[Reason, ...]] = [()] * len(approved)
    if others := (~approved).nonzero()[0].tolist():
        declines = declined.tolist()
        ranked = reasons_for(others) if reasons_for else [()] * len(others)
        for row, found in zip(others, ranked, strict=True):
            verdicts[row] = "decline" if declines[row] else "refer"
            reasons[row] = (found or (past_cutoff,)) if declines[row] else (in_band, *found)
    return ModelVerdicts(verdicts, reasons)


def stricter(first: ModelVerdicts, second: ModelVerdicts) -> ModelVerdicts:
    """Keeps the reasons of the stricter model, or of both models where their verdicts agree."""
    verdicts, reasons = list(first.verdicts), list(first.reasons)
    for row, (verdict, own) in enumerate(zip(*second, strict=True)):
        if _STRICTNESS[verdict] > _STRICTNESS[verdicts[row]]:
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
