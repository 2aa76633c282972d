"""A scorecard, compiled once, that turns applicants into decisions."""

from collections.abc import Sequence

from msgspec.structs import replace

from service.domain.deciding.approval import IN_BAND, NO_MODEL, Approval, unscored
from service.domain.deciding.decision import Decision, Reason, Verdict
from service.domain.deciding.familiarity import Familiarity, Oddities
from service.domain.deciding.lines import Caps, LineLimits
from service.domain.deciding.rules import Objection, RuleTest
from service.domain.deciding.scorecard import Scorecard
from service.domain.deciding.signal import BLOCK_ROWS, Signal
from service.domain.schema.fields import Schema
from service.domain.structs import Amount
from service.learning.arrays import Floats, row_blocks

_ZERO_LINE = Reason("zero_line", "policy", None, "The credit line comes to zero")


class Decider:
    def __init__(self, scorecard: Scorecard) -> None:
        self.scorecard = scorecard
        self.schema = schema = Schema(scorecard.schema)
        policy, approval, line = scorecard.policy, scorecard.approval, scorecard.line
        self.approval = Approval(approval, scorecard, schema) if approval else None
        self.line = Signal(line.terms, schema, line.averages) if line else None
        self.limits = LineLimits(scorecard, schema)
        self.rules = [RuleTest(rule, schema) for rule in policy.rules or ()]
        self._objectors: list[RuleTest | Caps] = [*self.rules, *[self.limits.caps] * bool(line)]
        self._refers_unfamiliar = policy.unfamiliar != "score"
        self._familiarity = Familiarity(scorecard.profile, schema)
        self._standing_warnings = tuple(w for w in scorecard.warnings if w.code == "demo_model")

    def decide(self, values: Floats) -> list[Decision]:
        if len(values) > BLOCK_ROWS:
            blocks = row_blocks(len(values), BLOCK_ROWS)
            return [decision for rows in blocks for decision in self.decide(values[rows])]
        scored = self.approval.score(values) if self.approval else unscored(len(values))
        estimates: Sequence[float | None] = [None] * len(values)
        lines: Sequence[Amount | None] = estimates
        if self.line:
            signals = self.line(values)
            estimates, lines = signals.tolist(), self.limits.amounts(signals, values)
        currency, warnings = self.schema.currency, self._standing_warnings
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
            )
            for score, probability, verdict, reasons, line, estimate in zip(
                *scored, lines, estimates, strict=True
            )
        ]
        # The score settles most rows. Only the others are taken one by one.
        oddities, objections = self._familiarity.oddities(values), self._objections(values)
        zeros = [row for row, line in enumerate(lines) if line == 0] if 0 in lines else ()
        for row in {*oddities, *objections, *zeros}:
            odd = oddities.get(row) or Oddities([], [])
            if odd.warnings:
                decisions[row] = replace(decisions[row], warnings=(*odd.warnings, *warnings))
            doubts = odd.reasons if self._refers_unfamiliar else []
            decisions[row] = _overruled(decisions[row], lines[row], objections.get(row, []), doubts)
        return decisions

    def doubted_fields(self, values: Floats) -> dict[int, set[str | None]]:
        """By row, the fields that keep the score from declining."""
        oddities = self._familiarity.oddities(values) if self._refers_unfamiliar else {}
        return {row: {reason.field for reason in odd.reasons} for row, odd in oddities.items()}

    def _objections(self, values: Floats) -> dict[int, list[Objection]]:
        found: dict[int, list[Objection]] = {}
        for objector in self._objectors:
            for rows, objection in objector.objections(values):
                for row in rows.nonzero()[0].tolist():
                    if objection not in found.setdefault(row, []):
                        found[row].append(objection)
        return found


def _overruled(
    by_score: Decision, line: Amount | None, objections: list[Objection], doubts: list[Reason]
) -> Decision:
    """`doubts` say why the score is not to be trusted. With any, the score may not decline."""
    verdict: Verdict
    if reasons := [reason for outcome, reason in objections if outcome == "decline"]:
        verdict, line = "decline", None
    elif doubts or by_score.decision != "decline":
        reasons = [*doubts, *(objection.reason for objection in objections)]
        reasons += [reason for reason in by_score.reasons if reason in (IN_BAND, NO_MODEL)]
        reasons += [_ZERO_LINE] * (line == 0)
        verdict = "refer" if reasons else "approve"
    else:
        return by_score
    named = {reason.field for reason in reasons}
    reasons += [x for x in by_score.reasons if x.kind == "score" and x.field not in named]
    return replace(by_score, decision=verdict, credit_line=line, reasons=tuple(reasons))
