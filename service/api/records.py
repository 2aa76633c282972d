"""The routes for historical records and their import."""

from typing import Annotated, NotRequired, TypedDict, cast

from msgspec import Meta

from service.api.call import IDEMPOTENCY_HEADER, TABLES, Call, Reply, json_reply, table_reply
from service.api.queries import LIST_FORMAT, PagedByLongNumber
from service.api.routes import Routes
from service.api.uploads import IMPORT_HEADERS, BookImportQuery, import_upload
from service.domain.book.imports import ImportResult
from service.domain.book.records import RecordCounts, StoredRecord
from service.domain.book.synthetic import SAMPLE_APPLICANT
from service.domain.jobs import ImportJob
from service.domain.schema.fields import IDS
from service.domain.structs import copy_as
from service.domain.validation import Id
from service.domain.warnings import WarningMessage
from service.store.paging import Page
from service.workflows.book import records

routes = Routes("applicants")

_ONE = "/v1/applicants/<int(max=9007199254740991):id>"


class NewRecord(TypedDict, total=False):
    """The fields of your schema (GET /v1/schema), flat, beside these."""

    external_id: str | None
    subject_id: str | None
    decided_at: str | None
    approved: bool | None
    credit_line: float | None
    defaulted: bool | None


class RecordMeta(TypedDict):
    stored_at: str
    # Only in the reply to the request that stored the record.
    warnings: NotRequired[tuple[WarningMessage, ...]]


class Record(NewRecord):
    """A stored record, with the fields of your schema beside these."""

    id: int
    meta: RecordMeta


class AddedRecords(RecordCounts, frozen=True):
    items: list[Record]
    warnings: tuple[WarningMessage, ...] = ()


class RecordPage(Page[Record], frozen=True):
    total: int


class ListQuery(PagedByLongNumber):
    external_id = Id()
    subject_id = Id()
    format = LIST_FORMAT


def _shown(call: Call, *found: StoredRecord) -> list[Record]:
    """Returns the records as the API gives them, with the values that the caller may read."""
    visible = records.values_of(call.installation, call.caller, found)
    return [
        cast(
            "Record",
            {"id": x.id, **values, "defaulted": x.defaulted, "meta": {"stored_at": x.stored_at}},
        )
        for x, values in zip(found, visible, strict=True)
    ]


@routes.on(
    "POST",
    "/v1/applicants",
    "admin",
    body=Annotated[
        NewRecord | list[NewRecord],
        Meta(examples=[SAMPLE_APPLICANT | {"approved": True, "credit_line": 8000}]),
    ],
    headers=IDEMPOTENCY_HEADER,
    replies={201: (Record, AddedRecords)},
)
def add_records(call: Call) -> Reply:
    """Store one historical record, or a list of them."""
    request = call.change_request("records", body := call.json())
    single = not isinstance(body, list)
    stored, added = records.add(request, [body] if single else body, single)
    if not single:
        return json_reply(copy_as(added, AddedRecords, items=_shown(call, *stored)), 201)
    [record] = _shown(call, *stored)
    if added.warnings:
        record["meta"]["warnings"] = added.warnings
    return json_reply(record, 201, f"/v1/applicants/{record['id']}")


@routes.on(
    "POST",
    "/v1/applicants/import",
    "admin",
    query=BookImportQuery,
    takes_file=True,
    headers=IMPORT_HEADERS,
    replies={200: (ImportResult, *TABLES), 202: ImportJob},
)
def import_records(call: Call) -> Reply | ImportResult:
    """Import a CSV, TSV, Parquet, xlsx, JSON or JSON Lines file: all of it, or none."""
    return import_upload(call, ImportJob)


@routes.on("GET", "/v1/applicants", "read", query=ListQuery, replies={200: (RecordPage, *TABLES)})
def list_records(call: Call) -> Reply | RecordPage:
    """Historical records, in the order in which they were first stored."""
    ids = {name: call.query[name] for name in IDS if name in call.query}
    if (form := call.query.get("format", "json")) != "json":
        parts = records.export(call.installation, call.caller, form, **ids)
        return table_reply(parts, "applicants", form)
    page, total = records.page(
        call.installation, call.query["limit"], call.query.get("cursor"), **ids
    )
    return RecordPage(_shown(call, *page.items), page.next, total)


@routes.on("GET", _ONE, "read")
def read_record(call: Call, id: int) -> Record:
    """One historical record."""
    return _shown(call, records.read(call.installation, id))[0]


@routes.on("PATCH", _ONE, "admin", body=NewRecord)
def correct_record(call: Call, id: int) -> Record:
    """Correct some of a record's values. Null clears an optional one."""
    return _shown(call, records.correct(call.change_request(), id, call.json()))[0]


@routes.on("DELETE", _ONE, "admin")
def delete_record(call: Call, id: int) -> None:
    """Erase one historical record."""
    records.delete(call.change_request(), id)
