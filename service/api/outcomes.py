"""The routes for loans' outcomes and performance reports."""

from service.api.call import IDEMPOTENCY_HEADER, TABLES, Call, Reply, json_reply, table_reply
from service.api.queries import LIST_FORMAT, PagedByLongNumber
from service.api.routes import Routes
from service.api.uploads import IMPORT_HEADERS, ImportQuery, import_upload
from service.domain.book.imports import CORRECT, ImportResult
from service.domain.book.outcomes import ListedOutcome, ListedReport, NewOutcome
from service.domain.jobs import OutcomesJob
from service.domain.structs import copy_as
from service.domain.validation import Id, ValidationSchema
from service.domain.warnings import WarningMessage
from service.store.paging import Page
from service.workflows.book import outcomes

routes = Routes("outcomes")

_ONE = "/v1/outcomes/<int(max=9007199254740991):id>"


class AddedOutcome(ListedOutcome, frozen=True):
    warnings: tuple[WarningMessage, ...]


class OutcomePage(Page[ListedOutcome], frozen=True):
    total: int


class CorrectionQuery(ValidationSchema):
    correct = CORRECT


class OutcomeQuery(PagedByLongNumber):
    external_id = Id()
    format = LIST_FORMAT


@routes.on(
    "POST",
    "/v1/outcomes",
    "admin",
    query=CorrectionQuery,
    body=NewOutcome | list[NewOutcome],
    headers=IDEMPOTENCY_HEADER,
    replies={201: (AddedOutcome, outcomes.AddedOutcomes)},
)
def add_outcomes(call: Call) -> Reply:
    """Report how one loan stands, or a list of them: all, or none."""
    request = call.change_request("outcomes", body := call.json())
    single = not isinstance(body, list)
    added = outcomes.add(request, [body] if single else body, single, **call.query)
    return json_reply(
        copy_as(added.items[0], AddedOutcome, warnings=added.warnings) if single else added, 201
    )


@routes.on(
    "POST",
    "/v1/outcomes/import",
    "admin",
    query=ImportQuery,
    takes_file=True,
    headers=IMPORT_HEADERS,
    replies={200: (ImportResult, *TABLES), 202: OutcomesJob},
)
def import_outcomes(call: Call) -> Reply | ImportResult:
    """Import a file of outcomes, in any format that a book may have: all of it, or none."""
    return import_upload(call, OutcomesJob)


@routes.on("GET", "/v1/outcomes", "read", query=OutcomeQuery, replies={200: (OutcomePage, *TABLES)})
def list_outcomes(call: Call) -> Reply | OutcomePage:
    """Outcomes, in the order in which they were first stored."""
    query, name = call.query, call.query.get("external_id")
    if (form := query.get("format", "json")) != "json":
        return table_reply(outcomes.export(call.installation, form, name), "outcomes", form)
    page, total = outcomes.page(call.installation, query["limit"], query.get("cursor"), name)
    return OutcomePage(page.items, page.next, total)


@routes.on("GET", f"{_ONE}/history", "read")
def list_reports(call: Call, id: int) -> Page[ListedReport]:
    """A loan's performance reports, by day."""
    return Page(outcomes.history(call.installation, id), None)


@routes.on("DELETE", _ONE, "admin")
def delete_outcome(call: Call, id: int) -> None:
    """Take back all that was reported of a loan."""
    outcomes.delete(call.change_request(), id)
