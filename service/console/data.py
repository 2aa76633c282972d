"""From a spreadsheet to a version: upload, check, import and retrain."""

from pathlib import Path

import flask
from flask import g, request
from msgspec import json
from msgspec.structs import replace

from service.console.pages import Page, filled, go, installation, needs, numbers, render
from service.domain import limits
from service.domain.book.imports import ImportOptions, ImportShape, ProposalOptions, ProposalShape
from service.domain.checks import Json, load, load_as, parse_json
from service.domain.errors import Invalid, Problem, Unavailable
from service.domain.jobs import ImportJob, OutcomesJob
from service.domain.schema.document import DEFAULT_SCHEMA
from service.domain.schema.fields import Schema
from service.domain.schema.validation import parse_schema
from service.domain.structs import as_json, recast
from service.domain.training.options import training_options
from service.files.headers import OUTCOMES
from service.files.scratch import scratch_file
from service.reports import wording
from service.reports.book_tables import fault_table, schema_table
from service.workflows.book import outcomes, proposals, records, schema
from service.workflows.book.imports import preview, rejects
from service.workflows.jobs import queue, uploads
from service.workflows.versions import catalog

pages = flask.Blueprint("data", __name__)

_PROPOSING = ("approved", "defaulted", "line", "id", "currency", "fresh")


@pages.get("/data")
@needs("read")
def book() -> Page:
    opened = installation()
    fields = schema_table(schema.current(opened), "Current schema")
    recent = queue.page(opened, 8).items
    return render(
        "data.html",
        records=records.count(opened),
        outcomes=outcomes.count(opened),
        fields=fields,
        jobs=recent,
    )


@pages.post("/data/uploads")
@needs("admin", limits.FILE_BYTES)
def upload() -> Page:
    with scratch_file() as path:
        request.files["file"].save(path)
        page = "data.check_outcomes" if request.form.get("holds") == "outcomes" else "data.check"
        return go(page, upload_id=uploads.keep_upload(installation(), path))


@pages.route("/data/uploads/<upload_id>", methods=["GET", "POST"])
@needs("admin")
def check(upload_id: str) -> Page:
    return _check(upload_id, ImportJob)


@pages.route("/data/outcomes/<upload_id>", methods=["GET", "POST"])
@needs("admin")
def check_outcomes(upload_id: str) -> Page:
    return _check(upload_id, OutcomesJob)


def _check(upload_id: str, kind: type[ImportJob]) -> Page:
    opened, step, is_book = installation(), request.form.get("step"), kind is ImportJob
    switches = dict.fromkeys(filled("ignore_unknown", "skip_invalid"), True)
    asked = filled("decimal", "date_order", "percent", "sheet", "encoding") | switches
    columns = {} if is_book else filled(*OUTCOMES.names)
    mapping = {"map": [f"{header}={name}" for name, header in columns.items()]}
    options = load_as(ImportOptions, ImportShape(), asked | mapping)
    options = replace(options, merge=(is_book and "merge" in request.form) or None)
    chosen = current = schema.current(opened)
    page: Json = {
        "options": filled(*asked, *columns, *_PROPOSING, "merge"),
        "notes": [],
        "text": request.form.get("schema", ""),
    }
    page |= {"is_book": is_book, "declared": json.encode(filled(*_PROPOSING)).decode()}
    if is_book and page["declared"] != request.form.get("declared", "{}"):
        # The schema on the form knows nothing of what has just been said of the columns.
        step = "propose"
    with uploads.uploaded_file(opened, upload_id) as path:
        try:
            if is_book:
                chosen = _chosen_schema(path, current, options, step, page)
                page["is_new"] = chosen.document != current.document
                page["notes"] += schema.cautions(opened, chosen)
                page["text"] = json.format(json.encode(chosen.document)).decode()
                title = "Proposed schema" if page["is_new"] else "Current schema"
                page["fields"] = schema_table(chosen, title)
            if step == "rejects":
                text = rejects(opened, path, chosen, options, kind)
                download = {"Content-Disposition": 'attachment; filename="rejects.csv"'}
                return flask.Response(text, headers=download, mimetype="text/csv")
            result = preview(opened, path, chosen, replace(options, skip_invalid=True), kind=kind)
            page |= {"result": result, "counts": wording.import_counts(result)}
            # A proposal has said some of this already.
            page["notes"] += [note for note in result.notes if note not in page["notes"]]
            page["faults"] = fault_table(result.errors)
            if step == "import":
                if result.rejected and not options.skip_invalid:
                    advice = "Correct the file, or tick the box to leave them out."
                    raise Invalid("invalid_rows", f"Nothing was imported: rows are bad. {advice}")
                if page.get("is_new"):
                    schema.change(opened, g.caller, chosen)
                queue.queue_import(opened, g.caller, upload_id, options, kind)
                return go("data.job", job_id=upload_id)
        except Unavailable:
            raise
        except Problem as problem:
            return render("upload.html", problem.status, **page, problem=problem)
    return render("upload.html", 200, **page)


def _chosen_schema(
    path: Path, current: Schema, options: ImportOptions, step: str | None, page: Json
) -> Schema:
    """The one on the form, else the lender's own. Only the stock schema gives way unasked."""
    if step != "propose":
        if page["text"].strip():
            return parse_schema(parse_json(page["text"]))
        if current.document != DEFAULT_SCHEMA or proposals.fits_schema(
            installation(), path, current, options
        ):
            return current
    stated = filled(*_PROPOSING) | {"fresh": "fresh" in request.form}
    declared = load(ProposalShape(), stated)
    proposal = proposals.untried(installation(), path, recast(options, ProposalOptions, **declared))
    page["notes"] += proposal.notes
    return parse_schema(as_json(proposal.schema))


@pages.post("/data/retrain")
@needs("admin")
def retrain() -> Page:
    body = filled("split", "note") | numbers("holdout") | {"risk": numbers("months")}
    body["promote"] = "promote" in request.form
    queued = queue.queue_retrain(installation(), g.caller, training_options(body))
    return go("data.job", job_id=queued.id)


@pages.get("/jobs/<job_id>")
@needs("read")
def job(job_id: str) -> Page:
    found, summary = queue.read(installation(), job_id), []
    if found.model_version:
        summary = wording.headline(catalog.read(installation(), found.model_version))
    elif isinstance(found, ImportJob) and found.result:
        summary = [wording.import_counts(found.result), *found.result.notes]
        summary += [notice.detail for notice in found.result.warnings]
    return render("job.html", job=found, summary=summary)
