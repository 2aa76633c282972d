"""Trains the risk model: a logistic regression on which loans defaulted."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Struct

from service.domain.book.arrays import Loans
from service.domain.decisioning.linear_predictor import LinearPredictor, by_name
from service.domain.decisioning.log_odds import probabilities_of
from service.domain.decisioning.risk import negated
from service.domain.decisioning.scorecard import APPROVAL, RISK, ModelDescription, RiskModel
from service.domain.oversight.comparison import Estimate, estimate_of
from service.domain.oversight.cutoffs import CutoffTotals, cutoff_totals
from service.domain.schema.bins import predictor_profile
from service.domain.structs import copy_as
from service.domain.training import risk_warnings
from service.domain.training.borrowers import borrowers_of
from service.domain.training.fitting import (
    Fitted,
    LabelledRows,
    ModelFitter,
    ModelReport,
    TrainingSet,
    references,
)
from service.domain.training.metrics import Auc, Figure, ModelMetrics, in_and_out
from service.domain.training.risk_figures import RiskFigures, risk_figures
from service.learning.arrays import Floats, sigmoid
from service.learning.metrics import ranking, rate
from service.learning.models import fit_risk


class RiskMetrics(in_and_out(RiskFigures), ModelMetrics[RiskFigures], frozen=True):  # type: ignore[misc]
    """`_in` is on the training loans. `_out` is on the holdout, and null if there is none."""


class RiskReport(ModelReport, frozen=True):
    # The cut-off table, before a margin and a loss rate are applied to it.
    cutoffs: tuple[CutoffTotals, ...]
    loans_without_line: int


class RiskAgreement(Struct, frozen=True):
    brier: Annotated[Estimate, Figure("Brier score", "decimal")]
    auc: Auc


def _fit(data: TrainingSet, earlier: Mapping[ModelDescription, Fitted]) -> Fitted:
    schema, sample, applicants = data.schema, data.loan_sample, data.training_records
    scores = LinearPredictor(earlier[APPROVAL].model.terms, schema) if APPROVAL in earlier else None
    loans, trained, censoring = sample.loans, ~sample.holdout, sample.censoring
    bad, exposure = loans.defaulted, loans.weighted_exposure
    rows = LabelledRows(schema, loans, sample.holdout, bad.astype(float))
    fit = fit_risk(rows.values(trained), bad[trained], rows.inputs, censoring[trained])
    seed, weights = fit.weights
    model, _, parts, effect_of = rows.measure(fit.terms, weights)
    predictor = LinearPredictor(model.terms, schema)
    # Summed as a decision sums them, so that the cut-off table agrees with decisions exactly.
    log_odds = predictor(loans.values)
    probabilities, default_rate = probabilities_of(log_odds), rate(bad[trained], exposure[trained])
    labels = replace(loans, values=loans.values[:, :0])
    in_sample, held_out = rows.on_both_sides(
        lambda side: risk_figures(probabilities[side], labels.take(side), default_rate)
    )
    metrics = RiskMetrics.of(in_sample, held_out)
    residuals = sigmoid(-censoring.observed(-log_odds)[0]) - bad
    score_parts = {name: -part for name, part in parts.items()}
    return Fitted(
        copy_as(
            model,
            RiskModel,
            # Drift is measured on all who apply, and not only on those who get a loan.
            profile=predictor_profile(predictor(applicants.values)),
            seed_weights=by_name(fit.terms, seed),
            references=negated(references(-log_odds, score_parts, trained)),
            borrowers=borrowers_of(schema, loans.values[trained], applicants.values, scores),
            horizon_months=sample.horizon_months,
            default_timing=sample.timing,
        ),
        metrics,
        RiskReport(
            rows.measured_on,
            rows.deciles(probabilities, bad, exposure),
            cutoff_totals(schema, loans.take(rows.reported), probabilities[rows.reported]),
            int(np.isnan(loans.lines[rows.reported]).sum()),
        ),
        effect_of,
        residuals[trained],
        list(risk_warnings.about_risk(data, in_sample, held_out, residuals)),
    )


def _losses(probabilities: Floats, loans: Loans) -> tuple[Floats, RiskAgreement]:
    squares = (loans.exposure * probabilities - loans.defaulted) ** 2
    losses = squares * loans.weights / loans.weights.mean()
    auc, _ = ranking(probabilities, loans.defaulted, loans.weighted_exposure)
    return losses, RiskAgreement(estimate_of(losses), auc)


RISK_FITTER = ModelFitter(
    RISK,
    learns_from_loans=True,
    target="repayments",
    labels=lambda loans: loans.defaulted.astype(float),
    why_not_fitted=lambda data: risk_warnings.why_no_risk_model(data.loan_sample),
    fit=_fit,
    losses=_losses,
    headline=("auc", "Default risk AUC"),
    axes=("Probability of default", "Defaulted"),
    baseline="The baseline gives everyone the training loans' default rate.",
    method="The weights are fitted by logistic regression with Newton's method, from the weights "
    "of a linear regression. The probability of default is 1 / (1 + exp(−log-odds)). The reasons "
    "for a decline are the fields that add the most risk, against loans just inside the cut-off.",
)
