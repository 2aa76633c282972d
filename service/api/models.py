"""The routes for versions, jobs, promotion and rollback."""

from typing import Any

import msgspec

from service.api.call import (
    HTML,
    IDEMPOTENCY_HEADER,
    TABLES,
    TEXT,
    Call,
    Reply,
    html_reply,
    json_reply,
    table_reply,
)
from service.api.queries import ExpectedLive, PagedById, PagedByNumber
from service.api.routes import Routes
from service.domain import limits
from service.domain.jobs import Job, SearchJob, TrainingJob
from service.domain.oversight.cutoffs import Cutoffs, EconomicsValidationSchema
from service.domain.strict_json import parse_json
from service.domain.structs import Json, copy_as
from service.domain.training.alternatives import SearchRequest
from service.domain.training.options import RetrainValidationSchema, training_options
from service.domain.validation import (
    Flag,
    Noted,
    Text,
    ValidationSchema,
    choice,
    invalid,
    load,
    load_as,
    validation_schema_for,
)
from service.domain.versions.changes import Comparison, LiveVersionChange
from service.domain.versions.formats import VersionFile
from service.domain.versions.points import PointsScorecard, Scale, points_scorecard
from service.domain.versions.sql_dialects import DIALECTS
from service.domain.versions.sql_export import to_sql
from service.domain.versions.version import ListedVersion, NewVersion, Promotion, VersionDetail
from service.files.writer import MEDIA_TYPES
from service.reports.card import model_card
from service.store.paging import Page
from service.workflows.jobs import queue
from service.workflows.oversight.compare import compare
from service.workflows.oversight.repayment import cutoffs
from service.workflows.versions import approvals, catalog, import_export, promotions
from service.workflows.versions.alternatives import search_options
from service.workflows.versions.catalog import version_named

routes = Routes("models")

_NOTED = {"body": validation_schema_for(Noted), "body_is_optional": True}


class PromoteValidationSchema(ValidationSchema):
    force = Flag(load_default=False)
    keep_policy = Flag(load_default=False)
    note = Text(0, limits.NOTE_CHARACTERS)


class ExportQuery(ValidationSchema):
    format = choice("json", "sql")
    dialect = choice(*DIALECTS)
    with_policy = Flag()


_Scale: Any = validation_schema_for(Scale)


class ScorecardQuery(_Scale):  # type: ignore[misc]
    format = choice("json", *MEDIA_TYPES)


@routes.on(
    "POST",
    "/v1/admin/retrain",
    "admin",
    body=RetrainValidationSchema,
    body_is_optional=True,
    headers=IDEMPOTENCY_HEADER,
    replies={202: TrainingJob},
)
def retrain(call: Call) -> Reply:
    """Start a job that trains a new version on the stored records."""
    request = call.change_request("versions", body := call.json(optional=True))
    job = queue.queue_retrain(request, training_options(body))
    return json_reply(job, 202, f"/v1/jobs/{job.id}")


@routes.on("GET", "/v1/jobs", "read", query=PagedById)
def list_jobs(call: Call) -> Page[Job]:
    """Jobs, newest first."""
    page = queue.page(call.installation, **call.query)
    return Page([queue.as_seen_by(call.caller, job) for job in page.items], page.next)


@routes.on("GET", "/v1/jobs/<id>", "read")
def read_job(call: Call, id: str) -> Job:
    """How a job is going, or how it ended."""
    return queue.as_seen_by(call.caller, queue.read(call.installation, id))


@routes.on("DELETE", "/v1/jobs/<id>", "admin")
def cancel_job(call: Call, id: str) -> None:
    """Cancel a job that is queued or running."""
    queue.cancel(call.change_request(), id)


@routes.on("GET", "/v1/models", "read", query=PagedByNumber)
def list_versions(call: Call) -> Page[ListedVersion]:
    """Versions, newest first."""
    return catalog.page(call.installation, **call.query)


@routes.on("GET", "/v1/models/<version>", "read")
def read_version(call: Call, version: str) -> VersionDetail:
    """All that a version holds. `live` stands for the live one."""
    return catalog.read(call.installation, version_named(version))


@routes.on(
    "GET",
    "/v1/models/<version>/export",
    "read",
    query=ExportQuery,
    replies={200: (VersionFile, TEXT)},
)
def export_version(call: Call, version: str) -> Reply | Json:
    """A version as a file for another installation, or its models and policy as SQL."""
    number, options = version_named(version), dict(call.query)
    if options.pop("format", None) == "sql":
        sql = to_sql(call.installation.cache.decider(number), **options)
        return Reply(sql.encode(), media_type="text/plain; charset=utf-8")
    if errors := {name: ["Needs format=sql."] for name, x in options.items() if x}:
        raise invalid(errors)
    return import_export.export_json(call.installation, number)


@routes.on("GET", "/v1/models/<version>/card", "read", replies={200: HTML})
def card(call: Call, version: str) -> Reply:
    """The version's model card, as one HTML page."""
    return html_reply(model_card(call.installation.cache.version(version_named(version))))


