"""Scorecards written by hand, so that a test can work their decisions out."""

import numpy as np

from service.domain.decisioning.decider import Decider
from service.domain.decisioning.explanation import explain
from service.domain.decisioning.linear_predictor import weighted_terms
from service.domain.decisioning.policy_validation import parse_policy
from service.domain.decisioning.rounding import currency_digits
from service.domain.decisioning.scorecard import (
    ApprovalModel,
    Borrowers,
    Calibration,
    LineModel,
    Reference,
    RiskModel,
    Scorecard,
)
from service.domain.schema.bins import Profile
from service.domain.schema.matrix import matrix_of
from service.domain.schema.validation import parse_schema


class ByHand:
    """The score is `start` plus the weighted terms. Reasons compare each field with `reference`.

    `risk` holds the weighted terms of the log-odds of default, which start from 0. `line` holds
    those of the line estimate. With no `estimate`, there is no line model.
    """

    def __init__(
        self,
        schema,
        policy=None,
        weights=None,
        start=1,
        estimate=1000,
        reference=0,
        seen=(-10, 10),
        risk=None,
        line=None,
    ):
        self.schema, weights = parse_schema(schema), weights or {}
        terms = weighted_terms(list(weights), np.array([start, *weights.values()], float))
        zeros = {term.field: 0.0 for term in weights}
        references = (Reference(0, dict.fromkeys(zeros, reference)),)
        profile = {
            name: Profile(seen[1:], (100, 0, 0), *seen)
            if field.is_numeric
            else Profile((), (*[50] * len(field.codes), 0), 0, len(field.codes) - 1)
            for name, field in self.schema.columns.items()
        }
        spread, calibration = Profile((), (100, 0), *seen), Calibration(1, 0)
        line = line or {}
        line_terms = weighted_terms(list(line), np.array([estimate or 0, *line.values()], float))
        line_model = LineModel({}, line_terms, {x.field: 0.0 for x in line}, spread, largest=1e13)
        risk_model = None
        if risk is not None:
            even = {term.field: 0.0 for term in risk}
            risk_terms = weighted_terms(list(risk), np.array([0, *risk.values()], float))
            ranges = {name: seen for name, x in self.schema.columns.items() if x.is_numeric}
            borrowers = Borrowers(profile, ranges, None)
            risk_model = RiskModel(
                {}, risk_terms, even, spread, {}, (Reference(0, even),), borrowers
            )
        self.decider = Decider(
            Scorecard(
                schema=self.schema.document,
                policy=parse_policy(policy or {}, self.schema),
                approval=ApprovalModel({}, terms, zeros, spread, {}, calibration, references, ()),
                line=None if estimate is None else line_model,
                risk=risk_model,
                profile=profile,
                warnings=(),
                makes_offers=True,
                currency_digits=currency_digits(self.schema.currency),
            )
        )

    def all(self, applicants):
        return self.decider.decide(matrix_of(self.schema, applicants))

    def __call__(self, **applicant):
        values = matrix_of(self.schema, [applicant])
        return explain(self.decider, values, self.decider.decide(values))[0]


def rule(*conditions, then="decline", name="r"):
    when = [dict(zip(("field", "op", "value"), each, strict=True)) for each in conditions]
    return {"rules": [{"id": name, "when": when, "then": then}]}
