"""From a spreadsheet to stored rows: upload, check and import."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import flask
from flask import g, request
from msgspec import json
from msgspec.structs import replace

from service.console.data import save_schema
from service.console.field_table import FieldTable
from service.console.forms import Form
from service.console.pages import (
    Page,
    download,
    go,
    installation,
    needs,
    refusals,
    render,
    the_form,
)
from service.console.words import COLUMN_CONTROLS
from service.domain import limits
from service.domain.book.imports import ImportOptions, ImportShape, ProposalOptions, ProposalShape
from service.domain.checks import Json, listed, load, load_as
from service.domain.jobs import ImportJob, OutcomesJob
from service.domain.schema.document import DEFAULT_SCHEMA
from service.domain.schema.fields import Schema
from service.domain.structs import recast
from service.files.headers import BOOK, OUTCOMES, match_headers, value_map_of
from service.files.proposal.roles import OPTIONS
from service.files.scratch import scratch_file
from service.reports import wording
from service.reports.book_tables import fault_table, schema_changes
from service.workflows.book import proposals, schema
from service.workflows.book.imports import preview, rejects
from service.workflows.jobs import queue, uploads

pages = flask.Blueprint("uploads", __name__)

_DECISION_LABELS = {"approved": "the decision", "credit_line": "the credit line"}


@pages.post("/data/uploads")
@needs("admin", limits.FILE_BYTES)
def upload() -> Page:
    with scratch_file() as path:
        request.files["file"].save(path)
        page = "check_outcomes" if request.form.get("holds") == "outcomes" else "check"
        return go(f"uploads.{page}", upload_id=uploads.keep_upload(installation(), path))


@pages.route("/data/uploads/<upload_id>", methods=["GET", "POST"])
@needs("admin")
def check(upload_id: str) -> Page:
    return _unless_imported(upload_id, _check_book)


@pages.route("/data/outcomes/<upload_id>", methods=["GET", "POST"])
@needs("admin")
def check_outcomes(upload_id: str) -> Page:
    return _unless_imported(upload_id, _check_outcomes)


def _unless_imported(upload_id: str, check_file: Callable[["_Check"], Page]) -> Page:
    if not queue.find(installation(), upload_id):
        with uploads.uploaded_file(installation(), upload_id) as path:
            return check_file(_Check(upload_id, path))
    if request.method == "POST":
        return go("data.job", job_id=upload_id)
    # A redirect would throw whoever pressed Back forward again.
    return render("imported.html", job_id=upload_id)


class _Check:
    """One look at an uploaded file. What it finds goes to `page`."""

    def __init__(self, upload_id: str, path: Path) -> None:
        self.upload_id, self.path = upload_id, path
        self.current = schema.current(installation())
        self.page: Json = {"notes": [], "cautions": []}

    def run(self, chosen: Schema, options: ImportOptions, kind: type[ImportJob]) -> Page | None:
        """Returns a page if the button that was pressed leads away from this one."""
        opened, form, page = installation(), the_form(), self.page
        if form.text("step") == "rejects":
            text = rejects(opened, self.path, chosen, options, kind)
            return flask.Response(text, headers=download("rejects.csv"), mimetype="text/csv")
        lenient = replace(options, skip_invalid=True)
        result = preview(opened, self.path, chosen, lenient, kind=kind)
        page |= {"result": result, "counts": wording.import_counts(result)}
        page["faults"] = fault_table(result.errors)
        # A proposal has said some of this already.
        page["notes"] += [note for note in result.notes if note not in page["notes"]]
        shown = json.encode([chosen.document, lenient], order="deterministic")
        page["previewed"] = hashlib.sha256(shown).hexdigest()
        if form.text("step") != "import":
            return None
        if form.text("previewed") != page["previewed"]:
            page["is_unseen"] = True
            return None
        if result.rejected and options.correct:
            form.fault("correct", "Nothing was imported. A correction cannot leave rows out.")
        elif result.rejected and not options.skip_invalid:
            form.fault("skip_invalid", "Nothing was imported. Correct the file, or tick this.")
        form.check()
        save_schema(self.current, chosen)
        queue.queue_import(opened, g.caller, self.upload_id, options, kind)
        return go("data.job", job_id=self.upload_id)


def _options(form: Form, **more: object) -> ImportOptions:
    asked = form.texts("decimal", "date_order", "percent", "sheet", "encoding")
    asked |= form.ticks("ignore_unknown", "skip_invalid", "correct")
    return load_as(ImportOptions, ImportShape(), asked | more)


def _check_outcomes(check: _Check) -> Page:
    with refusals() as form:
        mapping = [
            f"{header}={name}"
            for name, header in form.texts(*OUTCOMES.names, "days_past_due").items()
        ]
        if elsewhere := check.run(check.current, _options(form, map=mapping), OutcomesJob):
            return elsewhere
    return render("upload.html", **check.page)


def _check_book(check: _Check) -> Page:
    opened, form, page = installation(), the_form(), check.page
    table, has_book = FieldTable(form, check.current), bool(schema.of_stored_book(opened))
    if request.method == "GET":
        form.suggest({"merge": "on" * has_book})
    page["declared"] = form.text("declared") or "{}"
    with refusals():
        options = replace(_options(form), merge=bool(form.text("merge")) or None)
        chosen, headers = _chosen_schema(check, table, options, has_book)
        page["cautions"] = schema.cautions(opened, chosen)
        page["is_new"] = chosen.document != check.current.document
        if page["is_new"] and (has_book or check.current.document != DEFAULT_SCHEMA):
            page["changes"] = schema_changes(check.current.document, chosen.document)
        if options.merge and has_book:
            page["kept"] = _not_in_file(headers, chosen)
        if elsewhere := check.run(chosen, options, ImportJob):
            return elsewhere
    if form.is_stale:
        page = {"declared": page["declared"], "changes": table.catch_up()}
    return render("upload.html", **page, table=table, column_controls=COLUMN_CONTROLS)


def _chosen_schema(
    check: _Check, table: FieldTable, options: ImportOptions, has_book: bool
) -> tuple[Schema, list[str]]:
    """The table's, merged with a proposal if one is due, and the file's headers under it."""
    opened, form, page = installation(), the_form(), check.page
    chosen, proposal = table.read(), None
    declared = form.texts(*COLUMN_CONTROLS, "currency") | form.ticks("fresh")
    is_newly_declared = (declared_text := json.encode(declared).decode()) != page["declared"]
    is_stock = not has_book and chosen.document == DEFAULT_SCHEMA
    if (
        form.text("step") == "propose"
        or is_newly_declared
        # Only the stock schema gives way unasked.
        or (is_stock and not proposals.fits_schema(opened, check.path, chosen, options))
    ):
        wanted = recast(options, ProposalOptions, **load(ProposalShape(), declared))
        proposal = proposals.untried(opened, check.path, wanted)
        table.take_proposal(proposal.schema, outranks_edits=is_newly_declared)
        chosen = table.read()
    headers = proposals.headers_of(opened, check.path, chosen, options)
    table.show(chosen.document, headers)
    if proposal:
        if chosen.document != proposal.schema:
            page["notes"].append("Your corrections in the table are kept, and outrank these notes.")
            _refuse_disagreement(declared, Schema(proposal.schema), chosen, headers)
        page["notes"] += proposal.notes
        page["declared"] = declared_text
    return chosen, headers


def _refuse_disagreement(
    declared: Json, proposed: Schema, chosen: Schema, headers: list[str]
) -> None:
    said, found = _declarable(proposed, headers), _declarable(chosen, headers)
    for control in declared.keys() & said.keys():
        if said[control] != found.get(control):
            the_form().fault(control, "The table says otherwise. Clear this, or change the table.")
    the_form().check()


def _declarable(chosen: Schema, headers: list[str]) -> Json:
    """What a schema has for each box of “Say what the columns are”."""
    places, _ = match_headers(headers, chosen, BOOK, {})
    return {"currency": chosen.currency} | {
        option: (places[name], value_map_of(headers[places[name]], name, chosen))
        for name, option in OPTIONS.items()
        if name in places
    }


def _not_in_file(headers: list[str], chosen: Schema) -> str:
    found, _ = match_headers(headers, chosen, BOOK, {})
    labels = _DECISION_LABELS | {name: field.label for name, field in chosen.fields.items()}
    return listed(label for name, label in labels.items() if name not in found)
