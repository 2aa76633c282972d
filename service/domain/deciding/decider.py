"""A scorecard, compiled once, that turns applicants into decisions."""

from collections.abc import Sequence

from msgspec.structs import replace

from service.domain.deciding.approval import IN_BAND, Approval
from service.domain.deciding.decision import FROM_A_MODEL, Decision, Reason, Verdict
from service.domain.deciding.familiarity import Familiarity, Oddities
from service.domain.deciding.judges import NO_MODEL, Judge, stricter, unjudged
from service.domain.deciding.lines import Caps, LineLimits
from service.domain.deciding.policy import Grade
from service.domain.deciding.risk import IN_RISK_BAND, Risk
from service.domain.deciding.rules import Objection, RuleTest
from service.domain.deciding.scorecard import Scorecard
from service.domain.deciding.signal import BLOCK_ROWS, Signal
from service.domain.schema.fields import Schema
from service.domain.structs import Amount
from service.learning.arrays import Floats, Mask, row_blocks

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
        if len(values) > BLOCK_ROWS:
            blocks = row_blocks(len(values), BLOCK_ROWS)
            return [decision for rows in blocks for decision in self.decide(values[rows])]
        scores = approving = defaulting = estimates = found = None
        grades: list[Grade] = []
        if self.approval:
            scores, approving, by_score = self.approval.score(values)
            found = by_score if self.approval in self.judges else None
        if self.risk:
            defaulting, by_risk = self.risk.score(values)
            grades = self.risk.grades(defaulting)
            if self.risk in self.judges:
                found = stricter(found, by_risk) if found else by_risk
        nothing = [None] * len(values)
        lines: Sequence[Amount | None] = nothing
        if self.line:
            estimates = self.line(values)
            lines = self.limits.amounts(estimates, values, grades)
        currency, warnings = self.schema.currency, self._standing_warnings
        signals = (scores, approving, estimates, defaulting)
        decisions = [
            Decision(
                verdict,
                None if verdict == "decline" else line,
                currency,
                score,
                probability,
                estimate,
                reasons,
                warnings,
                risk,
                grade.name if grade else None,
                grade.interest_rate if grade else None,
            )
            for verdict, reasons, line, grade, score, probability, estimate, risk in zip(
                *found or unjudged(len(values)),
                lines,
                grades or nothing,
                *(nothing if x is None else x.tolist() for x in signals),
                strict=True,
            )
        ]
        # The models settle most rows. Only the others are taken one by one.
        oddities, objections = self._familiarity.oddities(values, scores), self._objections(values)
        zeros = [row for row, line in enumerate(lines) if line == 0] if 0 in lines else ()
        for row in {*oddities, *objections, *zeros}:
            odd = oddities.get(row) or Oddities([], [])
            if odd.warnings:
                decisions[row] = replace(decisions[row], warnings=(*odd.warnings, *warnings))
            doubts = odd.reasons if self._refers_unfamiliar else []
            decisions[row] = _overruled(decisions[row], lines[row], objections.get(row, []), doubts)
        return decisions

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
    by_models: Decision, line: Amount | None, objections: list[Objection], doubts: list[Reason]
) -> Decision:
    """`doubts` say why the models are not to be trusted. With any, they may not decline."""
    verdict: Verdict
    if reasons := [reason for outcome, reason in objections if outcome == "decline"]:
        verdict, line = "decline", None
    elif doubts or by_models.decision != "decline":
        reasons = [*doubts, *(objection.reason for objection in objections)]
        reasons += [reason for reason in by_models.reasons if reason in _REFERRALS]
        reasons += [_ZERO_LINE] * (line == 0)
        verdict = "refer" if reasons else "approve"
    else:
        return by_models
    named = {reason.field for reason in reasons}
    reasons += [x for x in by_models.reasons if x.kind in FROM_A_MODEL and x.field not in named]
    return replace(by_models, decision=verdict, credit_line=line, reasons=tuple(reasons))
