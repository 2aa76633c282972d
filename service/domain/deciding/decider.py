"""A version, compiled once, that turns applicants into decisions."""

import math
from typing import Any

import numpy as np

from service.domain.checks import Json
from service.domain.deciding.familiarity import Familiarity
from service.domain.deciding.reasons import ScoreReasons, reason
from service.domain.deciding.rules import LineRules, Objection, Rule
from service.domain.deciding.signal import BLOCK_ROWS, Signal
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats, Mask, row_blocks

_NO_MODEL = reason("no_approval_model", "policy", None, "This version does not decide approval")
_IN_BAND = reason("refer_band", "policy", None, "The score is in the band that an officer reviews")
_BELOW = reason("below_cutoff", "policy", None, "The score is below the cut-off for approval")
_ZERO_LINE = reason("zero_line", "policy", None, "The credit line comes to zero")


class Decider:
    def __init__(self, version: Json) -> None:
        self.version = version
        self.schema = schema = Schema(version["schema"])
        policy, approval, line = version["policy"], version["approval"], version["line"]
        self.approval = Signal(approval, schema) if approval else None
        self.line = Signal(line, schema) if line else None
        self._calibration: Json = approval["calibration"] if approval else {}
        self._cutoff: float | None = policy.get("cutoff")
        self._band: list[float] | None = policy.get("refer_between")
        self._lines = LineRules(policy.get("line", {}), schema, line["largest"]) if line else None
        rules = [Rule(rule, schema) for rule in policy.get("rules", [])]
        self._knock_outs: list[Rule | LineRules] = (
            [*rules, self._lines] if self._lines else [*rules]
        )
        self._refers_unfamiliar = policy.get("unfamiliar", "refer") == "refer"
        self._familiarity = Familiarity(version, schema)
        self._score_reasons = self.approval and ScoreReasons(
            self.approval, approval["references"], self._approving_score(), schema
        )

    def _approving_score(self) -> float:
        probability = self._band[1] if self._band else self._cutoff
        if probability is None:
            return 0.0
        odds = max(probability, 1e-300) / max(1 - probability, 1e-300)
        return float((math.log(odds) - self._calibration["offset"]) / self._calibration["slope"])

    def _probabilities(self, scores: Floats) -> Floats:
        signals = self._calibration["slope"] * scores + self._calibration["offset"]
        return np.asarray(1 / (1 + np.exp(np.minimum(-signals, 700))))

    def _verdicts(self, scores: Floats, probabilities: Floats) -> tuple[Mask, Mask]:
        """Whom the score declines and whom it approves, before the rest of the policy speaks."""
        if self._band:
            return probabilities < self._band[0], probabilities > self._band[1]
        passes = scores > 0 if self._cutoff is None else probabilities >= self._cutoff
        return ~passes, passes

    def declined_by_score(self, values: Floats) -> Mask:
        if not self.approval:
            return np.zeros(len(values), bool)
        scores = self.approval(values)
        return self._verdicts(scores, self._probabilities(scores))[0]

    def decide(self, values: Floats) -> list[Json]:
        if len(values) > BLOCK_ROWS:
            blocks = row_blocks(len(values), BLOCK_ROWS)
            return [answer for rows in blocks for answer in self.decide(values[rows])]
        scores, probabilities, decisions, reasons = self._by_score(values)
        estimates = lines = [None] * len(values)
        if self.line and self._lines:
            signals = self.line(values)
            estimates, lines = signals.tolist(), self._lines.amounts(signals, values)
        currency, standing = self.schema.currency, self._familiarity.standing_warnings
        answers: list[Json] = [
            {
                "decision": decision,
                "credit_line": None if decision == "decline" else line,
                "currency": currency,
                "approval_score": score,
                "approval_probability": probability,
                "line_estimate": estimate,
                "reasons": found,
                "warnings": [*standing],
            }
            for decision, line, score, probability, estimate, found in zip(
                decisions, lines, scores, probabilities, estimates, reasons, strict=True
            )
        ]
        # What follows concerns only the rows that are out of the ordinary.
        oddities, objections = self._familiarity.oddities(values), self._objections(values)
        zeros = [index for index, line in enumerate(lines) if line == 0] if 0 in lines else ()
        for index in {*oddities, *objections, *zeros}:
            warnings, unfamiliar = oddities.get(index, ([], []))
            answers[index]["warnings"][:0] = warnings
            self._overrule(answers[index], lines[index], objections.get(index, []), unfamiliar)
        return answers

    def _by_score(self, values: Floats) -> tuple[list[Any], list[Any], list[str], list[list[Json]]]:
        """Each row's score, probability, decision and reasons, as the score alone has them."""
        if not (self.approval and self._score_reasons):
            nothing = [None] * len(values)
            return nothing, nothing, ["refer"] * len(values), [[_NO_MODEL] for _ in nothing]
        products = self.approval.products(values)
        scores = self.approval.total(products)
        probabilities = self._probabilities(scores)
        declined, approved = self._verdicts(scores, probabilities)
        decisions = ["approve"] * len(values)
        reasons: list[list[Json]] = [[] for _ in decisions]
        if wanting := (~approved).nonzero()[0].tolist():
            ranked, declines = (
                self._score_reasons(products.take(wanting, axis=0)),
                declined.tolist(),
            )
            for index, found in zip(wanting, ranked, strict=True):
                decisions[index] = "decline" if declines[index] else "refer"
                reasons[index] = (found or [_BELOW]) if declines[index] else [_IN_BAND, *found]
        return scores.tolist(), probabilities.tolist(), decisions, reasons

    def _objections(self, values: Floats) -> dict[int, list[Objection]]:
        found: dict[int, list[Objection]] = {}
        for source in self._knock_outs:
            for rows, objection in source.objections(values):
                for index in rows.nonzero()[0].tolist():
                    if objection not in found.setdefault(index, []):
                        found[index].append(objection)
        return found

    def _overrule(
        self, answer: Json, line: float | None, objections: list[Objection], unfamiliar: list[Json]
    ) -> None:
        # The score of an unfamiliar applicant is not to be trusted, so it may not decline either.
        doubts = unfamiliar if self._refers_unfamiliar else []
        declines = [given for outcome, given in objections if outcome == "decline"]
        if declines:
            reasons = declines
            answer |= {"decision": "decline", "credit_line": None}
        elif doubts or answer["decision"] != "decline":
            reasons = [*doubts, *(given for _, given in objections)]
            reasons += [given for given in answer["reasons"] if given in (_IN_BAND, _NO_MODEL)]
            reasons += [_ZERO_LINE] * (line == 0)
            answer |= {"decision": "refer" if reasons else "approve", "credit_line": line}
        else:
            return
        named = {given["field"] for given in reasons}
        scored = [x for x in answer["reasons"] if x["kind"] == "score" and x["field"] not in named]
        answer["reasons"] = reasons + scored
