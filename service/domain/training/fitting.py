"""Fit one model to a book's training rows, and measure it."""

from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar, final

import numpy as np

from service.domain.book.arrays import Book
from service.domain.decisioning.deciding_models import probabilities_of
from service.domain.decisioning.linear_predictor import LinearPredictor, by_name, weighted_terms
from service.domain.decisioning.risk import upside_down
from service.domain.decisioning.scorecard import (
    ApprovalModel,
    Calibration,
    LinearModel,
    LineModel,
    Reference,
    RiskModel,
    TracePoint,
)
from service.domain.oversight.cutoffs import cutoff_totals
from service.domain.schema.bins import predictor_profile
from service.domain.schema.fields import Schema
from service.domain.structs import copy_as
from service.domain.training.borrowers import borrowers_of
from service.domain.training.loan_sample import LoanSample
from service.domain.training.metrics import (
    ApprovalMetrics,
    LineMetrics,
    RiskMetrics,
    approval_figures,
    error_interval,
    in_and_out,
    line_figures,
    risk_figures,
)
from service.domain.training.options import TrainingOptions
from service.domain.training.report import (
    ApprovalReport,
    Effects,
    LineReport,
    MeasuredOn,
    RiskReport,
    confusion,
    deciles,
)
from service.learning.arrays import (
    BLOCK_ROWS,
    Computed,
    Floats,
    Mask,
    by_column,
    row_blocks,
    sigmoid,
)
from service.learning.calibration import calibrate
from service.learning.metrics import mean, rate
from service.learning.models import Classifier, fit_approval, fit_line, fit_risk
from service.learning.terms import Input, Term

_Model = TypeVar("_Model")
_Metrics = TypeVar("_Metrics")
_Report = TypeVar("_Report")


@final
@dataclass(frozen=True)
class Fitted(Generic[_Model, _Metrics, _Report]):
    model: _Model
    metrics: _Metrics
    report: _Report
    effects: Effects
    # On every row: how much better its label is than the model expects. NaN where it has none.
    residuals: Floats


FittedApproval = Fitted[ApprovalModel, ApprovalMetrics, ApprovalReport]
FittedLine = Fitted[LineModel, LineMetrics, LineReport]
FittedRisk = Fitted[RiskModel, RiskMetrics, RiskReport]


class _Rows(NamedTuple):
    """The rows that have one model's label."""

    training: Mask
    holdout: Mask

    @classmethod
    def having(cls, labels: Floats, holdout: Mask) -> "_Rows":
        return cls(~np.isnan(labels) & ~holdout, ~np.isnan(labels) & holdout)

    def to_report_on(self) -> tuple[MeasuredOn, Mask]:
        return ("holdout", self.holdout) if self.holdout.any() else ("training", self.training)


class _Measured(NamedTuple):
    model: LinearModel
    signals: Floats
    # Each field's part of the signal, on every row.
    parts: dict[str, Floats]
    effects: Effects


def _inputs(schema: Schema) -> list[Input]:
    return [schema.inputs[schema.position[name]] for name in schema.scored]


def _values(schema: Schema, book: Book, rows: Mask) -> Floats:
    return by_column(book.values, rows, [schema.position[name] for name in schema.scored])


def _measure(
    terms: list[Term], weights: Floats, schema: Schema, book: Book, fitted: Mask, holdout: Mask
) -> _Measured:
    predictor = LinearPredictor(stated := weighted_terms(terms, weights), schema)
    every_part = predictor.by_field(book.values)
    parts = dict(zip(predictor.fields, every_part.T, strict=True))
    averages = {name: float(part[fitted].mean()) for name, part in parts.items()}
    effects = Effects(parts, averages, np.flatnonzero(~holdout))
    signals = every_part.sum(axis=1) + predictor.intercept
    model = LinearModel(
        by_name(terms, weights), stated, averages, predictor_profile(signals[~holdout])
    )
    return _Measured(model, signals, parts, effects)


def fitted_line(schema: Schema, book: Book, holdout: Mask) -> FittedLine:
    rows = _Rows.having(book.lines, holdout)
    lines = book.lines[rows.training]
    fit = fit_line(_values(schema, book, rows.training), lines, _inputs(schema))
    model, estimates, _, effects = _measure(
        fit.terms, fit.weights[0], schema, book, rows.training, holdout
    )
    inside, outside = (
        line_figures(estimates[side], book.lines[side], float(lines.mean())) if side.any() else None
        for side in rows
    )
    assert inside
    measured_on, shown = rows.to_report_on()
    return Fitted(
        copy_as(model, LineModel, largest=float(lines.max())),
        LineMetrics(**in_and_out(inside, outside)),
        LineReport(measured_on, deciles(estimates[shown], book.lines[shown])),
        effects,
        book.lines - estimates,
    )


