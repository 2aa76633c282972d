"""The pages that upload a file, preview its import and queue that import."""

import hashlib
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

from flask import request
from msgspec import json
from msgspec.structs import replace

from service.console.advice import COLUMN_CONTROLS, worded
from service.console.data import save_schema
from service.console.field_rows import map_entries, map_text
from service.console.field_table import FieldTable
from service.console.forms import Form
from service.console.pages import (
    PageResponse,
    change_request,
    current_form,
    installation,
    redirect,
    refusals,
    render,
    route,
    table_download,
)
from service.domain import limits
from service.domain.book.imports import ImportOptions, ProposalOptions
from service.domain.jobs import ImportJob, OutcomesJob
from service.domain.schema.document import DEFAULT_SCHEMA
from service.domain.schema.fields import Schema
from service.domain.structs import Json, copy_as
from service.domain.text import listed, quoted
from service.domain.validation import load, load_as, validation_schema_for
from service.files.cells import BadCell, parse_bool
from service.files.headers import BOOK, OUTCOMES, match_headers, value_map_of
from service.files.proposal.roles import OPTIONS
from service.files.temp_file import scratch_file
from service.reports import wording
from service.reports.book_tables import error_table, schema_changes
from service.workflows.book import proposals, schema
from service.workflows.book.destructive_changes import LOSSES
from service.workflows.book.imports import SourceFile, preview, rejects
from service.workflows.jobs import queue, uploads

_UNKNOWN = "?"


@route("POST", "/data/uploads", "admin", limits.FILE_BYTES)
def upload() -> PageResponse:
    with scratch_file() as path:
        request.files["file"].save(path)
        page = "check_outcomes" if request.form.get("holds") == "outcomes" else "check_records"
        return redirect(page, upload_id=uploads.keep_upload(installation(), path))


@route("GET POST", "/data/uploads/<upload_id>", "admin")
def check_records(upload_id: str) -> PageResponse:
    return _unless_imported(upload_id, _check_records)


@route("GET POST", "/data/outcomes/<upload_id>", "admin")
def check_outcomes(upload_id: str) -> PageResponse:
    return _unless_imported(upload_id, _check_outcomes)


def _unless_imported(
    upload_id: str, check_file: Callable[["_Check"], PageResponse]
) -> PageResponse:
    if not queue.find(installation(), upload_id):
        with uploads.uploaded_file(installation(), upload_id) as path:
            return check_file(_Check(upload_id, path))
    if request.method == "POST":
        return redirect("show_job", job_id=upload_id)
    # A redirect would defeat the browser's Back button.
    return render("imported.html", job_id=upload_id)


class _Check:
    """One check of an uploaded file. `page` collects what the template shows."""

    def __init__(self, upload_id: str, path: Path) -> None:
        self.upload_id, self.path = upload_id, path
        self.current = schema.current(installation())
        self.page: Json = {"notes": []}

    def run(
        self, chosen: Schema, options: ImportOptions, kind: type[ImportJob]
    ) -> PageResponse | None:
        """Returns a page if the button that was pressed leads away from the preview."""
        opened, form, page = installation(), current_form(), self.page
        source = SourceFile(self.path, options, kind, chosen)
        if form.text("step") == "rejects":
            return table_download("rejects", lambda kind: [rejects(opened, source, kind)])
        lenient = replace(options, skip_invalid=True, yes=None)
        result = preview(opened, source._replace(options=lenient))
        page |= {"result": result, "counts": wording.import_counts(result)}
        page["errors"] = error_table(result.errors)
        page["has_losses"] = any(warning.code in LOSSES for warning in result.warnings)
        # A schema proposal may have made some of these notes already.
        notes = [*result.notes, *map(worded, result.advice)]
        page["notes"] += [note for note in notes if note not in page["notes"]]
        seen = json.encode([chosen.document, lenient], order="deterministic")
        page["previewed"] = hashlib.sha256(seen).hexdigest()
        if form.text("step") != "import":
            return None
        if form.text("previewed") != page["previewed"]:
            page["is_unseen"] = True
            return None
        if result.rejected and options.correct:
            form.error("correct", "Nothing was imported. A correction cannot leave rows out.")
        elif result.rejected and not options.skip_invalid:
            form.error("skip_invalid", "Nothing was imported. Correct the file, or tick this.")
        if page["has_losses"] and not options.yes:
            form.error("yes", "Nothing was imported. Tick this if the changes are intended.")
        form.check()
        save_schema(self.current, chosen)
        queue.queue_import(change_request(), self.upload_id, source)
        return redirect("show_job", job_id=self.upload_id)


def _day(text: str) -> str:
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        raise BadCell("Must be a date, such as 2026-03-31.") from None


def _options(form: Form, **more: object) -> ImportOptions:
    asked = form.texts("decimal", "date_order", "percent", "sheet", "encoding")
    if day := form.read("day", _day):
        asked["as_of"] = day
    form.check()
    asked |= form.ticks("ignore_unknown", "skip_invalid", "correct")
    options = load_as(ImportOptions, asked | more)
    return replace(options, merge=not form.text("replace"), yes=bool(form.text("yes")))


