"""Decides on applicants, with a scorecard that is compiled once.

The deciding models give a verdict, and the stricter verdict wins. The policy and the
out-of-distribution check may then override that verdict. `values` is always a matrix with a row for
each applicant and a column for each field.
"""

from collections.abc import Mapping
from functools import reduce
from operator import iadd

from service.domain.decisioning.approval import Approval
from service.domain.decisioning.counter_offers import CounterOfferReasons
from service.domain.decisioning.deciding_models import NO_MODEL, ModelVerdicts, stricter
from service.domain.decisioning.decision import (
    DECISION_KEYS,
    Decision,
    DecisionColumns,
    Reason,
    Verdict,
)
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.out_of_distribution import (
    OutOfDistributionCheck,
)
from service.domain.decisioning.policy_verdicts import ZERO_LINE, apply_hits
from service.domain.decisioning.risk import Risk
from service.domain.decisioning.rules import RuleHit
from service.domain.decisioning.scorecard import APPROVAL, MODELS, ModelDescription, Scorecard
from service.domain.decisioning.underwriting import Underwriter, Underwriting
from service.domain.structs import Amount
from service.learning.arrays import Floats, row_blocks

OUTPUTS = (*(model.output for model in MODELS), "approval_probability")
# Each block has a fixed cost, and a larger one would not fit in the processor's cache.
_BLOCK_ROWS = 1_024
_OF_AN_OFFER = ("grade", "interest_rate", "requested_amount", "limited_by")


