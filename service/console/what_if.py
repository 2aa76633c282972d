"""Try an applicant, as a what-if."""

import flask
from flask import g, request

from service.console.pages import PageResponse, installation, needs, refusals, render, the_form
from service.domain.errors import Invalid
from service.reports.model_charts import contribution_charts
from service.store import timeouts
from service.workflows.scoring.predict import predict
from service.workflows.scoring.request import PredictionRequest
from service.workflows.versions.catalog import version_named

pages = flask.Blueprint("trial", __name__)


@pages.route("/try", methods=["GET", "POST"])
@needs("what_if")
def try_applicant() -> PageResponse:
    opened, wanted = installation(), version_named(request.args.get("version", "live"))
    if not (wanted or opened.cache.live_version):
        return render("try.html", version=None)
    version = opened.cache.number(wanted)
    schema = opened.cache.decider(version).schema
    fields = [field for field in schema.fields.values() if field.use != "monitor"]
    the_form().is_about(schema)
    answer = None
    if request.method == "POST":
        with refusals() as form:
            applicant = {}
            for field in fields:
                control = f"field.{field.name}"
                if (value := form.value(control, field)) is not None:
                    applicant[field.name] = value
                elif field.required and not form.text(control):
                    form.error(control, "Fill this in.")
            form.check()
            asked = PredictionRequest(
                g.caller, [applicant], version, explain=True, record=False, single=True
            )
            try:
                with timeouts.timeout_budget(timeouts.DECISION_SECONDS):
                    [answer] = predict(opened, asked)
            except Invalid as problem:
                raise Invalid(problem.code, problem.detail, {"field": problem.errors}) from None
    charts = list(contribution_charts(schema, answer)) if answer else []
    return render(
        "try.html", version=version, schema=schema, fields=fields, answer=answer, charts=charts
    )
