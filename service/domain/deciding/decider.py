"""A scorecard, compiled once, that turns applicants into decisions."""

from collections.abc import Sequence
from functools import reduce
from operator import iadd
from typing import Any, cast

from service.domain.deciding.approval import IN_BAND, Approval
from service.domain.deciding.decision import FROM_A_MODEL, Decision, Decisions, Reason, Verdict
from service.domain.deciding.familiarity import Familiarity, Oddities
from service.domain.deciding.judges import NO_MODEL, Judge, stricter, unjudged
from service.domain.deciding.lines import Caps, LineLimits
from service.domain.deciding.policy import Grade
from service.domain.deciding.risk import IN_RISK_BAND, Risk
from service.domain.deciding.rules import Objection, RuleTest
from service.domain.deciding.scorecard import Scorecard
from service.domain.deciding.signal import Signal
from service.domain.schema.fields import Schema
from service.domain.structs import Amount
from service.learning.arrays import BLOCK_ROWS, Floats, Mask, row_blocks

_ZERO_LINE = Reason("zero_line", "policy", None, "The credit line comes to zero")
_REFERRALS = (IN_BAND, IN_RISK_BAND, NO_MODEL)


class Decider:
    def __init__(self, scorecard: Scorecard) -> None:
        self.scorecard = scorecard
        self.schema = schema = Schema(scorecard.schema)
        policy, approval, line = scorecard.policy, scorecard.approval, scorecard.line
        self.signals = {
            name: Signal(x.terms, schema, x.averages) for name, x in scorecard.models.items()
        }
        self.approval = Approval(approval, scorecard, schema) if approval else None
        self.risk = Risk(scorecard.risk, policy, schema) if scorecard.risk else None
        self.line = self.signals.get("line")
        # The models whose word counts.
        self.judges: list[Judge] = []
        if self.approval and not (policy.risk and policy.risk.replaces_approval):
            self.judges.append(self.approval)
        if self.risk and self.risk.has_thresholds:
            self.judges.append(self.risk)
        self.limits = LineLimits(scorecard, schema)
        self.rules = [RuleTest(rule, schema) for rule in policy.rules or ()]
        self._objectors: list[RuleTest | Caps] = [*self.rules, *[self.limits.caps] * bool(line)]
        self._refers_unfamiliar = policy.unfamiliar != "score"
        self._familiarity = Familiarity(scorecard, schema, self.judges == [self.risk])
        self._standing_warnings = tuple(w for w in scorecard.warnings if w.code == "demo_model")

    def decide(self, values: Floats) -> list[Decision]:
        return list(map(Decision, *self.by_column(values)))

    def by_column(self, values: Floats, blames: bool = True) -> Decisions:
        """Without `blames`, the reasons are incomplete and must not be shown. All else is the same.

        Finding the fields at fault is a large part of the work.
        """
        if len(values) <= BLOCK_ROWS:
            return self._of_block(values, blames)
        blocks = [self._of_block(values[x], blames) for x in row_blocks(len(values), BLOCK_ROWS)]
        return Decisions._make(reduce(iadd, parts) for parts in zip(*blocks, strict=True))

    def _of_block(self, values: Floats, blames: bool) -> Decisions:
        scores = approving = defaulting = estimates = found = None
        grades: list[Grade] = []
        if self.approval:
            is_judge = self.approval in self.judges
            scores, approving, by_score = self.approval.score(values, blames and is_judge)
            found = by_score if is_judge else None
        if self.risk:
            is_judge = self.risk in self.judges
            defaulting, by_risk = self.risk.score(values, blames and is_judge)
            grades = self.risk.grades(defaulting)
            if is_judge:
                found = stricter(found, by_risk) if found else by_risk
        rows = len(values)
        lines: Sequence[Amount | None] = [None] * rows
        if self.line:
            estimates = self.line(values)
            lines = self.limits.amounts(estimates, values, grades)
        verdicts, reasons = found or unjudged(rows)
        warnings = [self._standing_warnings] * rows
        # The models settle most rows. Only the others are taken one by one.
        oddities, objections = self._familiarity.oddities(values, scores), self._objections(values)
        zeros = () if all(lines) else [row for row, line in enumerate(lines) if line == 0]
        for row in {*oddities, *objections, *zeros}:
            odd = oddities.get(row) or Oddities([], [])
            warnings[row] = (*odd.warnings, *warnings[row])
            doubts = odd.reasons if self._refers_unfamiliar else []
            verdicts[row], reasons[row] = _overruled(
                verdicts[row], reasons[row], lines[row], objections.get(row, []), doubts
            )

        def listed(signals: Floats | None) -> list[float | None]:
            return [None] * rows if signals is None else cast(list[Any], signals.tolist())

        return Decisions(
            verdicts,
            [None if x == "decline" else line for x, line in zip(verdicts, lines, strict=True)],
            [self.schema.currency] * rows,
            listed(scores),
            listed(approving),
            listed(estimates),
            reasons,
            warnings,
            listed(defaulting),
            [grade.name for grade in grades] or [None] * rows,
            [grade.interest_rate for grade in grades] or [None] * rows,
        )

    def doubted_fields(self, values: Floats) -> dict[int, set[str | None]]:
        """By row, the fields that keep the models from declining."""
        scores = self.approval.signal(values) if self.approval else None
        oddities = self._familiarity.oddities(values, scores) if self._refers_unfamiliar else {}
        return {row: {reason.field for reason in odd.reasons} for row, odd in oddities.items()}

    def _objections(self, values: Floats) -> dict[int, list[Objection]]:
        found: dict[int, list[Objection]] = {}
        # Several rules can object to the same missing value.
        told: dict[Objection, Mask] = {}
        for objector in self._objectors:
            for rows, objection in objector.objections(values):
                before = told.get(objection)
                told[objection] = rows if before is None else rows | before
                for row in (rows if before is None else rows & ~before).nonzero()[0].tolist():
                    found.setdefault(row, []).append(objection)
        return found


def _overruled(
    verdict: Verdict,
    of_models: tuple[Reason, ...],
    line: Amount | None,
    objections: list[Objection],
    doubts: list[Reason],
) -> tuple[Verdict, tuple[Reason, ...]]:
    """`doubts` say why the models are not to be trusted. With any, they may not decline."""
    if reasons := [reason for outcome, reason in objections if outcome == "decline"]:
        verdict = "decline"
    elif doubts or verdict != "decline":
        reasons = [*doubts, *(objection.reason for objection in objections)]
        reasons += [reason for reason in of_models if reason in _REFERRALS]
        reasons += [_ZERO_LINE] * (line == 0)
        verdict = "refer" if reasons else "approve"
    else:
        return verdict, of_models
    named = {reason.field for reason in reasons}
    reasons += [x for x in of_models if x.kind in FROM_A_MODEL and x.field not in named]
    return verdict, tuple(reasons)
