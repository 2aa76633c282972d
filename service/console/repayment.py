"""What outcomes say: the back-test, and a version's cut-offs."""

import flask
from flask import g

from service.console.pages import Page, filled, installation, needs, numbers, render
from service.domain.checks import load
from service.domain.oversight.cutoffs import EconomicsShape
from service.reports.repayment_charts import backtest_chart, cutoff_charts
from service.reports.repayment_tables import backtest_tables, best_cutoff, cutoff_table
from service.workflows.book import outcomes
from service.workflows.oversight.repayment import BacktestShape, cutoffs, read_backtest
from service.workflows.versions.catalog import version_named

pages = flask.Blueprint("repayment", __name__)


@pages.get("/repayment")
@needs("read")
def backtest() -> Page:
    opened, asked = installation(), filled("since", "until") | numbers("version", "months")
    found, live = read_backtest(opened, **load(BacktestShape(), asked)), opened.cache.live_version
    return render(
        "repayment.html",
        outcomes=outcomes.count(opened),
        with_risk=live and opened.cache.version(live).risk and live,
        alarms=found.alarms,
        chart=backtest_chart(found),
        tables=list(backtest_tables(found)),
    )


def _editor_at(threshold: float) -> str:
    return flask.url_for("console.policy.edit", decline_above=threshold)


@pages.get("/versions/<name>/cutoffs")
@needs("read")
def cutoff_page(name: str) -> Page:
    opened, economics = installation(), load(EconomicsShape(), numbers("margin", "loss_rate"))
    found, live = cutoffs(opened, version_named(name), **economics), opened.cache.live_version
    # The editor changes the policy on the live weights. On others a threshold means other things.
    is_live = (
        live and opened.cache.version(live).risk == opened.cache.version(found.model_version).risk
    )
    address_of = _editor_at if is_live and g.caller.may("admin") else None
    return render(
        "cutoffs.html",
        found=found,
        live=live,
        is_live=is_live,
        summary=best_cutoff(found),
        charts=list(cutoff_charts(found, address_of)),
        table=cutoff_table(found),
        links=[address_of(x.decline_above) for x in found.items if address_of],
    )
