"""Versions: the list, one version, a comparison, promotion and rollback."""

from collections.abc import Callable

import flask
from flask import g, request

from service.console.pages import (
    ON_A_PAGE,
    PageResponse,
    change_request,
    download,
    go,
    installation,
    needs,
    refusals,
    render,
    the_form,
    unchanged,
)
from service.domain import limits
from service.domain.errors import Conflict
from service.domain.versions.changes import LiveVersionChange
from service.reports.activity_tables import history_table
from service.reports.card import model_card, version_view
from service.reports.comparison_tables import change_table, comparison_tables
from service.reports.version_tables import version_list
from service.store.database import Connection
from service.workflows.change_request import ChangeRequest
from service.workflows.oversight.compare import compare
from service.workflows.preconditions import LIVE_VERSION
from service.workflows.versions import catalog, promotions
from service.workflows.versions.catalog import version_named

pages = flask.Blueprint("versions", __name__)


@pages.get("/versions")
@needs("read")
def every() -> PageResponse:
    return _listing()


def _listing() -> PageResponse:
    opened = installation()
    return render(
        "versions.html",
        table=version_list(catalog.page(opened, limits.PAGE_ROWS).items),
        history=history_table(promotions.history(opened, ON_A_PAGE).items),
        live=opened.cache.live_version,
        rollback=g.caller.may("admin") and promotions.effect_of_rollback(opened),
    )


@pages.get("/promotions")
@needs("read")
def history() -> PageResponse:
    """A promotion or a rollback ends here, where a second click finds nothing to press."""
    entries = promotions.history(installation(), ON_A_PAGE).items
    if not entries:
        return go("versions.every")
    return render("switched.html", last=entries[0], history=history_table(entries))


@pages.get("/versions/<name>")
@needs("read")
def one(name: str) -> PageResponse:
    cache = installation().cache
    view = version_view(cache.version(number := cache.number(version_named(name))))
    return render(
        "one_version.html",
        **view,
        live=cache.live_version,
        is_allowed=number in cache.allowed_versions,
        is_retired=cache.is_retired(number),
    )


@pages.get("/versions/<name>/card")
@needs("read")
def card(name: str) -> PageResponse:
    version = installation().cache.version(version_named(name))
    return model_card(version), download(f"model-card-{version.version}.html")


@pages.get("/compare")
@needs("read")
def comparison() -> PageResponse:
    a, b = (version_named(request.args.get(side, "live")) for side in "ab")
    found = compare(installation(), a, b)
    before, after = map(installation().cache.version, (found.a, found.b))
    tables = list(
        comparison_tables(found, before, after, catalog.first_with_weights(installation()))
    )
    live = installation().cache.live_version
    return render("compare.html", a=found.a, b=after, tables=tables, live=live)


@pages.post("/versions/<int:number>/promote")
@needs("admin")
def promote(number: int) -> PageResponse:
    def switch(change: ChangeRequest) -> LiveVersionChange:
        keeps_policy = the_form().text("confirm") == "keep"
        # The precondition has asked about the fields that become required.
        return promotions.promote(change, number, force=True, keep_policy=keeps_policy)

    effect = promotions.effect_of_promoting(installation(), number)
    is_an_edit = installation().cache.version(number).is_an_edit_of(effect.previous_version)
    return _once_confirmed(effect, switch, is_an_edit)


@pages.post("/versions/<int:number>/allow")
@needs("admin")
def allow(number: int) -> PageResponse:
    promotions.allow(change_request(), number, "undo" not in request.args)
    return go("versions.one", name=number)


@pages.post("/rollback")
@needs("admin")
def rollback() -> PageResponse:
    return _once_confirmed(promotions.effect_of_rollback(installation()), promotions.rollback)


def _once_confirmed(
    effect: LiveVersionChange | None,
    switch: Callable[[ChangeRequest], LiveVersionChange],
    is_an_edit: bool = False,
) -> PageResponse:
    """Asks first if clients would be refused, or if more would change than the person meant."""
    form, alters_policy = the_form(), effect and effect.changes.policy and not is_an_edit
    reverts = effect and any(x.code == "weights_reverted" for x in effect.warnings)
    must_ask = effect and (alters_policy or reverts or effect.changes.fields.newly_required)
    is_repeat = True

    # A repeat is answered without its guard, so the question does not come up for a second click.
    def precondition(connection: Connection) -> None:
        nonlocal is_repeat
        is_repeat = False
        unchanged(LIVE_VERSION)(connection)
        if must_ask and not form.text("confirm"):
            raise Conflict("unconfirmed", "Nothing has changed yet. Read this first, then choose.")

    with refusals():
        switch(change_request(precondition))
        return go("versions.history", repeat="yes" if is_repeat else None)
    if not effect or not must_ask or form.is_stale:
        return _listing()
    cache, before = installation().cache, effect.previous_version
    fields = cache.decider(effect.live_version).schema.fields
    after, first_of = cache.version(effect.live_version), catalog.first_with_weights(installation())
    return render(
        "switch.html",
        effect=effect,
        alters_policy=alters_policy,
        reverts=reverts,
        is_a_draft=after.based_on,
        needed=[fields[name].label for name in effect.changes.fields.newly_required],
        changes=before and change_table(cache.version(before), after, first_of),
    )
