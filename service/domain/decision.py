"""A version, compiled once, that turns applicants into decisions."""

import math

import numpy as np

from service.domain.checks import Json
from service.domain.familiarity import Familiarity
from service.domain.policy import LineRules, Rule, reason
from service.domain.reasons import ScoreReasons
from service.domain.schema import Schema
from service.domain.signal import BLOCK_ROWS, Signal
from service.learning.arrays import Floats, row_blocks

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
        self._rules = [Rule.of(rule, schema) for rule in policy.get("rules", [])]
        self._lines = LineRules(policy.get("line", {}), schema, line["largest"]) if line else None
        self._reads_fields = bool(self._rules or (self._lines and self._lines.caps))
        self._refers_unfamiliar = policy.get("unfamiliar", "refer") == "refer"
        self._familiarity = Familiarity(version, schema)
        self._fields = list(schema.columns.values())
        self._score_reasons = self.approval and ScoreReasons(
            self.approval, approval["references"], self._approving_score(), schema
        )

    def _approving_score(self) -> float:
        probability = self._band[1] if self._band else self._cutoff
        if probability is None:
            return 0.0
        odds = max(probability, 1e-300) / max(1 - probability, 1e-300)
        return float((math.log(odds) - self._calibration["offset"]) / self._calibration["slope"])

    def probability(self, score: float) -> float:
        signal = self._calibration["slope"] * score + self._calibration["offset"]
        return 1 / (1 + math.exp(-signal if signal > -700 else 700))

    def by_score(self, score: float, probability: float) -> str:
        """The decision before rules, caps and unfamiliar values have their say."""
        if self._band:
            low, high = self._band
            return "decline" if probability < low else "approve" if probability > high else "refer"
        if self._cutoff is not None:
            return "approve" if probability >= self._cutoff else "decline"
        return "approve" if score > 0 else "decline"

    def decide(self, values: Floats) -> list[Json]:
        if len(values) > BLOCK_ROWS:
            blocks = row_blocks(len(values), BLOCK_ROWS)
            return [answer for rows in blocks for answer in self.decide(values[rows])]
        nothing = [None] * len(values)
        products = self.approval.products(values) if self.approval else values
        scores = self.approval.total(products).tolist() if self.approval else nothing
        estimates = self.line(values).tolist() if self.line else nothing
        rows = values.tolist() if self._reads_fields else nothing
        oddities, currency = self._familiarity.oddities(values), self.schema.currency
        answers: list[Json] = []
        wanting = []
        for index, (score, estimate, row) in enumerate(zip(scores, estimates, rows, strict=True)):
            warnings, unfamiliar = oddities.get(index) or ([], [])
            warnings += self._familiarity.standing_warnings
            probability = verdict = None
            if score is not None:
                probability = self.probability(score)
                if (verdict := self.by_score(score, probability)) != "approve":
                    wanting.append(index)
            decision, line, reasons = self._apply_policy(verdict, estimate, row, unfamiliar)
            answers.append(
                {
                    "decision": decision,
                    "credit_line": line,
                    "currency": currency,
                    "approval_score": score,
                    "approval_probability": probability,
                    "line_estimate": estimate,
                    "reasons": reasons,
                    "warnings": warnings,
                }
            )
        if wanting and self._score_reasons:
            ranked = self._score_reasons(products.take(wanting, axis=0))
            for index, found in zip(wanting, ranked, strict=True):
                if reasons := answers[index]["reasons"]:
                    named = {given["field"] for given in reasons}
                    reasons += [given for given in found if given["field"] not in named]
                else:
                    reasons += found or [_BELOW]
        return answers

    def _apply_policy(
        self,
        verdict: str | None,
        estimate: float | None,
        row: list[float] | None,
        unfamiliar: list[Json],
    ) -> tuple[str, float | None, list[Json]]:
        declines: list[Json] = []
        referrals: list[Json] = []
        caps = self._check_fields(row, declines, referrals) if row else []
        if declines:
            return "decline", None, declines
        if unfamiliar and self._refers_unfamiliar:
            # The score is not to be trusted here, so it may not decline either.
            referrals = unfamiliar + referrals
        elif verdict == "decline":
            return "decline", None, []
        if verdict != "approve" and verdict != "decline":
            referrals.append(_IN_BAND if verdict else _NO_MODEL)
        line = self._lines.amount(estimate, caps) if self._lines and estimate is not None else None
        if line == 0:
            referrals.append(_ZERO_LINE)
        return "refer" if referrals else "approve", line, referrals

    def _check_fields(
        self, row: list[float], declines: list[Json], referrals: list[Json]
    ) -> list[float]:
        """Adds the reasons that rules and caps give, and returns the caps' amounts."""
        missing: list[int] = []
        for rule in self._rules:
            if (gaps := rule.unsettled_by(row)) == []:
                (declines if rule.declines else referrals).append(rule.reason)
            missing += gaps or []
        caps = []
        least = self._lines.least if self._lines else 0
        for field, index, times in self._lines.caps if self._lines else ():
            if math.isnan(row[index]):
                missing.append(index)
                continue
            caps.append(max(row[index] * times, 0))
            if caps[-1] < least:
                text = f"{field.label} is too low for the smallest credit line on offer"
                declines.append(reason("cap_below_minimum", "policy", field.name, text))
        for field in (self._fields[index] for index in dict.fromkeys(missing)):
            text = f"{field.label} is missing, and the lending policy needs it"
            referrals.append(reason("missing_for_policy", "policy", field.name, text))
        return caps

    def declined_by_score(self, values: Floats) -> np.ndarray:
        scores = self.approval(values).tolist() if self.approval else []
        return np.array([self.by_score(s, self.probability(s)) == "decline" for s in scores], bool)