@routes.on(
    "GET",
    "/v1/models/<version>/scorecard",
    "read",
    query=ScorecardQuery,
    replies={200: (PointsScorecard, *TABLES)},
)
def scorecard(call: Call, version: str) -> Reply | PointsScorecard:
    """The risk model, or else the approval model, as points with weights of evidence."""
    found = call.installation.cache.version(version_named(version))
    card = points_scorecard(found, msgspec.convert(call.query, Scale))
    if (form := call.query.get("format", "json")) == "json":
        return card
    parts = catalog.export_scorecard(call.installation, card, form)
    return table_reply(parts, f"scorecard-{card.version}", form)


@routes.on(
    "POST",
    "/v1/admin/models/<version>/alternatives",
    "admin",
    body=validation_schema_for(SearchRequest),
    headers=IDEMPOTENCY_HEADER,
    replies={202: SearchJob},
)
def search_alternatives(call: Call, version: str) -> Reply:
    """Start a job that searches for less discriminatory alternatives to a version."""
    options = search_options(call.installation, version_named(version), body := call.json())
    job = queue.queue_search(call.change_request("versions", version, body), options)
    return json_reply(job, 202, f"/v1/jobs/{job.id}")


@routes.on("GET", "/v1/models/<version>/cutoffs", "read", query=EconomicsValidationSchema)
def cutoff_table(call: Call, version: str) -> Cutoffs:
    """What each cut-off on the probability of default would have kept and earned."""
    return cutoffs(call.installation, version_named(version), **call.query)


@routes.on("GET", "/v1/models/<version>/compare/<other>", "read")
def compare_versions(call: Call, version: str, other: str) -> Comparison:
    """What would change if the other version took this one's place."""
    return compare(call.installation, version_named(version), version_named(other))


@routes.on(
    "POST",
    "/v1/admin/models/import",
    "admin",
    body=Json,
    headers=IDEMPOTENCY_HEADER,
    replies={201: NewVersion},
)
def import_version(call: Call) -> Reply:
    """Add a version that another installation exported."""
    request = call.change_request("versions", body := call.json())
    added = import_export.import_version(request, body)
    return json_reply(added, 201, f"/v1/models/{added.model_version}")


@routes.on(
    "POST",
    "/v1/admin/models/<version>/promote",
    "admin",
    query=ExpectedLive,
    body=PromoteValidationSchema,
    body_is_optional=True,
    headers=IDEMPOTENCY_HEADER,
)
def promote(call: Call, version: str) -> LiveVersionChange:
    """Make a version live."""
    number = call.installation.cache.number(version_named(version))
    options = load(PromoteValidationSchema(), call.json(optional=True))
    return promotions.promote(call.change_request("versions", version, options), number, **options)


@routes.on("POST", "/v1/admin/models/<version>/approve", "admin", **_NOTED)
def approve(call: Call, version: str) -> ListedVersion:
    """Approve a version that someone else made, as an admin user."""
    number = call.installation.cache.number(version_named(version))
    approvals.approve(call.change_request(), number, load_as(Noted, call.json(optional=True)).note)
    return copy_as(catalog.read(call.installation, number), ListedVersion)


@routes.on("POST", "/v1/admin/models/<version>/allow", "admin", **_NOTED)
def allow(call: Call, version: str) -> ListedVersion:
    """Let clients pin a retired version for real decisions."""
    number = call.installation.cache.number(version_named(version))
    promotions.allow(
        call.change_request(), number, True, load_as(Noted, call.json(optional=True)).note
    )
    return copy_as(catalog.read(call.installation, number), ListedVersion)


@routes.on("DELETE", "/v1/admin/models/<version>/allow", "admin")
def disallow(call: Call, version: str) -> None:
    """Stop letting clients pin a retired version for real decisions."""
    number = call.installation.cache.number(version_named(version))
    promotions.allow(call.change_request(), number, False)


@routes.on(
    "POST", "/v1/admin/rollback", "admin", query=ExpectedLive, headers=IDEMPOTENCY_HEADER, **_NOTED
)
def rollback(call: Call) -> LiveVersionChange:
    """Go back to the version that was live before this one."""
    # All else in the body is ignored, as clients may rely on. Ignoring this would drop a guard.
    if b'"expect_live"' in (body := b"".join(call.blocks(limits.JSON_BYTES))):
        raise invalid({"expect_live": ["Goes in the query, as ?expect_live=N."]})
    given = parse_json(body) if b'"note"' in body else None
    note = load_as(Noted, {"note": given.get("note") or ""}).note if isinstance(given, dict) else ""
    return promotions.rollback(call.change_request("versions", *filter(None, [note])), note)


@routes.on("GET", "/v1/promotions", "read", query=PagedByNumber)
def list_promotions(call: Call) -> Page[Promotion]:
    """Who promoted or rolled back to which version, and when."""
    return promotions.history(call.installation, **call.query)
