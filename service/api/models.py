"""Versions, the jobs that make them, and which one is live."""

from service.api import replies
from service.api.call import Call, Reply, json_reply
from service.api.queries import PagedById, PagedByNumber
from service.api.routes import Routes
from service.domain.checks import Flag, Json, Shape, choice, load
from service.domain.training.options import RetrainShape
from service.reports.card import model_card
from service.workflows.jobs import queue as jobs
from service.workflows.oversight.compare import compare
from service.workflows.versions import catalog
from service.workflows.versions.catalog import version_named

routes = Routes("models")


class PromoteShape(Shape):
    force = Flag(load_default=False)


class ExportQuery(Shape):
    format = choice("json", "sql")


@routes.on("POST", "/v1/admin/retrain", "admin", body=RetrainShape, replies={202: replies.JOB})
def retrain(call: Call) -> Reply:
    """Start a job that trains a new version on the stored records."""
    job = jobs.queue_retrain(call.installation, call.caller, call.json(optional=True))
    return json_reply(job, 202, f"/v1/jobs/{job['id']}")


@routes.on("GET", "/v1/jobs", "read", query=PagedById, replies={200: replies.page(replies.JOB)})
def list_jobs(call: Call) -> Json:
    """Jobs, newest first."""
    return jobs.page(call.installation, **call.query)._asdict()


@routes.on("GET", "/v1/jobs/<id>", "read", replies={200: replies.JOB})
def read_job(call: Call, id: str) -> Json:
    """How a job is going, or how it ended."""
    return jobs.read(call.installation, id)


@routes.on(
    "GET", "/v1/models", "read", query=PagedByNumber, replies={200: replies.page(replies.SUMMARY)}
)
def list_versions(call: Call) -> Json:
    """Versions, newest first."""
    return catalog.page(call.installation, **call.query)._asdict()


@routes.on("GET", "/v1/models/<version>", "read", replies={200: replies.VERSION})
def read_version(call: Call, version: str) -> Json:
    """All that a version holds. `live` stands for the live one."""
    return catalog.read(call.installation, version_named(version))


@routes.on(
    "GET", "/v1/models/<version>/export", "read", query=ExportQuery, replies={200: replies.OBJECT}
)
def export_version(call: Call, version: str) -> Reply | Json:
    """A version as a file for another installation, or its two signals as SQL."""
    number = version_named(version)
    if call.query.get("format") == "sql":
        sql = catalog.export_sql(call.installation, number)
        return Reply(sql.encode(), media_type="text/plain; charset=utf-8")
    return catalog.export_json(call.installation, number)


@routes.on("GET", "/v1/models/<version>/card", "read", replies={200: None})
def card(call: Call, version: str) -> Reply:
    """The version's model card, as one HTML page."""
    page = model_card(call.installation.cache.decider(version_named(version)))
    return Reply(page.encode(), media_type="text/html; charset=utf-8")


@routes.on("GET", "/v1/models/<version>/compare/<other>", "read", replies={200: replies.COMPARISON})
def compare_versions(call: Call, version: str, other: str) -> Json:
    """What would change if the other version took this one's place."""
    return compare(call.installation, version_named(version), version_named(other))


@routes.on(
    "POST", "/v1/admin/models/import", "admin", body=replies.OBJECT, replies={201: replies.ADDED}
)
def import_version(call: Call) -> Reply:
    """Add a version that another installation exported."""
    added = catalog.import_version(call.installation, call.caller, call.json())
    return json_reply(added, 201, f"/v1/models/{added['model_version']}")


@routes.on(
    "POST",
    "/v1/admin/models/<version>/promote",
    "admin",
    body=PromoteShape,
    replies={200: replies.SWITCH},
)
def promote(call: Call, version: str) -> Json:
    """Make a version live."""
    number = call.installation.cache.number(version_named(version))
    force = load(PromoteShape(), call.json(optional=True))["force"]
    return catalog.promote(call.installation, call.caller, number, force)


@routes.on("POST", "/v1/admin/rollback", "admin", replies={200: replies.SWITCH})
def rollback(call: Call) -> Json:
    """Go back to the version that was live before this one."""
    return catalog.rollback(call.installation, call.caller)


@routes.on(
    "GET",
    "/v1/promotions",
    "read",
    query=PagedByNumber,
    replies={200: replies.page(replies.shaped(action=str, version=int, actor=str, at=str))},
)
def list_promotions(call: Call) -> Json:
    """Who promoted or rolled back to which version, and when."""
    return catalog.history(call.installation, **call.query)._asdict()
