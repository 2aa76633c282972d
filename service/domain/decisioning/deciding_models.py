"""What a model that may approve or decline says of applicants, and the stricter of two."""

from collections.abc import Callable, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple, Protocol

from service.domain.decisioning.adverse_action import MOST_FROM_THE_MODELS
from service.domain.decisioning.decision import FROM_A_MODEL, Reason, Verdict
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.scorecard import WeightedTerm
from service.learning.arrays import Floats, Mask

NO_MODEL = Reason("no_approval_model", "policy", None, "An officer decides on every application")
_STRICTNESS: dict[Verdict, int] = {"approve": 0, "refer": 1, "decline": 2}


class DecidingModel(Protocol):
    """The approval model, or the risk model where the policy gives it thresholds."""

    terms: Sequence[WeightedTerm]
    predictor: LinearPredictor
    # The signal at which it starts to decline.
    edge: float

    def declines(self, signals: Floats) -> Mask: ...


class ModelVerdicts(NamedTuple):
    """Both hold an entry for each applicant."""

    verdicts: list[Verdict]
    reasons: list[tuple[Reason, ...]]


def all_referred(rows: int) -> ModelVerdicts:
    return ModelVerdicts(["refer"] * rows, [(NO_MODEL,)] * rows)


def findings(
    declined: Mask,
    approved: Mask,
    blame: Callable[[list[int]], list[tuple[Reason, ...]]] | None,
    in_band: Reason,
    past_cutoff: Reason,
) -> ModelVerdicts:
    """`blame` gives the fields at fault in some rows. A decline with none gets `past_cutoff`."""
    verdicts: list[Verdict] = ["approve"] * len(approved)
    reasons: list[tuple[Reason, ...]] = [()] * len(approved)
    if others := (~approved).nonzero()[0].tolist():
        declines, blamed = declined.tolist(), blame(others) if blame else [()] * len(others)
        for row, found in zip(others, blamed, strict=True):
            verdicts[row] = "decline" if declines[row] else "refer"
            reasons[row] = (found or (past_cutoff,)) if declines[row] else (in_band, *found)
    return ModelVerdicts(verdicts, reasons)


def stricter(first: ModelVerdicts, second: ModelVerdicts) -> ModelVerdicts:
    """The reasons are those of the model that made the decision, or of both."""
    verdicts, reasons = list(first.verdicts), list(first.reasons)
    for row, (verdict, own) in enumerate(zip(*second, strict=True)):
        if _STRICTNESS[verdict] > _STRICTNESS[verdicts[row]]:
            verdicts[row], reasons[row] = verdict, own
        elif own and verdict == verdicts[row]:
            reasons[row] = _in_turns(reasons[row], own)
    return ModelVerdicts(verdicts, reasons)


def _in_turns(first: tuple[Reason, ...], second: tuple[Reason, ...]) -> tuple[Reason, ...]:
    """The two models' scales do not compare, so each one's strongest reasons come first."""
    both = [x for x in chain.from_iterable(zip_longest(first, second)) if x]
    by_field: dict[str | None, Reason] = {}
    for reason in (x for x in both if x.kind in FROM_A_MODEL):
        by_field.setdefault(reason.field, reason)
    of_policy = [x for x in both if x.kind not in FROM_A_MODEL]
    return (*of_policy, *list(by_field.values())[:MOST_FROM_THE_MODELS])
