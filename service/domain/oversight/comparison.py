"""Compares two versions on the same applicants: their losses, swap set and repayment."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Generic, Literal, TypeVar, get_args

import numpy as np
from msgspec import Struct

from service.domain.book.arrays import Loans
from service.domain.decisioning.decision import Decision, Verdict
from service.domain.oversight.cutoffs import lent_and_lost
from service.learning import metrics
from service.learning.arrays import Floats, Mask

MOST_EXAMPLES = 20
_VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

_MOVES = {f"{x}_to_{y}": (x, y) for x in _VERDICTS for y in _VERDICTS if x != y}
# Version a's decisions, and version b's.
Sides = tuple[list[Decision], list[Decision]]
Figures = TypeVar("Figures")


class Estimate(Struct, frozen=True):
    """A mean and its 95% interval, by the normal approximation."""

    value: float
    low: float
    high: float


class Paired(Struct, Generic[Figures], frozen=True):
    """The difference is b's loss minus a's. Taking it row by row narrows its interval."""

    rows: int
    a: Figures | None
    b: Figures | None
    difference: Estimate | None


class Swap(Struct, frozen=True):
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


class SwapSet(Struct, frozen=True):
    rows: int
    decisions: VerdictCounts
    # By move, such as approve_to_refer.
    flips: dict[str, int]
    examples: tuple[Swap, ...]
    total_line: TotalLine
    # What is proposed for referrals, which an officer has yet to grant.
    referred_line: TotalLine
    # Each version's approvals of less than was requested.
    counter_offers: dict[Literal["a", "b"], int]


class RepaymentFigures(Struct, frozen=True):
    loans: int
    defaults: int
    default_rate: float | None
    # The sum of the lines that the version would grant or, with no line model, of the recorded
    # lines.
    total_line: float
    defaulted_line: float


class Repayment(Struct, frozen=True):
    """How the loans that neither version learned from turned out."""

    loans: int
    # The loans that each version would approve.
    a: RepaymentFigures
    b: RepaymentFigures
    # By move, such as approve_to_decline.
    flips: dict[str, RepaymentFigures]


def estimate_of(amounts: Floats) -> Estimate:
    centre = float(amounts.mean())
    margin = 1.96 * float(amounts.std()) / math.sqrt(max(len(amounts) - 1, 1))
    return Estimate(centre, centre - margin, centre + margin)


def repaid(loans: Loans, rows: Mask, lines: Floats) -> RepaymentFigures:
    bad = loans.defaulted[rows]
    default_rate = metrics.rate(bad, loans.weighted_exposure[rows]) if len(bad) else None
    return RepaymentFigures(
        len(bad), int(bad.sum()), default_rate, *lent_and_lost(loans, lines, rows)
    )


def repayment(on_loans: Sides, loans: Loans) -> Repayment | None:
    def lines_of(side: list[Decision]) -> Floats:
        own = np.array([x.credit_line for x in side], float)
        return np.nan_to_num(np.where(np.isnan(own), loans.lines, own))

    if not len(loans):
        return None
    a, b = (np.array([x.decision for x in side]) for side in on_loans)
    of_a, of_b = map(lines_of, on_loans)
    # A loan in the swap set takes its line from the version with the more lenient verdict.
    moves = {
        name: repaid(
            loans, (a == x) & (b == y), of_a if _VERDICTS.index(x) < _VERDICTS.index(y) else of_b
        )
        for name, (x, y) in _MOVES.items()
    }
    return Repayment(
        len(loans), repaid(loans, a == "approve", of_a), repaid(loans, b == "approve", of_b), moves
    )


def swap_set(a: list[Decision], b: list[Decision], ids: Sequence[int | str]) -> SwapSet:
    moves = [
        Swap(identity, first.decision, second.decision)
        for identity, first, second in zip(ids, a, b, strict=True)
        if first.decision != second.decision
    ]
    counts = Counter((move.a, move.b) for move in moves)
    verdicts = ({v: sum(x.decision == v for x in side) for v in _VERDICTS} for side in (a, b))

    def lines_of(verdict: Verdict) -> TotalLine:
        before, after = (
            math.fsum(x.credit_line or 0 for x in side if x.decision == verdict) for side in (a, b)
        )
        return TotalLine(before, after, after - before)

    return SwapSet(
        len(ids),
        VerdictCounts(*verdicts),
        {name: counts[move] for name, move in _MOVES.items()},
        tuple(moves[:MOST_EXAMPLES]),
        lines_of("approve"),
        lines_of("refer"),
        {"a": sum(x.counter_offer for x in a), "b": sum(x.counter_offer for x in b)},
    )
