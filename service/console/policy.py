"""The policy editor, which makes drafts: a version's weights, or none, with a new policy."""

from flask import request
from msgspec import json

from service.console import policy_check, policy_form
from service.console.forms import Form
from service.console.formula_names import formula_names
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
from service.domain.decisioning.scorecard import MODELS
from service.domain.schema.fields import Schema
from service.domain.strict_json import parse_json
from service.domain.structs import Json, as_json
from service.domain.validation import load_as
from service.domain.versions.version import ModelVersion
from service.reports.comparison_tables import change_table
from service.workflows.preconditions import KEPT_POLICY, LIVE_VERSION
from service.workflows.versions import catalog, policy
from service.workflows.versions.catalog import version_named


@route("GET POST", "/policy", "admin")
def edit_policy() -> PageResponse:
    opened, form = installation(), current_form()
    live, draft = catalog.live(opened), form.read("draft", _version)
    if draft and not (live and draft.based_on and draft.models == live.models):
        # A draft keeps weights that are not live, unless the address names others.
        form.suggest({"on": draft.based_on or (draft.version if draft.models else 0)})
    on = form.read("on", lambda name: 0 if name == "0" else version_named(name))
    if on in (None, live and live.version):
        on, form.entered["on"] = None, ""
    weights = live if on is None else opened.cache.version(on) if on else None
    fields = policy.readable(opened, on)
    in_force, page = as_json(live.policy if live else policy.read(opened)), Json()
    form.currency = fields.currency
    form.suggest({"sample": policy_check.sample_text(fields, weights or live)})
    # This number comes from a link on the cut-off page, and was not typed.
    cutoff = request.args.get("decline_above", type=float)
    if request.method != "POST":
        start = as_json(draft.policy) if draft else in_force
        # What has gone live since the draft was made must not be undone by it.
        made_from = draft and on is None and draft.based_on
        base = as_json(opened.cache.version(made_from).policy) if made_from else in_force
        page = _rebase(form, fields, base, start, in_force) | {"draft": draft}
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
            for original in (base, draft and as_json(draft.policy)):
                mine = policy_form.as_written(mine, original)
            form.check()
            if form.text("check"):
                page["check"] = policy_check.results(form, fields, policy.preview(opened, mine, on))
            elif not form.text("more"):
                return _save(mine, on, live)
        if form.is_stale:
            page = _rebase(form, fields, base, mine, in_force)
            if live and (was_live := request.form.get("live", type=int)):
                page["their_changes"] = change_table(
                    opened.cache.version(was_live), live, catalog.first_with_weights(opened)
                )
    usable = [field for field in fields.columns.values() if field.use != "monitor"]
    recent = catalog.page(opened, PAGE_SIZE).items
    # A policy that is kept for the next training may get any model.
    models = [x.name for x in (weights.models if weights else MODELS if on is None else ())]
    values = (form.text(f"{row}.name") for row in form.rows_to_show("values"))
    return render(
        "policy.html",
        **page,
        keys_at=policy_form.keys_at,
        cutoff=cutoff,
        live=live and live.version,
        on=on,
        weights=weights,
        models=models,
        has_live_risk=live and weights and live.risk and weights.risk == live.risk,
        base=json.encode(in_force).decode(),
        others=[x for x in recent if not x.live],
        schema=fields,
        names=formula_names(fields, values, models),
        all_fields=[(field.name, field.label) for field in usable],
        numeric_fields=[(field.name, field.label) for field in usable if field.is_numeric],
    )


def _version(name: str) -> ModelVersion:
    return installation().cache.version(version_named(name))


def _rule_ids(document: Json) -> set[str]:
    return {rule["id"] for rule in document.get("rules", ())}


def _rebase(form: Form, fields: Schema, base: Json, mine: Json, in_force: Json) -> Json:
    merge = Merge(base, mine, in_force)
    policy_form.show(form, fields, merge.document)
    return {"conflicts": merge.conflicts}


def _save(document: Json, on: int | None, live: ModelVersion | None) -> PageResponse:
    precondition = unchanged(LIVE_VERSION if live else KEPT_POLICY)
    saved = policy.change(change_request(precondition), document, on, reuses_draft=True)
    if saved.model_version in (None, live and live.version):
        return redirect("edit_policy", saved="unchanged" if saved.unchanged else "kept")
    if not live:
        return redirect("show_version", name=saved.model_version)
    return redirect(
        "compare_versions", b=saved.model_version, saved="before" if saved.unchanged else None
    )
