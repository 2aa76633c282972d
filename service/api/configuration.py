"""The schema and the lending policy."""

from service.api import replies
from service.api.call import Call
from service.api.routes import Routes
from service.api.uploads import FILE_CONTENT, upload
from service.domain.checks import Json
from service.domain.deciding.policy_validation import PolicyShape
from service.files.inference import infer_schema
from service.files.reader import FormatShape
from service.workflows.book import schema
from service.workflows.versions import policy

routes = Routes("configuration")


@routes.on("GET", "/v1/schema", "read", replies={200: replies.SCHEMA})
def read_schema(call: Call) -> Json:
    """The schema for new records and the next training."""
    return schema.current(call.installation).document


@routes.on("PUT", "/v1/schema", "admin", body=replies.SCHEMA, replies={200: replies.SCHEMA})
def set_schema(call: Call) -> Json:
    """Replace the schema, unless stored values contradict the new one."""
    return schema.change(call.installation, call.caller, call.json())


@routes.on(
    "POST",
    "/v1/schema/infer",
    "admin",
    query=FormatShape,
    content=FILE_CONTENT,
    replies={200: replies.shaped(schema=replies.SCHEMA, notes=[str])},
)
def propose_schema(call: Call) -> Json:
    """Propose a schema for a file. Nothing is changed."""
    with upload(call, FormatShape) as (path, options):
        document, notes = infer_schema(path, options)
    return {"schema": document, "notes": notes}


@routes.on("GET", "/v1/policy", "read", replies={200: replies.OBJECT})
def read_policy(call: Call) -> Json:
    """The live version's policy."""
    return policy.read(call.installation)


@routes.on(
    "PUT",
    "/v1/policy",
    "admin",
    body=PolicyShape,
    replies={200: replies.shaped(model_version=(int, None), policy=replies.OBJECT)},
)
def set_policy(call: Call) -> Json:
    """Make a version of the live weights with this policy, to compare and promote."""
    return policy.change(call.installation, call.caller, call.json())
