"""Measures what each rule and cap of two versions does: whom it hits, and how they repaid."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from service.domain.book.arrays import Loans
from service.domain.decisioning.credit_lines import FIRST_CAP
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.deciding_models import STRICTNESS
from service.domain.decisioning.policy import Policy
from service.domain.decisioning.policy_formulas import LineLimit
from service.domain.formulas.evaluation import Evaluation
from service.domain.oversight.comparison import MOST_EXAMPLES, RepaymentFigures, repaid
from service.learning.arrays import Floats, Mask

_Kind = Literal["rule", "cap"]
_Masks = tuple[Mask, Mask, Mask]


class Hits(Struct, frozen=True):
    hit: int
    # Those whose verdict or line would be different without this one rule or cap.
    alone: int
    # Those for whom it comes to NULL, and who are therefore referred at best.
    undecided: int
    # The ids of some who are hit, starting with those who are hit alone.
    examples: tuple[int | str, ...]


class LoanHits(Struct, frozen=True):
    hit: RepaymentFigures
    alone: RepaymentFigures


class Effect(Struct, frozen=True):
    records: Hits
    requests: Hits
    loans: LoanHits


class RuleEffect(Struct, frozen=True):
    id: str
    kind: _Kind
    # Null if that version lacks the rule or the cap.
    a: Effect | None
    b: Effect | None


class Sample(NamedTuple):
    """The applicants of a comparison, in one version's columns."""

    records: Floats
    record_ids: Sequence[int]
    requests: Floats
    request_ids: Sequence[str]
    loans: Loans


def rule_effects(*sides: tuple[Decider, Sample]) -> tuple[RuleEffect, ...]:
    a, b = (dict(_effects(*side)) for side in sides)
    return tuple(RuleEffect(*key, a.get(key), b.get(key)) for key in a | b)


def _effects(decider: Decider, sample: Sample) -> Iterator[tuple[tuple[str, _Kind], Effect]]:
    if not (decider.underwriter.rules or decider.limits.caps):
        return
    loans = sample.loans
    records, requests, on_loans = (
        _hits(decider, x) for x in (sample.records, sample.requests, loans.values)
    )
    lines = np.nan_to_num(loans.lines)
    for key, (hit, alone, _) in on_loans.items():
        figures = LoanHits(repaid(loans, hit, lines), repaid(loans, alone, lines))
        counts = (
            _counted(*records[key], sample.record_ids),
            _counted(*requests[key], sample.request_ids),
        )
        yield key, Effect(*counts, figures)


def _counted(hit: Mask, alone: Mask, undecided: Mask, ids: Sequence[int | str]) -> Hits:
    rows = np.concatenate([alone.nonzero()[0], (hit & ~alone).nonzero()[0]])
    return Hits(
        len(rows),
        int(alone.sum()),
        int(undecided.sum()),
        tuple(ids[row] for row in rows[:MOST_EXAMPLES]),
    )


def _hits(decider: Decider, values: Floats) -> dict[tuple[str, _Kind], _Masks]:
    """Returns whom each rule and cap hits, whom it alone hits, and for whom it is NULL."""
    policy, offer = decider.scorecard.policy, decider.underwrite(values)
    found: dict[tuple[str, _Kind], _Masks] = {}
    # The strictness of the verdict without any rule, and then of each rule's own verdict.
    each = [_offers(decider, replace(policy, rules=None), values)[0]]
    holding = [offer.evaluation(test.formula) for test in decider.underwriter.rules]
    for rule, holds in zip(policy.rules or (), holding, strict=True):
        each.append(np.nan_to_num(holds * STRICTNESS[rule.then], nan=STRICTNESS["refer"]))
    strictest = np.max(each, axis=0)
    is_sole = np.sum(each == strictest, axis=0) == 1
    for rule, holds, own in zip(policy.rules or (), holding, each[1:], strict=True):
        found[rule.id, "rule"] = (
            holds == 1,
            (holds == 1) & is_sole & (own == strictest),
            np.isnan(holds),
        )
    if not (decider.underwriter.has_lines and (line := policy.line) and line.caps):
        return found
    names, ceilings = [cap.name for cap in decider.limits.caps], offer.lines.ceilings
    uncapped = np.maximum(ceilings[:FIRST_CAP].min(axis=0), decider.limits.least_ticks)
    capped = _offers(decider, policy, values)
    for name in dict.fromkeys(names):
        is_own = np.array(names) == name
        others = replace(line, caps=tuple(compress(line.caps or (), ~is_own)))
        hit = ceilings[FIRST_CAP:][is_own].min(axis=0) < uncapped
        differs = (_offers(decider, replace(policy, line=others), values) != capped).any(axis=0)
        nulls = [_is_null(cap, offer.evaluation) for cap in compress(decider.limits.caps, is_own)]
        found[name, "cap"] = hit, hit & differs, np.logical_or.reduce(nulls)
    return found


def _is_null(cap: LineLimit, evaluation: Evaluation) -> Mask:
    applies = evaluation(cap.when) if cap.when else 1
    return np.asarray(np.isnan(applies * evaluation(cap.amount)) & (applies != 0))


def _offers(decider: Decider, policy: Policy, values: Floats) -> Floats:
    """Returns two rows: the strictness of each verdict under another policy, and each line."""
    found = Decider(replace(decider.scorecard, policy=policy)).by_column(values, with_reasons=False)
    lines = [line or 0 for line in found["credit_line"]]
    return np.array([[STRICTNESS[verdict] for verdict in found["decision"]], lines], float)
