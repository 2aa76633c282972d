"""What outcomes say: the back-test, and a version's cut-offs."""

import flask
from flask import g, request

from service.console.pages import (
    PageResponse,
    held_form,
    installation,
    needs,
    refusals,
    render,
    the_form,
)
from service.domain.oversight.cutoffs import EconomicsValidationSchema
from service.domain.structs import Json
from service.domain.validation import load
from service.reports.repayment_charts import backtest_charts, cutoff_charts
from service.reports.repayment_tables import backtest_tables, best_cutoff, cutoff_table
from service.workflows.book import outcomes
from service.workflows.oversight.repayment import BacktestValidationSchema, cutoffs, read_backtest
from service.workflows.versions.catalog import version_named

pages = flask.Blueprint("repayment", __name__)

_ECONOMICS = ("margin", "loss_rate")


@pages.get("/repayment")
@needs("read")
def backtest() -> PageResponse:
    opened, live = installation(), installation().cache.live_version
    page: Json = {"outcomes": outcomes.count(opened)}
    page["with_risk"] = live and opened.cache.version(live).risk and live
    with refusals() as form:
        asked = form.period() | form.numbers("version", "months")
        form.check()
        found = read_backtest(opened, **load(BacktestValidationSchema(), asked))
        page |= {"alarms": found.alarms, "charts": backtest_charts(found)}
        page["tables"] = list(backtest_tables(found))
    return render("repayment.html", **page)


def _editor_at(threshold: float) -> str:
    return flask.url_for(
        "console.policy.edit", decline_above=threshold, **the_form().texts(*_ECONOMICS)
    )


@pages.route("/versions/<name>/cutoffs", methods=["GET", "POST"])
@needs("read")
def cutoff_page(name: str) -> PageResponse:
    """The policy editor posts its form here, and gets it back with the threshold."""
    if request.method == "POST":
        g.caller.require("admin")
    opened, live = installation(), installation().cache.live_version
    version = opened.cache.version(version_named(name))
    # The editor changes the policy on the live weights. On others a threshold means other things.
    is_live = live and opened.cache.version(live).risk == version.risk
    address_of = _editor_at if is_live and g.caller.may("admin") else None
    held = {name: text for name, text in held_form().items() if name not in _ECONOMICS}
    page: Json = {"version": version, "live": live, "is_live": is_live, "held": held}
    with refusals() as form:
        economics = form.numbers(*_ECONOMICS, shares=True)
        form.check()
        found = cutoffs(opened, version.version, **load(EconomicsValidationSchema(), economics))
        for control in _ECONOMICS:
            form.suggest({control: getattr(found, control)})
        page |= {"found": found, "summary": best_cutoff(found), "table": cutoff_table(found)}
        # A dot is a link, and cannot carry a form.
        page["charts"] = list(cutoff_charts(found, None if held else address_of))
        page["links"] = [address_of(x.decline_above) for x in found.items if address_of]
    return render("cutoffs.html", **page)
