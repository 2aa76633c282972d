"""Versions: the list, one version, a comparison, promotion and rollback."""

import flask
from flask import g, request

from service.console.pages import Page, expected_live, go, installation, needs, render
from service.domain import limits
from service.domain.checks import Json
from service.domain.errors import Conflict
from service.reports.activity_tables import history_table
from service.reports.card import model_card, version_view
from service.reports.comparison_tables import comparison_tables
from service.reports.version_tables import version_list
from service.workflows.oversight.compare import compare
from service.workflows.versions import catalog, promotions
from service.workflows.versions.catalog import version_named

pages = flask.Blueprint("versions", __name__)


@pages.get("/versions")
@needs("read")
def every() -> Page:
    summaries = catalog.page(installation(), limits.PAGE_ROWS).items
    history = history_table(promotions.history(installation(), 50).items)
    return render(
        "versions.html",
        table=version_list(summaries),
        history=history,
        live=installation().cache.live_version,
    )


@pages.get("/versions/<name>")
@needs("read")
def one(name: str) -> Page:
    cache = installation().cache
    view = version_view(cache.version(version_named(name)))
    return render("one_version.html", 200, **view, live=cache.live_version)


@pages.get("/versions/<name>/card")
@needs("read")
def card(name: str) -> Page:
    version = installation().cache.version(version_named(name))
    download = f'attachment; filename="model-card-{version.version}.html"'
    return model_card(version), {"Content-Disposition": download}


@pages.get("/compare")
@needs("read")
def comparison() -> Page:
    a, b = (version_named(request.args.get(side, "live")) for side in "ab")
    found = compare(installation(), a, b)
    sides = map(installation().cache.version, (found.a, found.b))
    tables, live = list(comparison_tables(found, *sides)), installation().cache.live_version
    return render("compare.html", a=found.a, b=found.b, tables=tables, live=live)


@pages.post("/versions/<int:number>/promote")
@needs("admin")
def promote(number: int) -> Page:
    opened, choice = installation(), request.form.get("policy")
    page: Json = {"number": number, "live": opened.cache.live_version, "policy": choice}
    if not choice and (dropped := promotions.unasked_drops(opened, number)):
        return render("keep_policy.html", 409, **page, dropped=dropped)
    try:
        promotions.promote(
            opened, g.caller, number, "force" in request.form, choice == "keep", expected_live()
        )
    except Conflict as conflict:
        if conflict.code != "newly_required_fields":
            raise
        return render("force.html", conflict.status, **page, fields=list(conflict.errors))
    return go("versions.every")


@pages.post("/rollback")
@needs("admin")
def rollback() -> Page:
    promotions.rollback(installation(), g.caller, expected_live())
    return go("versions.every")
