"""Trains the line model: a regression, by the pseudo-inverse, on the lines that were granted."""

from collections.abc import Iterator, Mapping
from typing import Annotated

import numpy as np
from msgspec import Struct

from service.domain.book.arrays import Book
from service.domain.decisioning.scorecard import LINE, LineModel, ModelDescription
from service.domain.oversight.comparison import Estimate, estimate_of
from service.domain.schema.fields import Schema
from service.domain.structs import copy_as
from service.domain.training.fitting import (
    LEAST_RECORDS,
    Fitted,
    LabelledRows,
    ModelFitter,
    ModelReport,
    TrainingSet,
)
from service.domain.training.metrics import Figure, ModelMetrics, in_and_out
from service.domain.training.warnings import no_better_than_baseline, overfitting, too_few_rows
from service.domain.warnings import WarningMessage, warning
from service.learning.arrays import Floats
from service.learning.metrics import regression_errors
from service.learning.models import fit_line


class LineFigures(Struct, frozen=True):
    rows: Annotated[int, Figure("Records", "count")]
    rmse: Annotated[float, Figure("RMSE", "money")]
    mae: Annotated[float, Figure("MAE", "money")]
    r2: Annotated[float | None, Figure("R²", "decimal")]
    baseline_rmse: float
    baseline_mae: float
    baseline_r2: float | None


class LineMetrics(in_and_out(LineFigures), ModelMetrics[LineFigures], frozen=True):  # type: ignore[misc]
    """`_in` is on the training rows. `_out` is on the holdout, and null if there is none."""


class LineAgreement(Struct, frozen=True):
    mae: Annotated[Estimate, Figure("Line MAE", "money")]
    rmse: float
    r2: Annotated[float | None, Figure("Line R²", "decimal")]


def _why_not_fitted(data: TrainingSet) -> WarningMessage | None:
    granted = ~np.isnan(data.book.lines)
    if granted.sum() < LEAST_RECORDS:
        detail = f"Only {granted.sum()} records have a credit line, of the {LEAST_RECORDS} needed."
    elif granted[~data.holdout].sum() < 2:
        detail = "The holdout leaves fewer than 2 credit lines to train on. Make it smaller."
    else:
        return None
    return warning("no_line_model", detail)


def _fit(data: TrainingSet, earlier: Mapping[ModelDescription, Fitted]) -> Fitted:
    schema, book, holdout = data.schema, data.book, data.holdout
    rows = LabelledRows(schema, book, holdout, book.lines)
    lines = book.lines[rows.training]
    fit = fit_line(rows.values(rows.training), lines, rows.inputs)
    model, estimates, _, effect_of = rows.measure(fit.terms, fit.weights[0])
    metrics = LineMetrics.of(
        *rows.on_both_sides(lambda x: _figures(estimates[x], book.lines[x], float(lines.mean())))
    )
    return Fitted(
        copy_as(model, LineModel, largest=float(lines.max())),
        metrics,
        ModelReport(rows.measured_on, rows.deciles(estimates, book.lines)),
        effect_of,
        (book.lines - estimates)[~holdout],
        list(_warnings(schema, metrics)),
    )


def _figures(estimates: Floats, lines: Floats, mean_line: float) -> LineFigures:
    baseline = regression_errors(np.full(len(lines), mean_line), lines)
    return LineFigures(len(lines), *regression_errors(estimates, lines), *baseline)


def _warnings(schema: Schema, metrics: LineMetrics) -> Iterator[WarningMessage]:
    in_sample, held_out = metrics.training, metrics.holdout
    yield from too_few_rows(schema, "line", in_sample.rows)
    loss, measured = "line model's rmse", held_out or in_sample
    if measured.rmse >= measured.baseline_rmse * (1 - 1e-9):
        found = f"the {loss} is {measured.rmse:.4g}"
        yield no_better_than_baseline(bool(held_out), found, f"{measured.baseline_rmse:.4g}")
    if held_out:
        # The gap must be beyond chance, and also matter beside the spread of the lines.
        excess = held_out.rmse - in_sample.rmse * (1 + max(0.15, 2 / np.sqrt(held_out.rows)))
        if excess > 0.02 * in_sample.baseline_rmse:
            yield overfitting(loss, in_sample.rmse, held_out.rmse)


def _losses(estimates: Floats, book: Book) -> tuple[Floats, LineAgreement]:
    losses, (rmse, _, r2) = np.abs(estimates - book.lines), regression_errors(estimates, book.lines)
    return losses, LineAgreement(estimate_of(losses), rmse, r2)


LINE_FITTER = ModelFitter(
    LINE,
    learns_from_loans=False,
    target="credit lines",
    labels=lambda book: book.lines,
    why_not_fitted=_why_not_fitted,
    fit=_fit,
    losses=_losses,
    headline=("r2", "Credit line R²"),
    axes=("Estimated line", "Granted line"),
    baseline="The baseline gives everyone the mean line.",
    method="The weights are fitted by least squares, through the pseudo-inverse, to the lines that "
    "officers granted. Where cut points were learned, a penalty shrinks the weights.",
)
