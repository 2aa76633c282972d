"""Try an applicant, as a what-if."""

from typing import Any

import flask
from flask import g, request

from service.console.pages import Page, installation, needs, number, render
from service.domain.errors import Invalid
from service.domain.schema.fields import Field
from service.reports.model_charts import contribution_charts
from service.store import waits
from service.workflows.scoring.predict import predict
from service.workflows.scoring.request import PredictionRequest
from service.workflows.versions.catalog import version_named

pages = flask.Blueprint("trial", __name__)


def typed(field: Field, text: str) -> Any:
    """What a person entered, as a value of the field."""
    if field.type == "boolean":
        return {"yes": True, "true": True, "no": False, "false": False}.get(text.lower(), text)
    return number(text) if field.is_numeric else text


@pages.route("/try", methods=["GET", "POST"])
@needs("what_if")
def try_applicant() -> Page:
    opened, wanted = installation(), version_named(request.args.get("version", "live"))
    if not (wanted or opened.cache.live_version):
        return render("try.html", version=None)
    version = opened.cache.number(wanted)
    schema = opened.cache.decider(version).schema
    fields = [field for field in schema.fields.values() if field.use != "monitor"]
    entered = {field.name: request.form.get(f"field.{field.name}", "") for field in fields}
    page = {
        "version": version,
        "schema": schema,
        "fields": fields,
        "entered": entered,
        "errors": {},
    }
    if request.method != "POST":
        return render("try.html", 200, **page)
    applicant = {f.name: typed(f, entered[f.name]) for f in fields if entered[f.name]}
    asked = PredictionRequest(
        g.caller, [applicant], version, explain=True, record=False, single=True
    )
    try:
        with waits.in_all(waits.DECISION_SECONDS):
            [answer] = predict(opened, asked)
    except Invalid as problem:
        return render("try.html", problem.status, **page | {"errors": problem.errors})
    charts = list(contribution_charts(schema, answer))
    return render("try.html", 200, **page, answer=answer, charts=charts)
