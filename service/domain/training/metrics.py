"""How well a version's models agree with their labels, on the training rows and the holdout."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct

from service.domain.book.arrays import Loans
from service.learning import metrics
from service.learning.arrays import Floats, Mask


class ApprovalFigures(NamedTuple):
    """On one set of rows. The baseline gives everyone the commoner answer."""

    rows: int
    error: float
    baseline_error: float
    auc: float | None
    gini: float | None
    ks: float | None
    brier: float
    baseline_brier: float


class LineFigures(NamedTuple):
    """On one set of rows. The baseline gives everyone the mean line."""

    rows: int
    rmse: float
    mae: float
    r2: float | None
    baseline_rmse: float
    baseline_mae: float
    baseline_r2: float | None


class RiskFigures(NamedTuple):
    """On one set of loans. The baseline gives everyone the training loans' default rate.

    Both rates are over the whole horizon, so an unseasoned loan counts by its exposure.
    """

    rows: int
    defaults: int
    default_rate: float
    predicted_rate: float
    auc: float | None
    gini: float | None
    ks: float | None
    brier: float
    baseline_brier: float


_Figures = TypeVar("_Figures", ApprovalFigures, LineFigures, RiskFigures)


class ErrorInterval(Struct, frozen=True):
    """Hoeffding's bound on the true error, for the best of `versions_compared` versions."""

    low: float
    high: float
    epsilon: float
    confidence: float
    versions_compared: int


class ApprovalMetrics(Struct, frozen=True):
    """`_in` is on the training rows. `_out` is on the holdout, and null if there is none."""

    rows_in: int
    rows_out: int | None
    error_in: float
    error_out: float | None
    baseline_error_in: float
    baseline_error_out: float | None
    auc_in: float | None
    auc_out: float | None
    gini_in: float | None
    gini_out: float | None
    ks_in: float | None
    ks_out: float | None
    brier_in: float
    brier_out: float | None
    baseline_brier_in: float
    baseline_brier_out: float | None
    seed_error_in: float
    seed_error_out: float | None
    updates: int
    error_out_interval: ErrorInterval | None

    @property
    def training(self) -> ApprovalFigures:
        return ApprovalFigures._make(getattr(self, f"{x}_in") for x in ApprovalFigures._fields)

    @property
    def holdout(self) -> ApprovalFigures | None:
        found = ApprovalFigures._make(getattr(self, f"{x}_out") for x in ApprovalFigures._fields)
        return found if self.rows_out else None


class LineMetrics(Struct, frozen=True):
    """`_in` is on the training rows. `_out` is on the holdout, and null if there is none."""

    rows_in: int
    rows_out: int | None
    rmse_in: float
    rmse_out: float | None
    mae_in: float
    mae_out: float | None
    r2_in: float | None
    r2_out: float | None
    baseline_rmse_in: float
    baseline_rmse_out: float | None
    baseline_mae_in: float
    baseline_mae_out: float | None
    baseline_r2_in: float | None
    baseline_r2_out: float | None

    @property
    def training(self) -> LineFigures:
        return LineFigures._make(getattr(self, f"{x}_in") for x in LineFigures._fields)

    @property
    def holdout(self) -> LineFigures | None:
        found = LineFigures._make(getattr(self, f"{x}_out") for x in LineFigures._fields)
        return found if self.rows_out else None


class RiskMetrics(Struct, frozen=True):
    """`_in` is on the training loans. `_out` is on the holdout, and null if there is none."""

    rows_in: int
    rows_out: int | None
    defaults_in: int
    defaults_out: int | None
    default_rate_in: float
    default_rate_out: float | None
    predicted_rate_in: float
    predicted_rate_out: float | None
    auc_in: float | None
    auc_out: float | None
    gini_in: float | None
    gini_out: float | None
    ks_in: float | None
    ks_out: float | None
    brier_in: float
    brier_out: float | None
    baseline_brier_in: float
    baseline_brier_out: float | None

    @property
    def training(self) -> RiskFigures:
        return RiskFigures._make(getattr(self, f"{x}_in") for x in RiskFigures._fields)

    @property
    def holdout(self) -> RiskFigures | None:
        found = RiskFigures._make(getattr(self, f"{x}_out") for x in RiskFigures._fields)
        return found if self.rows_out else None


class Metrics(Struct, frozen=True):
    approval: ApprovalMetrics | None
    line: LineMetrics | None
    risk: RiskMetrics | None = None


def in_and_out(training: _Figures, holdout: _Figures | None) -> dict[str, Any]:
    """Two sets of figures, under the names that a version's metrics give them."""
    named = {f"{name}_in": figure for name, figure in training._asdict().items()}
    return named | {f"{name}_out": holdout and getattr(holdout, name) for name in training._fields}


def approval_figures(
    scores: Floats, probabilities: Floats, approved: Mask, approval_rate: float
) -> ApprovalFigures:
    auc, ks = metrics.ranking(scores, approved)
    return ApprovalFigures(
        rows=len(scores),
        error=float(np.mean((scores > 0) != approved)),
        baseline_error=float(np.mean(approved != (approval_rate >= 0.5))),
        auc=auc,
        gini=None if auc is None else 2 * auc - 1,
        ks=ks,
        brier=float(np.mean((probabilities - approved) ** 2)),
        baseline_brier=float(np.mean((approval_rate - approved) ** 2)),
    )


def risk_figures(probabilities: Floats, loans: Loans, default_rate: float) -> RiskFigures:
    defaulted, exposure = loans.defaulted, loans.weighted_exposure
    auc, ks = metrics.ranking(probabilities, defaulted, exposure)

    def brier(predicted: Floats | float) -> float:
        errors = (loans.exposure * predicted - defaulted) ** 2
        return float(np.average(errors, weights=loans.weights))

    return RiskFigures(
        rows=len(defaulted),
        defaults=int(defaulted.sum()),
        default_rate=metrics.rate(defaulted, exposure),
        predicted_rate=float(np.average(probabilities, weights=exposure)),
        auc=auc,
        gini=None if auc is None else 2 * auc - 1,
        ks=ks,
        brier=brier(probabilities),
        baseline_brier=brier(default_rate),
    )


def line_figures(estimates: Floats, lines: Floats, mean_line: float) -> LineFigures:
    baseline = metrics.regression_errors(np.full(len(lines), mean_line), lines)
    return LineFigures(len(lines), *metrics.regression_errors(estimates, lines), *baseline)


def error_interval(holdout: ApprovalFigures, compared: int) -> ErrorInterval:
    margin = metrics.hoeffding(holdout.rows, compared)
    low, high = max(holdout.error - margin, 0.0), min(holdout.error + margin, 1.0)
    return ErrorInterval(low, high, margin, 0.95, compared)