def _statuses(text: str) -> tuple[str, ...]:
    """A word that is still marked as unknown stays out, so its rows are invalid."""
    entries = [(word, meaning) for word, meaning in map_entries(text) if meaning != _UNKNOWN]
    if unclear := next((word for word, x in entries if x and parse_bool(x) is None), None):
        raise BadCell(f"After {quoted(unclear)} =, write yes, no or nothing.")
    return tuple(map("=".join, entries))


def _check_outcomes(check: _Check) -> PageResponse:
    with refusals() as form:
        mapping = [
            f"{header}={name}"
            for name, header in form.texts(*OUTCOMES.names, "days_past_due").items()
        ]
        options = _options(form, map=mapping)
        if not form.text("status"):
            likely = proposals.statuses_in(installation(), check.path, check.current, options)
            form.entered["status"] = map_text(
                {w: _UNKNOWN if x is None else x for w, x in likely.items()}
            )
        statuses = form.read("status", _statuses) or ()
        form.check()
        if elsewhere := check.run(check.current, replace(options, status=statuses), OutcomesJob):
            return elsewhere
    return render("upload.html", **check.page)


def _check_records(check: _Check) -> PageResponse:
    opened, form, page = installation(), current_form(), check.page
    has_book = bool(schema.of_stored_book(opened))
    table = FieldTable(form, check.current, has_book)
    page |= {"has_book": has_book, "declared": form.text("declared") or "{}"}
    with refusals():
        options = _options(form)
        chosen, headers = _chosen_schema(check, table, options, has_book)
        schema.check(opened, chosen)
        page |= {"cautions": schema.cautions(opened, chosen), "unconfirmed": chosen.unconfirmed}
        page["is_new"] = chosen.document != check.current.document
        if page["is_new"] and (has_book or check.current.document != DEFAULT_SCHEMA):
            page["changes"] = schema_changes(check.current.document, chosen.document)
        in_file, _ = match_headers(headers, chosen, BOOK, {})
        labels = {"approved": "the decision", "credit_line": "the credit line"}
        if has_book:
            labels |= {name: field.label for name, field in chosen.fields.items()}
        elif "default_date" not in in_file:
            labels["defaulted"] = "the outcome"
        page["missing"] = listed(label for name, label in labels.items() if name not in in_file)
        if elsewhere := check.run(chosen, options, ImportJob):
            return elsewhere
    if form.is_stale:
        page = {"declared": page["declared"], "changes": table.catch_up()}
    return render("upload.html", **page, table=table, column_controls=COLUMN_CONTROLS)


def _chosen_schema(
    check: _Check, table: FieldTable, options: ImportOptions, has_book: bool
) -> tuple[Schema, list[str]]:
    """Returns the table's schema, merged with a proposal if one is due, and the file's headers."""
    opened, form, page = installation(), current_form(), check.page
    values_under = partial(proposals.values_under, opened, check.path, check.current, options)
    chosen, proposal = table.read(values_under), None
    declared = form.texts(*COLUMN_CONTROLS, "currency") | form.ticks("fresh")
    is_newly_declared = (declared_text := json.encode(declared).decode()) != page["declared"]
    is_default = not has_book and chosen.document == DEFAULT_SCHEMA
    if (
        form.text("step") == "propose"
        or is_newly_declared
        # Only the default schema is replaced without being asked.
        or (is_default and not proposals.fits_schema(opened, check.path, chosen, options))
    ):
        checked = load(validation_schema_for(ProposalOptions)(), declared)
        wanted = copy_as(options, ProposalOptions, **checked)
        proposal = proposals.infer(opened, check.path, wanted)
        table.take_proposal(proposal, outranks_edits=is_newly_declared)
        chosen = table.read()
    headers = proposals.headers_of(opened, check.path, chosen, options)
    table.show(chosen.document, headers)
    if proposal:
        if chosen.document != proposal.schema:
            _refuse_disagreement(declared, Schema(proposal.schema), chosen, headers)
        page["declared"] = declared_text
    page["notes"] += table.notes
    return chosen, headers


def _refuse_disagreement(
    declared: Json, proposed: Schema, chosen: Schema, headers: list[str]
) -> None:
    form = current_form()
    wanted, found = _declarable(proposed, headers), _declarable(chosen, headers)
    for control in declared.keys() & wanted.keys():
        if wanted[control] != found.get(control):
            form.error(control, "The table disagrees. Clear this box, or change the table.")
    form.check()


def _declarable(chosen: Schema, headers: list[str]) -> Json:
    """Returns what a schema has for each box of “Say what the columns are”."""
    places, _ = match_headers(headers, chosen, BOOK, {})
    return {"currency": chosen.currency} | {
        option: (places[name], value_map_of(headers[places[name]], name, chosen))
        for name, option in OPTIONS.items()
        if name in places
    }
