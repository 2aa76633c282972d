"""Receives a file that is sent as the raw body, or as the part `file` of a form."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
from werkzeug.formparser import FormDataParser
from werkzeug.http import parse_options_header

from service.api.call import IDEMPOTENCY_HEADER, Call, Reply, json_reply, table_reply
from service.api.routes import parameters, query_pairs
from service.domain import limits
from service.domain.book.imports import ImportOptions, ImportResult
from service.domain.errors import Malformed, WrongMediaType
from service.domain.jobs import ImportJob, OutcomesJob
from service.domain.structs import Json
from service.domain.text import listed, quoted
from service.domain.validation import Flag, ValidationSchema, validation_schema_for
from service.files.temp_file import scratch_file
from service.files.writer import MEDIA_TYPES, TableFormat
from service.store.timeouts import TimedSemaphore
from service.workflows.book.imports import SourceFile, import_file, rejects
from service.workflows.change_request import ChangeRequest
from service.workflows.jobs.queue import queue_file

IMPORT_HEADERS = IDEMPOTENCY_HEADER | {"Prefer": "respond-async makes the import a job."}
FORM = "multipart/form-data"
FILE_TYPES = (
    *MEDIA_TYPES.values(),
    "text/tab-separated-values",
    "application/json",
    "application/x-ndjson",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "application/octet-stream",
)
# What other clients call the same files. curl sends the last by default.
_OTHER_NAMES = (
    "",
    "text/plain",
    "text/tsv",
    "application/csv",
    "application/parquet",
    "application/x-parquet",
    "application/jsonl",
    "application/jsonlines",
    "application/x-jsonlines",
    "application/vnd.ms-excel",
    "application/x-www-form-urlencoded",
)
# Each upload takes disk space and file handles, which decisions need too.
_UPLOADS = TimedSemaphore(32, "busy", "Too many files are being sent. Try again shortly.")
_WAIT_SECONDS = 30
_REJECTS = Flag(metadata={"description": "Import nothing, and give the invalid rows."})


class _ImportQuery(ImportOptions, frozen=True):
    rejects: Annotated[bool, _REJECTS] = False
    # The format of those rows.
    format: TableFormat = "csv"


BookImportQuery = validation_schema_for(_ImportQuery)
ImportQuery = validation_schema_for(_ImportQuery, "merge", "yes")


@contextmanager
def upload(call: Call, validation_schema: type[ValidationSchema]) -> Iterator[tuple[Path, Json]]:
    """Yields the file in a raw or multipart body, and the options in the query and the form."""
    if call.media_type not in (*FILE_TYPES, FORM, *_OTHER_NAMES):
        detail = f"Send one of {listed([*FILE_TYPES, FORM])}, not {quoted(call.media_type)}."
        raise WrongMediaType("wrong_media_type", detail)
    with _UPLOADS.acquire(_WAIT_SECONDS), scratch_file() as path:
        pairs = query_pairs(call.query_string)
        with path.open("wb") as file:
            file.writelines(call.blocks(limits.FILE_BYTES))
        if call.media_type == FORM:
            _, options = parse_options_header(call.headers["content-type"])
            parser = FormDataParser(max_form_memory_size=limits.MEGABYTE, max_form_parts=1_100)
            with path.open("rb") as body:
                _, form, files = parser.parse(body, FORM, path.stat().st_size, options)
            if len(files.getlist("file")) != 1:
                raise Malformed("no_file", "The form must have one file, in the part named file.")
            files["file"].save(path)
            files["file"].close()
            pairs += form.items(multi=True)
        yield path, parameters(validation_schema, pairs)


def _change_request(call: Call, path: Path, options: ImportOptions, as_job: bool) -> ChangeRequest:
    """A dry run changes nothing, so it leaves the key for the import that follows it."""
    if options.dry_run or call.idempotency_header is None:
        return call.change_request()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return call.change_request("imports", digest, msgspec.to_builtins(options), as_job)


def import_upload(call: Call, kind: type[ImportJob]) -> Reply | ImportResult:
    as_job = "respond-async" in call.headers.get("prefer", "").lower()
    with upload(call, ImportQuery if kind is OutcomesJob else BookImportQuery) as (path, given):
        source = SourceFile(path, msgspec.convert(given, ImportOptions), kind)
        if given.get("rejects"):
            form = given.get("format", "csv")
            return table_reply([rejects(call.installation, source, form)], "rejects", form)
        request = _change_request(call, path, source.options, as_job)
        if not as_job:
            key = request.idempotency_key
            return import_file(call.installation, call.caller, source, idempotency_key=key)
        job = queue_file(request, source)
    return json_reply(job, 202, f"/v1/jobs/{job.id}")
