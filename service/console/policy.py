"""The policy editor, which makes drafts: versions with the live weights and a new policy."""

from flask import request
from msgspec import json

from service.console import policy_form
from service.console.forms import Form
from service.console.input_values import share_text
from service.console.pages import (
    PAGE_SIZE,
    PageResponse,
    change_request,
    current_form,
    installation,
    redirect,
    refusals,
    render,
    route,
    unchanged,
)
from service.console.three_way_merge import Merge
from service.domain.decisioning.policy import Policy
from service.domain.strict_json import parse_json
from service.domain.structs import Json, as_json
from service.domain.validation import load_as
from service.domain.versions.version import ModelVersion
from service.reports.comparison_tables import change_table
from service.workflows.book import schema
from service.workflows.preconditions import KEPT_POLICY, LIVE_VERSION
from service.workflows.versions import catalog, policy
from service.workflows.versions.catalog import version_named


@route("GET POST", "/policy", "admin")
def edit_policy() -> PageResponse:
    opened, form = installation(), current_form()
    live = catalog.live(opened)
    fields = opened.cache.decider(live.version).schema if live else schema.current(opened)
    in_force, page = as_json(live.policy if live else policy.read(opened)), Json()
    form.currency = fields.currency
    # This number comes from a link on the cut-off page, and was not typed.
    cutoff = request.args.get("decline_above", type=float)
    if request.method != "POST":
        page = _start(form, in_force)
    if cutoff is not None:
        form.entered["risk.decline_above"] = share_text(cutoff)
    if request.method == "POST" and (cutoff is not None or "back" in request.args):
        # The cut-off page sends the form back as typed. Reading it drops the empty rows.
        policy_form.entered(form, fields)
    elif request.method == "POST":
        with refusals():
            base = as_json(load_as(Policy, parse_json(form.text("base") or "{}"), "bad_form"))
            # A rule that is named after its field must not pass for a colleague's new one.
            mine = policy_form.entered(form, fields, _rule_ids(in_force) - _rule_ids(base))
            form.check()
            if not form.text("more"):
                return _save(mine, live)
        if form.is_stale:
            page = _rebase(form, base, mine, in_force)
            if live and (was_live := request.form.get("live", type=int)):
                page["their_changes"] = change_table(
                    opened.cache.version(was_live), live, catalog.first_with_weights(opened)
                )
    usable = [field for field in fields.columns.values() if field.use != "monitor"]
    recent = catalog.page(opened, PAGE_SIZE).items
    return render(
        "policy.html",
        **page,
        keys_at=policy_form.keys_at,
        cutoff=cutoff,
        live=live and live.version,
        horizon_months=live and live.horizon_months,
        base=json.encode(in_force).decode(),
        drafts=[x for x in recent if live and x.based_on == live.version],
        all_fields=[(field.name, field.label) for field in usable],
        numeric_fields=[(field.name, field.label) for field in usable if field.is_numeric],
        may_use_risk=not live
        or live.risk
        or any(name.startswith(("risk.", "grades.")) for name in form.texts(*form.entered)),
    )


def _rule_ids(document: Json) -> set[str]:
    return {rule["id"] for rule in document.get("rules", ())}


def _rebase(form: Form, base: Json, mine: Json, in_force: Json) -> Json:
    merge = Merge(base, mine, in_force)
    policy_form.show(form, merge.document)
    return {"conflicts": merge.conflicts}


def _start(form: Form, in_force: Json) -> Json:
    """Fills in the form, and returns what the page must say about that."""
    if not (name := form.text("draft")):
        policy_form.show(form, in_force)
        return {}
    cache = installation().cache
    draft = cache.version(version_named(name))
    # What has gone live since the draft was made must not be undone by it.
    base = as_json(cache.version(draft.based_on).policy) if draft.based_on else in_force
    return _rebase(form, base, as_json(draft.policy), in_force) | {"draft": draft}


def _save(document: Json, live: ModelVersion | None) -> PageResponse:
    precondition = unchanged(LIVE_VERSION if live else KEPT_POLICY)
    saved = policy.change(change_request(precondition), document, reuses_draft=True)
    if saved.model_version in (None, live and live.version):
        return redirect("edit_policy", saved="unchanged" if saved.unchanged else "kept")
    return redirect(
        "compare_versions", b=saved.model_version, saved="before" if saved.unchanged else None
    )
