"""Monitoring, the audit log, erasure and keys."""

from service.api import replies
from service.api.call import Call, Reply, json_reply
from service.api.queries import PagedByNumber
from service.api.routes import Routes
from service.domain.checks import Json
from service.workflows.access import keys as access
from service.workflows.oversight.erase import EraseShape, erase
from service.workflows.oversight.monitoring import WindowShape, monitor

routes = Routes("oversight")


@routes.on("GET", "/v1/monitoring", "read", query=WindowShape, replies={200: replies.MONITORING})
def monitoring(call: Call) -> Json:
    """Drift, decision rates and rates by group."""
    return monitor(call.installation, **call.query)


@routes.on(
    "GET",
    "/v1/audit",
    "read",
    query=PagedByNumber,
    replies={
        200: replies.page(replies.shaped(at=str, actor=str, action=str, detail=replies.OBJECT))
    },
)
def audit_log(call: Call) -> Json:
    """Who changed what, newest first."""
    return access.audit_log(call.installation, **call.query)._asdict()


@routes.on(
    "POST",
    "/v1/admin/erase",
    "admin",
    body=EraseShape,
    replies={200: replies.shaped(records=int, predictions=int, reviews=int)},
)
def erase_applicant(call: Call) -> Json:
    """Erase an application or a person from records, predictions and reviews."""
    return erase(call.installation, call.caller, call.json())


@routes.on("GET", "/v1/admin/keys", "admin", replies={200: replies.page(replies.KEY)})
def list_keys(call: Call) -> Json:
    """Every stored key, without its secret."""
    return {"items": access.list_keys(call.installation), "next": None}


@routes.on("POST", "/v1/admin/keys", "admin", body=access.KeyShape, replies={201: replies.KEY})
def create_key(call: Call) -> Reply:
    """Make a key. Its secret is in this reply, as `key`, and nowhere else."""
    return json_reply(access.create_key(call.installation, call.caller, call.json()), 201)


@routes.on("DELETE", "/v1/admin/keys/<id>", "admin", replies={204: None})
def revoke_key(call: Call, id: str) -> Reply:
    """Revoke a key, on every replica."""
    access.revoke_key(call.installation, call.caller, id)
    return Reply(b"", 204)
