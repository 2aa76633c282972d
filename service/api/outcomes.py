"""How loans turned out."""

from msgspec import Struct

from service.api.call import CSV, RETRY_HEADER, Call, Reply, csv_reply, json_reply
from service.api.queries import PagedByNumber
from service.api.routes import Routes
from service.api.uploads import IMPORT_HEADERS, ImportQuery, import_upload
from service.domain.book.imports import ImportResult
from service.domain.book.outcomes import ListedOutcome
from service.domain.checks import Text, choice
from service.domain.jobs import OutcomesJob
from service.workflows.book import outcomes

routes = Routes("outcomes")


class NewOutcome(Struct, frozen=True):
    """`as_of` is the day of the default, or the last day on which the loan was known sound."""

    external_id: str
    defaulted: bool
    as_of: str | None = None


class OutcomePage(Struct, frozen=True):
    items: list[ListedOutcome]
    next: str | None
    total: int


class OutcomeQuery(PagedByNumber):
    external_id = Text()
    format = choice("json", "csv", metadata={"description": "CSV holds every match, unpaged."})


@routes.on(
    "POST",
    "/v1/outcomes",
    "admin",
    body=NewOutcome | list[NewOutcome],
    headers=RETRY_HEADER,
    replies={201: (ListedOutcome, outcomes.AddedOutcomes)},
)
def add_outcomes(call: Call) -> Reply:
    """Store how one loan turned out, or a list of them: all, or none."""
    retry = call.retry("outcomes", body := call.json())
    single = not isinstance(body, list)
    added = outcomes.add(call.installation, call.caller, [body] if single else body, single, retry)
    return json_reply(added.items[0] if single else added, 201)


@routes.on(
    "POST",
    "/v1/outcomes/import",
    "admin",
    query=ImportQuery,
    takes_file=True,
    headers=IMPORT_HEADERS,
    replies={200: (ImportResult, CSV), 202: OutcomesJob},
)
def import_outcomes(call: Call) -> Reply | ImportResult:
    """Import a file of outcomes, in any format that a book may have: all of it, or none."""
    return import_upload(call, ImportQuery, OutcomesJob)


@routes.on("GET", "/v1/outcomes", "read", query=OutcomeQuery, replies={200: (OutcomePage, CSV)})
def list_outcomes(call: Call) -> Reply | OutcomePage:
    """Outcomes, in the order in which they were first stored."""
    query, name = call.query, call.query.get("external_id")
    if query.get("format") == "csv":
        return csv_reply(outcomes.export(call.installation, name), "outcomes")
    page, total = outcomes.page(call.installation, query["limit"], query["cursor"], name)
    return OutcomePage(page.items, page.next, total)


@routes.on("DELETE", "/v1/outcomes/<int(max=9007199254740991):id>", "admin", replies={204: None})
def delete_outcome(call: Call, id: int) -> Reply:
    """Take back an outcome that was reported in error."""
    outcomes.delete(call.installation, call.caller, id)
    return Reply(b"", 204)
