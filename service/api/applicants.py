"""Historical records, and their import."""

from service.api import replies
from service.api.call import Call, Reply, csv_reply, json_reply
from service.api.queries import PagedByNumber
from service.api.routes import Routes
from service.api.uploads import FILE_CONTENT, upload
from service.domain.checks import Json, Text, choice
from service.domain.schema.fields import IDS
from service.workflows.book import records
from service.workflows.book.imports import ImportShape, import_file
from service.workflows.jobs import queue as jobs

routes = Routes("applicants")

_ONE = "/v1/applicants/<int(max=9007199254740991):id>"


class ListQuery(PagedByNumber):
    external_id = Text()
    subject_id = Text()
    format = choice("json", "csv", metadata={"description": "CSV holds every match, unpaged."})


@routes.on(
    "POST",
    "/v1/applicants",
    "admin",
    body={"anyOf": [replies.NEW_RECORD, replies.described([replies.NEW_RECORD])]},
    replies={201: {"anyOf": [replies.RECORD, replies.shaped(items=[replies.RECORD])]}},
)
def add_records(call: Call) -> Reply:
    """Store one historical record, or a list of them."""
    body = call.json()
    added = records.add(call.installation, call.caller, body)
    return json_reply(
        added, 201, None if isinstance(body, list) else f"/v1/applicants/{added['id']}"
    )


@routes.on(
    "POST",
    "/v1/applicants/import",
    "admin",
    query=ImportShape,
    content=FILE_CONTENT,
    headers={"Prefer": "respond-async makes the import a job."},
    replies={200: replies.IMPORT, 202: replies.JOB},
)
def import_records(call: Call) -> Reply | Json:
    """Import a CSV, TSV, xlsx, JSON or JSON Lines file: all of it, or none."""
    installation = call.installation
    with upload(call, ImportShape) as (path, options):
        if "respond-async" not in call.headers.get("prefer", "").lower():
            return import_file(installation, call.caller, path, options)
        job = jobs.queue_import(
            installation, call.caller, jobs.keep_upload(installation, path), options
        )
    return json_reply(job, 202, f"/v1/jobs/{job['id']}")


@routes.on(
    "GET",
    "/v1/applicants",
    "read",
    query=ListQuery,
    replies={200: replies.page(replies.RECORD, total=int)},
)
def list_records(call: Call) -> Reply | Json:
    """Historical records, in the order in which they were first stored."""
    ids = {name: call.query[name] for name in IDS if name in call.query}
    if call.query.get("format") == "csv":
        return csv_reply(records.export(call.installation, **ids), "applicants")
    return records.page(call.installation, call.query["limit"], call.query["cursor"], **ids)


@routes.on("GET", _ONE, "read", replies={200: replies.RECORD})
def read_record(call: Call, id: int) -> Json:
    """One historical record."""
    return records.read(call.installation, id)


@routes.on("PATCH", _ONE, "admin", body=replies.NEW_RECORD, replies={200: replies.RECORD})
def correct_record(call: Call, id: int) -> Json:
    """Correct some of a record's values. Null clears an optional one."""
    return records.correct(call.installation, call.caller, id, call.json())


@routes.on("DELETE", _ONE, "admin", replies={204: None})
def delete_record(call: Call, id: int) -> Reply:
    """Erase one historical record."""
    records.delete(call.installation, call.caller, id)
    return Reply(b"", 204)
