"""Decides on applicants, with a scorecard that is compiled once.

The deciding models give a verdict, and the stricter verdict wins. Rules, caps and the
out-of-distribution check may then override that verdict. `values` is always a matrix with a row for
each applicant and a column for each field.
"""

from collections.abc import Sequence
from functools import reduce
from operator import iadd

from service.domain.decisioning.approval import IN_BAND, Approval
from service.domain.decisioning.credit_lines import Caps, LineLimits
from service.domain.decisioning.deciding_models import NO_MODEL, ModelVerdicts, stricter
from service.domain.decisioning.decision import (
    DECISION_KEYS,
    FROM_A_MODEL,
    Decision,
    DecisionColumns,
    Reason,
    Verdict,
)
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.out_of_distribution import (
    OutOfDistributionCheck,
    OutOfDistributionFindings,
)
from service.domain.decisioning.risk import IN_RISK_BAND, Risk
from service.domain.decisioning.rules import RuleHit, RuleTest
from service.domain.decisioning.scorecard import APPROVAL, LINE, MODELS, RISK, Scorecard
from service.domain.schema.fields import Schema
from service.domain.structs import Amount
from service.learning.arrays import BLOCK_ROWS, Floats, Mask, row_blocks

_ZERO_LINE = Reason("zero_line", "policy", None, "The credit line comes to zero")
_OUTPUTS = (*(model.output for model in MODELS), "approval_probability")
_REFERRALS = (IN_BAND, IN_RISK_BAND, NO_MODEL)


