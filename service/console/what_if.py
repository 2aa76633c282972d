"""The Try page, which makes a what-if for one applicant."""

from flask import g, request

from service.console.pages import PageResponse, current_form, installation, refusals, render, route
from service.domain.errors import Invalid
from service.reports.model_charts import contribution_charts
from service.store import timeouts
from service.workflows.scoring.predict import predict
from service.workflows.scoring.request import PredictionRequest
from service.workflows.versions.catalog import version_named


@route("GET POST", "/try", "what_if")
def try_applicant() -> PageResponse:
    opened, wanted = installation(), version_named(request.args.get("version", "live"))
    if not (wanted or opened.cache.live_version):
        return render("try.html", version=None)
    version = opened.cache.number(wanted)
    schema = opened.cache.decider(version).schema
    fields = [field for field in schema.fields.values() if field.use != "monitor"]
    current_form().currency = schema.currency
    prediction = None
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
            what_if = PredictionRequest(
                g.caller, [applicant], version, explain=True, record=False, single=True
            )
            try:
                with timeouts.timeout_budget(timeouts.DECISION_SECONDS):
                    [prediction] = predict(opened, what_if)
            except Invalid as problem:
                raise Invalid(problem.code, problem.detail, {"field": problem.errors}) from None
    charts = list(contribution_charts(schema, prediction)) if prediction else []
    return render(
        "try.html",
        version=version,
        schema=schema,
        fields=fields,
        prediction=prediction,
        charts=charts,
    )
