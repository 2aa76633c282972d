"""The policy editor, which makes drafts: versions with the live weights and a new policy."""

import flask
from flask import g, request
from msgspec import json

from service.console import policy_form
from service.console.forms import Form
from service.console.pages import (
    ON_A_PAGE,
    Page,
    go,
    installation,
    needs,
    refusals,
    render,
    retry,
    the_form,
    unchanged,
)
from service.console.rebasing import rebased
from service.domain.checks import Json, load, parse_json
from service.domain.deciding.policy_validation import PolicyShape
from service.domain.structs import as_json
from service.domain.versions.version import ModelVersion
from service.reports.comparison_tables import change_table
from service.workflows.book import schema
from service.workflows.guards import KEPT_POLICY, LIVE_VERSION
from service.workflows.versions import catalog, policy
from service.workflows.versions.catalog import version_named

pages = flask.Blueprint("policy", __name__)


@pages.route("/policy", methods=["GET", "POST"])
@needs("admin")
def edit() -> Page:
    opened, form = installation(), the_form()
    live = catalog.live(opened)
    fields = opened.cache.decider(live.version).schema if live else schema.current(opened)
    in_force, page = as_json(live.policy if live else policy.read(opened)), Json()
    form.is_about(fields)
    if request.method != "POST":
        page = _start(form, in_force)
    else:
        with refusals():
            mine = policy_form.entered(form, fields)
            form.check()
            if not form.text("more"):
                return _save(mine, live)
        if form.is_stale:
            base = load(PolicyShape(), parse_json(form.text("base") or "{}"), "bad_form")
            policy_form.show(form, rebased(base, mine, in_force))
            if live and (was_live := request.form.get("live", type=int)):
                page["their_changes"] = change_table(opened.cache.version(was_live), live)
    recent = catalog.page(opened, ON_A_PAGE).items
    return render(
        "policy.html",
        **page,
        live=live and live.version,
        horizon_months=live and live.horizon_months,
        base=json.encode(in_force).decode(),
        drafts=[x for x in recent if live and x.based_on == live.version],
        fields=[field for field in fields.columns.values() if field.use != "monitor"],
        may_use_risk=not live
        or live.risk
        or any(name.startswith(("risk.", "grades.")) for name in form.texts(*form.entered)),
    )


def _start(form: Form, in_force: Json) -> Json:
    """Fills in the form, and returns what the page must say about that."""
    shown, draft, cache = in_force, None, installation().cache
    if name := form.text("draft"):
        draft = cache.version(version_named(name))
        # What has gone live since the draft was made must not be undone by it.
        base = as_json(cache.version(draft.based_on).policy) if draft.based_on else in_force
        shown = rebased(base, as_json(draft.policy), in_force)
    # From a link, so it is no person's spelling.
    if (threshold := request.args.get("decline_above", type=float)) is not None:
        shown = shown | {"risk": shown.get("risk", {}) | {"decline_above": threshold}}
    policy_form.show(form, shown)
    return {"draft": draft, "threshold": threshold}


def _save(document: Json, live: ModelVersion | None) -> Page:
    guard = unchanged(LIVE_VERSION if live else KEPT_POLICY)
    made = policy.change(installation(), g.caller, document, guard, retry()).model_version
    return go("versions.comparison", b=made) if made else go("policy.edit", kept="yes")