class Decider:
    def __init__(self, scorecard: Scorecard) -> None:
        self.scorecard = scorecard
        self.schema = schema = scorecard.own_schema
        policy, approval = scorecard.policy, scorecard.approval
        self.predictors = {
            description: LinearPredictor(model.terms, schema, model.averages)
            for description, model in scorecard.models.items()
        }
        self.approval = Approval(approval, scorecard, schema) if approval else None
        self.risk = Risk(scorecard.risk, policy, schema) if scorecard.risk else None
        self.classifiers = [model for model in (self.approval, self.risk) if model]
        self.deciding_models = [model for model in self.classifiers if model.is_deciding]
        self.underwriter = Underwriter(scorecard, schema)
        self.limits = self.underwriter.limits
        self._counter_offer_reasons = CounterOfferReasons(scorecard, schema, self.limits)
        self.can_approve = bool(self.deciding_models) or policy.otherwise == "approve"
        self._otherwise: tuple[Verdict, tuple[Reason, ...]] = (
            ("approve", ()) if self.can_approve else ("refer", (NO_MODEL,))
        )
        # Two reasons can read the same only in the lender's own words, or in a counter-offer.
        fields = schema.columns.values()
        has_own_words = any(x.reason for x in fields) or len({x.label for x in fields}) < len(
            fields
        )
        self._drops_repeats = scorecard.makes_offers and bool(
            has_own_words or policy.rules or self.limits.caps or schema.document.requested
        )
        self._refers_unfamiliar = policy.unfamiliar != "score"
        self._distribution = OutOfDistributionCheck(
            scorecard, schema, self.deciding_models == [self.risk]
        )
        self._demo_warnings = tuple(w for w in scorecard.warnings if w.code == "demo_model")

    def decide(self, values: Floats) -> list[Decision]:
        return list(map(Decision, *self.by_column(values).values()))

    def by_column(self, values: Floats, with_reasons: bool = True) -> DecisionColumns:
        """`with_reasons=False` is faster, but gives incomplete reasons that must not be shown."""
        if len(values) <= _BLOCK_ROWS:
            block = self._decide_block(values, with_reasons)
            return {key: block[key] for key in DECISION_KEYS}
        blocks = [
            self._decide_block(values[x], with_reasons)
            for x in row_blocks(len(values), _BLOCK_ROWS)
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
        for model, predictor in self.predictors.items():
            if model.output not in outputs:
                outputs[model.output] = model.output_from(predictor(values))
        offer = self.underwrite(values, outputs)
        verdict, own = self._otherwise
        verdicts, reasons = by_models or ModelVerdicts([verdict] * rows, [own] * rows)
        lines, warnings = offer.lines.amounts, [self._demo_warnings] * rows
        # The models' verdict stands for most rows. Only the other rows are handled one by one.
        findings = self._distribution.findings(values, outputs.get(APPROVAL.output))
        unfamiliar = {}
        for row, finding in findings.items():
            warnings[row] = (*finding.warnings, *warnings[row])
            unfamiliar[row] = tuple(finding.reasons) if self._refers_unfamiliar else ()
        hits = [*offer.hits, RuleHit(lines == 0, "refer", ZERO_LINE)]
        apply_hits(hits, unfamiliar, verdicts, reasons)
        amounts = [
            None if verdict == "decline" else line
            for verdict, line in zip(verdicts, _amounts(lines), strict=True)
        ]
        block: DecisionColumns = {
            **{key: outputs[key].tolist() if key in outputs else [None] * rows for key in OUTPUTS},
            "decision": verdicts,
            "currency": [self.schema.currency] * rows,
            "reasons": reasons,
            "warnings": warnings,
            **self._offer_columns(offer, amounts),
        }
        if requested := self.schema.document.requested:
            asked = values[:, self.schema.position[requested]]
            block["requested_amount"] = _amounts(asked)
            less = [x for x in (lines < asked).nonzero()[0].tolist() if verdicts[x] != "decline"]
            for row in less:
                block["counter_offer"][row] = verdicts[row] == "approve"
            if with_reasons and less:
                grades = None if offer.grades is None else offer.grades[less]
                why = self._counter_offer_reasons(values[less], offer.lines.lowest[less], grades)
                for row, own in zip(less, why, strict=True):
                    reasons[row] += own
        if with_reasons and self._drops_repeats:
            block["reasons"] = [_distinct(x) if len(x) > 1 else x for x in reasons]
        return block

    def _offer_columns(self, offer: Underwriting, lines: list[Amount | None]) -> DecisionColumns:
        rows, grades = len(lines), self.underwriter.grades
        columns: DecisionColumns = {key: [None] * rows for key in _OF_AN_OFFER}
        columns |= {"credit_line": lines, "counter_offer": [False] * rows}
        if self.scorecard.makes_offers:
            names, indexes = self.limits.names, offer.lines.limited_by.tolist()
            columns["limited_by"] = [
                None if line is None else names[x] for line, x in zip(lines, indexes, strict=True)
            ]
        if offer.grades is not None:
            columns["grade"] = [grades[index].name for index in offer.grades.astype(int).tolist()]
        if offer.rates is not None:
            columns["interest_rate"] = _amounts(offer.rates)
        return columns

    def outputs_of(self, sums: Mapping[ModelDescription, Floats]) -> dict[str, Floats]:
        """Converts each model's linear predictor to its outputs, by their key in a decision."""
        outputs = {model.output: model.output_from(x) for model, x in sums.items()}
        return outputs | self.approval.apply(sums[APPROVAL])[0] if self.approval else outputs

    def underwrite(
        self, values: Floats, outputs: Mapping[str, Floats] | None = None
    ) -> Underwriting:
        if outputs is None:
            outputs = self.outputs_of({model: x(values) for model, x in self.predictors.items()})
        position = self.schema.position
        return self.underwriter(lambda name: values[:, position[name]], outputs, len(values))

    def unfamiliar_fields(self, values: Floats) -> dict[int, set[str | None]]:
        """Returns each row's out-of-distribution fields, which stop the models from declining."""
        scores = self.approval.predictor(values) if self.approval else None
        findings = self._distribution.findings(values, scores) if self._refers_unfamiliar else {}
        return {row: {reason.field for reason in x.reasons} for row, x in findings.items()}


def _amounts(numbers: Floats) -> list[Amount | None]:
    """A whole number becomes an int, and NaN becomes None."""
    return [int(x) if x.is_integer() else x if x == x else None for x in numbers.tolist()]


def _distinct(reasons: tuple[Reason, ...]) -> tuple[Reason, ...]:
    first: dict[str, Reason] = {}
    for reason in reasons:
        first.setdefault(reason.text, reason)
    return tuple(first.values())
