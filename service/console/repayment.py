"""The back-test page, and the page that shows what each cut-off would have earned."""

import flask
from flask import g, request

from service.console.pages import (
    PageResponse,
    current_form,
    held_form,
    installation,
    refusals,
    render,
    route,
)
from service.domain.oversight.cutoffs import EconomicsValidationSchema
from service.domain.structs import Json
from service.reports.repayment_charts import backtest_charts, cutoff_charts
from service.reports.repayment_tables import backtest_tables, best_cutoff, cutoff_table
from service.workflows.book import outcomes
from service.workflows.oversight.repayment import BacktestValidationSchema, cutoffs, read_backtest
from service.workflows.versions.catalog import version_named

_ECONOMICS = ("margin", "loss_rate")


@route("GET", "/repayment", "read")
def backtest() -> PageResponse:
    opened, live = installation(), installation().cache.live_version
    page: Json = {"outcomes": outcomes.count(opened)}
    page["with_risk"] = live and opened.cache.version(live).risk and live
    with refusals() as form:
        query = form.period() | form.numbers("version", "months")
        found = read_backtest(opened, **form.validated(BacktestValidationSchema(), query))
        page |= {"alarms": found.alarms, "charts": backtest_charts(found)}
        page["tables"] = list(backtest_tables(found))
    return render("repayment.html", **page)


def _editor_at(cutoff: float) -> str:
    return flask.url_for(
        "console.edit_policy", decline_above=cutoff, **current_form().texts(*_ECONOMICS)
    )


@route("GET POST", "/versions/<name>/cutoffs", "read")
def show_cutoffs(name: str) -> PageResponse:
    """The policy editor posts its form here, and gets it back with the chosen cut-off."""
    if request.method == "POST":
        g.caller.require("admin")
    opened, live = installation(), installation().cache.live_version
    version = opened.cache.version(version_named(name))
    # The editor uses the live weights, so only the live risk model's cut-offs can go there.
    is_live = live and opened.cache.version(live).risk == version.risk
    address_of = _editor_at if is_live and g.caller.may("admin") else None
    held = {name: text for name, text in held_form().items() if name not in _ECONOMICS}
    page: Json = {"version": version, "live": live, "is_live": is_live, "held": held}
    with refusals() as form:
        typed = form.numbers(*_ECONOMICS, shares=True)
        economics = form.validated(EconomicsValidationSchema(), typed)
        found = cutoffs(opened, version.version, **economics)
        for control in _ECONOMICS:
            form.suggest({control: getattr(found, control)})
        page |= {"found": found, "summary": best_cutoff(found), "table": cutoff_table(found)}
        # A dot on a chart is a link, and cannot carry a form.
        page["charts"] = list(cutoff_charts(found, None if held else address_of))
        page["links"] = [address_of(x.decline_above) for x in found.items if address_of]
    return render("cutoffs.html", **page)