class Decider:
    def __init__(self, scorecard: Scorecard) -> None:
        self.scorecard = scorecard
        self.schema = schema = Schema(scorecard.schema)
        policy, approval, line = scorecard.policy, scorecard.approval, scorecard.line
        self.predictors = {
            description: LinearPredictor(model.terms, schema, model.averages)
            for description, model in scorecard.models.items()
        }
        self.approval = Approval(approval, scorecard, schema) if approval else None
        self.risk = Risk(scorecard.risk, policy, schema) if scorecard.risk else None
        self.line = self.predictors.get(LINE)
        self.classifiers = [model for model in (self.approval, self.risk) if model]
        self.deciding_models = [model for model in self.classifiers if model.is_deciding]
        self.limits = LineLimits(scorecard, schema)
        self.rules = [RuleTest(rule, schema) for rule in policy.rules or ()]
        self._checks: list[RuleTest | Caps] = [*self.rules, *[self.limits.caps] * bool(line)]
        self._refers_unfamiliar = policy.unfamiliar != "score"
        self._distribution = OutOfDistributionCheck(
            scorecard, schema, self.deciding_models == [self.risk]
        )
        self._demo_warnings = tuple(w for w in scorecard.warnings if w.code == "demo_model")

    def decide(self, values: Floats) -> list[Decision]:
        return list(map(Decision, *self.by_column(values).values()))

    def by_column(self, values: Floats, with_reasons: bool = True) -> DecisionColumns:
        """`with_reasons=False` is faster, but gives incomplete reasons that must not be shown."""
        if len(values) <= BLOCK_ROWS:
            block = self._decide_block(values, with_reasons)
            return {key: block[key] for key in DECISION_KEYS}
        blocks = [
            self._decide_block(values[x], with_reasons) for x in row_blocks(len(values), BLOCK_ROWS)
        ]
        return {key: reduce(iadd, (block[key] for block in blocks)) for key in DECISION_KEYS}

    def _decide_block(self, values: Floats, with_reasons: bool) -> DecisionColumns:
        rows, by_models = len(values), None
        outputs: dict[str, Floats] = {}
        for classifier in self.classifiers:
            own_outputs, own_verdicts = classifier.decide(values, with_reasons)
            outputs |= own_outputs
            if classifier.is_deciding:
                by_models = stricter(by_models, own_verdicts) if by_models else own_verdicts
        scores = outputs.get(APPROVAL.output)
        grades = self.risk.grades(outputs[RISK.output]) if self.risk else []
        for model, predictor in self.predictors.items():
            if model.output not in outputs:
                outputs[model.output] = model.output_from(predictor(values))
        lines: Sequence[Amount | None] = [None] * rows
        if self.line:
            lines = self.limits.amounts(outputs[LINE.output], values, grades)
        verdicts, reasons = by_models or ModelVerdicts(["refer"] * rows, [(NO_MODEL,)] * rows)
        warnings = [self._demo_warnings] * rows
        # The models' verdict stands for most rows. Only the other rows are handled one by one.
        findings, hits = self._distribution.findings(values, scores), self._rule_hits(values)
        zeros = () if all(lines) else [row for row, line in enumerate(lines) if line == 0]
        for row in {*findings, *hits, *zeros}:
            finding = findings.get(row) or OutOfDistributionFindings([], [])
            warnings[row] = (*finding.warnings, *warnings[row])
            unfamiliar = finding.reasons if self._refers_unfamiliar else []
            verdicts[row], reasons[row] = _apply_policy(
                verdicts[row], reasons[row], lines[row], hits.get(row, []), unfamiliar
            )
        return {
            **{key: outputs[key].tolist() if key in outputs else [None] * rows for key in _OUTPUTS},
            "decision": verdicts,
            "credit_line": [
                None if verdict == "decline" else line
                for verdict, line in zip(verdicts, lines, strict=True)
            ],
            "currency": [self.schema.currency] * rows,
            "reasons": reasons,
            "warnings": warnings,
            "grade": [grade.name for grade in grades] or [None] * rows,
            "interest_rate": [grade.interest_rate for grade in grades] or [None] * rows,
        }

    def unfamiliar_fields(self, values: Floats) -> dict[int, set[str | None]]:
        """Returns each row's out-of-distribution fields, which stop the models from declining."""
        scores = self.approval.predictor(values) if self.approval else None
        findings = self._distribution.findings(values, scores) if self._refers_unfamiliar else {}
        return {row: {reason.field for reason in x.reasons} for row, x in findings.items()}

    def _rule_hits(self, values: Floats) -> dict[int, list[RuleHit]]:
        found: dict[int, list[RuleHit]] = {}
        # Several rules can give the same hit for one missing value. It is listed only once.
        seen_rows: dict[RuleHit, Mask] = {}
        for check in self._checks:
            for rows, hit in check.hits(values):
                before = seen_rows.get(hit)
                seen_rows[hit] = rows if before is None else rows | before
                for row in (rows if before is None else rows & ~before).nonzero()[0].tolist():
                    found.setdefault(row, []).append(hit)
        return found


def _apply_policy(
    verdict: Verdict,
    model_reasons: tuple[Reason, ...],
    line: Amount | None,
    hits: list[RuleHit],
    unfamiliar: list[Reason],
) -> tuple[Verdict, tuple[Reason, ...]]:
    """Returns the verdict and its reasons, once the policy is applied to the models' verdict.

    A rule or a cap that declines always wins. The models' decline stands unless the applicant is
    `unfamiliar`. Anyone else is referred if there is any reason to refer, and otherwise approved.
    """
    if reasons := [hit.reason for hit in hits if hit.verdict == "decline"]:
        verdict = "decline"
    elif unfamiliar or verdict != "decline":
        reasons = [*unfamiliar, *(hit.reason for hit in hits)]
        reasons += [reason for reason in model_reasons if reason in _REFERRALS]
        reasons += [_ZERO_LINE] * (line == 0)
        verdict = "refer" if reasons else "approve"
    else:
        return verdict, model_reasons
    named = {reason.field for reason in reasons}
    reasons += [x for x in model_reasons if x.kind in FROM_A_MODEL and x.field not in named]
    return verdict, tuple(reasons)
