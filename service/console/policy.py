"""The policy as a form, and the form as a policy."""

import csv
import io
from contextlib import suppress
from itertools import count, takewhile
from typing import Any

import flask
from flask import g, request

from service.console.pages import (
    Page,
    expected_live,
    filled,
    go,
    installation,
    needs,
    number,
    numbers,
    render,
)
from service.console.trial import typed
from service.domain.checks import Json, sentences
from service.domain.errors import Invalid
from service.domain.schema.fields import Schema
from service.domain.structs import as_json
from service.workflows.book import schema
from service.workflows.versions import policy

pages = flask.Blueprint("policy", __name__)


@pages.route("/policy", methods=["GET", "POST"])
@needs("admin")
def edit() -> Page:
    opened = installation()
    live = opened.cache.live_version
    fields = opened.cache.decider(live).schema if live else schema.current(opened)
    page: Json = {"live": live, "faults": [], "currency": fields.currency, "as_text": _as_text}
    page["fields"] = [field for field in fields.columns.values() if field.use != "monitor"]
    page["may_use_risk"] = not live or bool(opened.cache.version(live).risk)
    if request.method != "POST":
        shown = as_json(policy.read(opened))
        if carried := numbers("decline_above"):
            shown["risk"] = shown.get("risk", {}) | carried
        return render("policy.html", 200, **page, policy=shown, carried=carried)
    page["policy"] = _entered(fields)
    if "more" in request.form:
        return render("policy.html", 200, **page)
    try:
        made = policy.change(opened, g.caller, page["policy"], expected_live()).model_version
    except Invalid as problem:
        return render("policy.html", problem.status, **page | {"faults": sentences(problem.errors)})
    return go("versions.comparison", a=live, b=made) if made else go("policy.edit", kept=1)


def _as_text(value: Any) -> str:
    if not isinstance(value, list):
        return ("yes" if value else "no") if isinstance(value, bool) else str(value)
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(map(_as_text, value))
    return text.getvalue()


def _rows(prefix: str, *keys: str) -> list[tuple[str, Json]]:
    """The form's numbered rows, each with its prefix and what was filled in."""
    prefixes = (f"{prefix}.{index}" for index in count())
    present = takewhile(lambda row: f"{row}.{keys[0]}" in request.form, prefixes)
    return [
        (row, {key: text for key in keys if (text := request.form.get(f"{row}.{key}", "").strip())})
        for row in present
    ]


def _condition(row: Json, fields: Schema) -> Json:
    field = fields.columns.get(row["field"])
    if not field or "value" not in row:
        return row
    if row.get("op", "").endswith("in"):
        # What is no list stays text, which the policy's own check then refuses.
        with suppress(csv.Error):
            items = next(csv.reader([" ".join(row["value"].splitlines())], skipinitialspace=True))
            return row | {"value": [typed(field, item) for item in items]}
        return row
    return row | {"value": typed(field, row["value"])}


def _entered(fields: Schema) -> Json:
    rules = []
    for prefix, rule in _rows("rule", "id", "then", "reason"):
        rows = _rows(f"{prefix}.when", "field", "op", "value")
        if when := [_condition(row, fields) for _, row in rows if "field" in row]:
            rules.append({"id": when[0]["field"], **rule, "when": when})
    line = numbers("min", "max", "round_to")
    caps = [row for _, row in _rows("cap", "field", "times") if "field" in row]
    if caps:
        line["caps"] = [cap | {"times": number(cap.get("times", ""))} for cap in caps]
    band = list(numbers("refer_from", "refer_to").values())
    given = numbers("risk.refer_above", "risk.decline_above")
    risk = {name.removeprefix("risk."): x for name, x in given.items()}
    risk |= dict.fromkeys(filled("replaces_approval"), True)
    grades = [
        {key: text if key == "name" else number(text) for key, text in row.items()}
        for _, row in _rows("grade", "name", "up_to", "max_line", "interest_rate")
        if row
    ]
    parts = {"rules": rules, "refer_between": band, "line": line, "risk": risk, "grades": grades}
    entered: Json = {key: x for key, x in parts.items() if x} | numbers("cutoff")
    return entered | ({"unfamiliar": "score"} if request.form.get("unfamiliar") == "score" else {})