def fitted_approval(
    schema: Schema, book: Book, holdout: Mask, options: TrainingOptions, versions_compared: int
) -> FittedApproval:
    rows, approved, pocket = _Rows.having(book.approved, holdout), book.approved > 0, options.pocket
    fit = fit_approval(
        _values(schema, book, rows.training),
        approved[rows.training],
        _inputs(schema),
        variant=pocket.variant,
        start=pocket.start,
        iterations=pocket.iterations,
        seed=options.seed,
    )
    weights = fit.last_weights if pocket.variant == "pla" else fit.pocketed_weights
    model, scores, parts, effects = _measure(
        fit.path.terms, weights, schema, book, rows.training, holdout
    )
    calibration = Calibration(*calibrate(scores[rows.training], approved[rows.training]))
    probabilities = sigmoid(calibration.slope * scores + calibration.offset)
    path_scores = fit.path.signals(_values(schema, book, rows.holdout), _inputs(schema))
    trace = _trace(fit, path_scores, approved[rows.holdout])
    approval_rate = float(approved[rows.training].mean())
    inside, outside = (
        approval_figures(scores[side], probabilities[side], approved[side], approval_rate)
        if side.any()
        else None
        for side in rows
    )
    assert inside
    measured_on, shown = rows.to_report_on()
    return Fitted(
        copy_as(
            model,
            ApprovalModel,
            seed_weights=by_name(fit.path.terms, fit.path.weights[0]),
            calibration=calibration,
            references=_references(scores, parts, rows.training),
            trace=trace,
        ),
        ApprovalMetrics(
            **in_and_out(inside, outside),
            seed_error_in=trace[0].error_in,
            seed_error_out=trace[0].error_out,
            updates=fit.updates[-1],
            error_out_interval=error_interval(outside, versions_compared) if outside else None,
        ),
        ApprovalReport(
            measured_on,
            confusion(scores[shown], approved[shown]),
            deciles(probabilities[shown], approved[shown].astype(float)),
        ),
        effects,
        book.approved - probabilities,
    )


def fitted_risk(
    schema: Schema, sample: LoanSample, applicants: Book, scores: LinearPredictor | None
) -> FittedRisk:
    """`applicants` are the training records, and `scores` is the approval model."""
    loans, trained, censoring = sample.loans, ~sample.holdout, sample.censoring
    bad, exposure, rows = loans.defaulted, loans.weighted_exposure, _Rows(trained, sample.holdout)
    fit = fit_risk(
        _values(schema, loans, trained), bad[trained], _inputs(schema), censoring[trained]
    )
    seed, weights = fit.weights
    model, _, parts, effects = _measure(fit.terms, weights, schema, loans, trained, rows.holdout)
    predictor = LinearPredictor(model.terms, schema)
    # As a decision sums them, so that the cut-off table agrees with it to the last bit.
    signals = predictor(loans.values)
    probabilities, default_rate = probabilities_of(signals), rate(bad[trained], exposure[trained])
    labels = replace(loans, values=loans.values[:, :0])
    inside, outside = (
        risk_figures(probabilities[side], labels.take(side), default_rate) if side.any() else None
        for side in rows
    )
    assert inside
    measured_on, shown = rows.to_report_on()
    merits = {name: -part for name, part in parts.items()}
    return Fitted(
        copy_as(
            model,
            RiskModel,
            # Drift is measured on all who apply, and not only on those who get a loan.
            profile=predictor_profile(predictor(applicants.values)),
            seed_weights=by_name(fit.terms, seed),
            references=upside_down(_references(-signals, merits, trained)),
            borrowers=borrowers_of(schema, loans.values[trained], applicants.values, scores),
            horizon_months=sample.horizon_months,
            default_timing=sample.timing,
        ),
        RiskMetrics(**in_and_out(inside, outside)),
        RiskReport(
            measured_on,
            deciles(probabilities[shown], bad[shown].astype(float), exposure[shown]),
            cutoff_totals(schema, loans.take(shown), probabilities[shown]),
            int(np.isnan(loans.lines[shown]).sum()),
        ),
        effects,
        sigmoid(-censoring.observed(-signals)[0]) - bad,
    )


def _trace(fit: Classifier, holdout_scores: Computed, approved: Mask) -> tuple[TracePoint, ...]:
    points, mistakes = len(fit.updates), np.empty(holdout_scores.shape, bool, order="F")
    for rows in row_blocks(len(approved), BLOCK_ROWS):
        mistakes[rows] = (holdout_scores[rows] > 0) != approved[rows, None]
    return tuple(
        TracePoint(
            update,
            error_in=float(fit.errors[index]),
            error_out=mean(mistakes[:, index]),
            pocket_error_in=float(fit.errors[points + index]),
            pocket_error_out=mean(mistakes[:, points + index]),
        )
        for index, update in enumerate(fit.updates)
    )


def _references(scores: Floats, parts: dict[str, Floats], fitted: Mask) -> tuple[Reference, ...]:
    """A policy can move the cut-off without retraining, so there is one for every level."""
    order = np.flatnonzero(fitted)[np.argsort(scores[fitted], kind="stable")]
    band = max(len(order) // 20, 1)
    starts = {*range(0, len(order), band), int(np.searchsorted(scores[order], 0, side="right"))}
    bands = [order[start : start + band] for start in sorted(starts) if start < len(order)]
    return tuple(
        Reference(
            float(scores[rows[0]]),
            {name: float(part.take(rows).sum()) / len(rows) for name, part in parts.items()},
        )
        for rows in bands
    )
