"""The stored book: its fields, erasure, training, and the jobs that do the work."""

from contextlib import suppress

import flask
from flask import g, request
from msgspec.structs import asdict

from service.console.advice import advised, worded
from service.console.field_table import FieldTable
from service.console.pages import (
    PageResponse,
    change_request,
    go,
    installation,
    needs,
    refusals,
    render,
    the_form,
    unchanged,
)
from service.domain.errors import Conflict
from service.domain.jobs import ImportJob
from service.domain.schema.fields import Schema
from service.domain.training.options import RiskOptions, training_options
from service.reports import wording
from service.reports.book_tables import schema_changes, schema_table
from service.workflows.book import outcomes, records, schema
from service.workflows.jobs import queue
from service.workflows.oversight.erase import Erasure, erase
from service.workflows.preconditions import SCHEMA
from service.workflows.versions import catalog

pages = flask.Blueprint("data", __name__)


@pages.get("/data")
@needs("read")
def book() -> PageResponse:
    return _book_page()


def _book_page(erased: Erasure | None = None) -> PageResponse:
    opened = installation()
    risk = live.options.risk if (live := catalog.live(opened)) else RiskOptions()
    the_form().suggest({"holdout": training_options({}).holdout})
    the_form().suggest({f"risk.{name}": x for name, x in asdict(risk).items()})
    return render(
        "data.html",
        records=records.count(opened),
        outcomes=outcomes.count(opened),
        fields=schema_table(current := schema.current(opened), "Current schema"),
        unconfirmed=current.unconfirmed,
        jobs=queue.page(opened, 8).items,
        erased=erased,
    )


def save_schema(current: Schema, chosen: Schema) -> None:
    if chosen.document != current.document:
        schema.change(change_request(unchanged(SCHEMA)), chosen)


@pages.route("/data/fields", methods=["GET", "POST"])
@needs("admin")
def fields() -> PageResponse:
    opened, form = installation(), the_form()
    current = schema.current(opened)
    table = FieldTable(form, current, bool(schema.of_stored_book(opened)))
    changes, cautions = None, ""
    if request.method == "POST":
        with refusals():
            schema.check(opened, chosen := table.read())
            cautions = " ".join(schema.cautions(opened, chosen))
            changes = schema_changes(current.document, chosen.document)
            if form.text("step") == "save" and cautions in ("", form.text("cautioned")):
                save_schema(current, chosen)
                return go("data.book", saved="yes")
        if form.is_stale:
            changes, cautions = table.catch_up(), ""
    return render("fields.html", table=table, changes=changes, cautions=cautions)


@pages.post("/data/confirm")
@needs("admin")
def confirm() -> PageResponse:
    # Only the fields that the person saw, since a colleague may have added others.
    if names := the_form().text("fields").split():
        schema.confirm(change_request(), names)
    return go("data.book", confirmed="yes")


@pages.post("/data/retrain")
@needs("admin")
def retrain() -> PageResponse:
    with refusals() as form:
        body = form.texts("split", "note") | form.ticks("promote")
        body |= form.numbers("holdout", shares=True)
        # The form shows what would be inherited, so a box that was emptied asks for none.
        body["risk"] = {x: None for x in ("months", "base_rate") if f"risk.{x}" in form.entered}
        body["risk"] |= form.numbers("months", "days_past_due", under="risk.")
        body["risk"] |= form.numbers("base_rate", under="risk.", shares=True)
        form.check()
        queued = queue.queue_retrain(change_request(), training_options(body))
        return go("data.job", job_id=queued.id)
    return _book_page()


@pages.post("/data/erase")
@needs("admin")
def erase_applicant() -> PageResponse:
    with refusals() as form:
        asked = form.texts("external_id", "subject_id", "prediction_id") | form.ticks("force")
        erased = erase(change_request(), asked)
        if erased.records or erased.predictions:
            form.replace(tuple(asked), {})
        return _book_page(erased)
    return _book_page()


@pages.post("/jobs/<job_id>/cancel")
@needs("admin")
def cancel(job_id: str) -> PageResponse:
    # If it has ended meanwhile, its page says how.
    with suppress(Conflict):
        queue.cancel(change_request(), job_id)
    return go("data.job", job_id=job_id)


@pages.get("/jobs/<job_id>")
@needs("read")
def job(job_id: str) -> PageResponse:
    found, summary = queue.as_seen_by(g.caller, queue.read(installation(), job_id)), []
    if found.model_version:
        summary = wording.headline(catalog.read(installation(), found.model_version))
    elif isinstance(found, ImportJob) and found.result:
        summary = [wording.import_counts(found.result), *found.result.notes]
        summary += map(worded, found.result.advice)
        summary += [advised(x.detail, x.advice) for x in found.result.warnings]
    unconfirmed = schema.current(installation()).unconfirmed
    page = render("job.html", job=found, summary=summary, unconfirmed=unconfirmed)
    reply = flask.make_response(page)
    if not found.finished_at:
        reply.headers["Refresh"] = "1"
    return reply
