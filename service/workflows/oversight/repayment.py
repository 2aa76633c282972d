"""Reads a version's cut-off table, and the back-test of recorded decisions."""

from service.domain.decisioning.prediction import PredictionFilters
from service.domain.errors import Conflict
from service.domain.oversight.backtest import Backtest, backtest
from service.domain.oversight.cutoffs import Cutoffs, priced
from service.domain.schema.fields import Schema
from service.domain.training.options import PERFORMANCE_WINDOW
from service.domain.validation import (
    Timestamp,
    ValidationSchema,
    invalid,
    timestamp,
    version_number,
)
from service.store import repayments, state, versions
from service.store.database import Connection
from service.workflows.installation import Installation
from service.workflows.worker_pools import WorkerPool, in_pool


class BacktestValidationSchema(ValidationSchema):
    months = PERFORMANCE_WINDOW
    version = version_number()
    since = timestamp("Of the decisions. With neither bound, all of them.")
    until = Timestamp()


def cutoffs(
    installation: Installation, number: int | None, margin: float, loss_rate: float
) -> Cutoffs:
    version = installation.cache.version(number)
    if not (report := version.report.risk):
        raise Conflict(
            "no_risk_model",
            f"Version {version.version} has no risk model. Import outcomes, and train again.",
        )
    items = priced(report.cutoffs, margin, loss_rate)
    return Cutoffs(
        model_version=version.version,
        currency=Schema(version.schema).currency,
        margin=margin,
        loss_rate=loss_rate,
        in_sample=report.measured_on == "training",
        loans=items[-1].loans,
        loans_without_line=report.loans_without_line,
        items=items,
        best=max(items, key=lambda item: item.profit),
        horizon_months=version.horizon_months,
    )


@in_pool(WorkerPool.REPORTS)
def read_backtest(
    installation: Installation,
    version: int | None = None,
    since: str | None = None,
    until: str | None = None,
    months: int | None = None,
) -> Backtest:
    if since and until and since >= until:
        raise invalid({"until": ["Must be later than since. The period ends just before it."]})
    if version:
        installation.cache.version(version)
    filters = PredictionFilters(version=version, since=since, until=until)
    with installation.database.snapshot() as connection:
        return backtest_of(connection, filters, months)


def backtest_of(
    connection: Connection, filters: PredictionFilters, months: int | None = None
) -> Backtest:
    """`months` may shorten the performance windows that the versions were trained with."""
    summaries = {summary.version: summary for summary in versions.every_summary(connection)}
    # The demo's loans must not hide among those of a real version.
    shown = summaries.get(filters.version or state.read(connection).live_version or 0)
    with_synthetic = bool(shown and shown.data.synthetic_rows)
    return backtest(
        repayments.decided(
            connection, filters, with_synthetic, lambda n: summaries[n].options.risk.days_past_due
        ),
        lambda number: versions.read(connection, number).risk,
        months,
        repayments.granted_without_outcome(connection, filters),
    )
