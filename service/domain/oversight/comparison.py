"""Two versions on the same applicants: which agrees more with the officers, and who flips."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar, get_args

import numpy as np
from msgspec import Struct

from service.domain.deciding.decision import Decision, Verdict
from service.learning import metrics
from service.learning.arrays import Floats

_MOST_EXAMPLES = 20
_VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

Figures = TypeVar("Figures")


class Estimate(Struct, frozen=True):
    """A mean and its 95% interval, by the normal approximation."""

    value: float
    low: float
    high: float


class ApprovalAgreement(Struct, frozen=True):
    error: Estimate
    auc: float | None


class LineAgreement(Struct, frozen=True):
    mae: Estimate
    rmse: float
    r2: float | None


class Paired(Struct, Generic[Figures], frozen=True):
    """The difference is b's loss minus a's. Taking it row by row narrows its interval."""

    rows: int
    a: Figures | None
    b: Figures | None
    difference: Estimate | None


class Agreement(Struct, frozen=True):
    approval: Paired[ApprovalAgreement] | None
    line: Paired[LineAgreement] | None


class Flip(Struct, frozen=True):
    id: int | str
    a: Verdict
    b: Verdict


class VerdictCounts(Struct, frozen=True):
    a: dict[Verdict, int]
    b: dict[Verdict, int]


class TotalLine(Struct, frozen=True):
    a: float
    b: float
    change: float


class Flips(Struct, frozen=True):
    rows: int
    decisions: VerdictCounts
    # By move, such as approve_to_refer.
    flips: dict[str, int]
    examples: tuple[Flip, ...]
    total_line: TotalLine


def _estimate(amounts: Floats) -> Estimate:
    centre = float(amounts.mean())
    margin = 1.96 * float(amounts.std()) / math.sqrt(max(len(amounts) - 1, 1))
    return Estimate(centre, centre - margin, centre + margin)


def _on_approval(scores: Floats, approved: Floats) -> tuple[Floats, ApprovalAgreement]:
    losses = np.not_equal(scores > 0, approved).astype(float)
    return losses, ApprovalAgreement(_estimate(losses), metrics.ranking(scores, approved > 0)[0])


def _on_line(estimates: Floats, lines: Floats) -> tuple[Floats, LineAgreement]:
    losses, (rmse, _, r2) = np.abs(estimates - lines), metrics.regression_errors(estimates, lines)
    return losses, LineAgreement(_estimate(losses), rmse, r2)


def _paired(
    signals: Sequence[Sequence[float | None]],
    labels: Floats,
    measure: Callable[[Floats, Floats], tuple[Floats, Figures]],
) -> Paired[Figures] | None:
    """`signals` holds a's and b's. Those of a version that lacks the model are None."""
    if not (known := ~np.isnan(labels)).any():
        return None
    a, b = (None if x[0] is None else measure(np.array(x)[known], labels[known]) for x in signals)
    if not (a or b):
        return None
    difference = _estimate(b[0] - a[0]) if a and b else None
    return Paired(int(known.sum()), a[1] if a else None, b[1] if b else None, difference)


def agreement(a: list[Decision], b: list[Decision], approved: Floats, lines: Floats) -> Agreement:
    return Agreement(
        _paired([[x.approval_score for x in side] for side in (a, b)], approved, _on_approval),
        _paired([[x.line_estimate for x in side] for side in (a, b)], lines, _on_line),
    )


def flips(a: list[Decision], b: list[Decision], ids: Sequence[int | str]) -> Flips:
    moves = [
        Flip(identity, first.decision, second.decision)
        for identity, first, second in zip(ids, a, b, strict=True)
        if first.decision != second.decision
    ]
    counts = Counter((move.a, move.b) for move in moves)
    verdicts = ({v: sum(x.decision == v for x in side) for v in _VERDICTS} for side in (a, b))
    before, after = (
        math.fsum(x.credit_line or 0 for x in side if x.decision == "approve") for side in (a, b)
    )
    return Flips(
        len(ids),
        VerdictCounts(*verdicts),
        {f"{x}_to_{y}": counts[x, y] for x in _VERDICTS for y in _VERDICTS if x != y},
        tuple(moves[:_MOST_EXAMPLES]),
        TotalLine(before, after, after - before),
    )
