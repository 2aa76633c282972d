"""The schema and the lending policy."""

from typing import Annotated

from msgspec import Meta

from service.api.call import RETRY_HEADER, Call
from service.api.queries import ExpectedLive
from service.api.routes import Routes
from service.api.uploads import upload
from service.domain.book.imports import FormatShape
from service.domain.deciding.policy import Policy
from service.domain.deciding.policy_validation import PolicyShape
from service.domain.schema.document import DEFAULT_SCHEMA, SchemaDocument
from service.domain.schema.validation import parse_schema
from service.domain.structs import as_json
from service.files.inference import Proposal, infer_schema
from service.workflows.book import schema
from service.workflows.versions import policy

routes = Routes("configuration")


@routes.on("GET", "/v1/schema", "read")
def read_schema(call: Call) -> SchemaDocument:
    """The schema for new records and the next training."""
    return schema.current(call.installation).document


@routes.on(
    "PUT",
    "/v1/schema",
    "admin",
    body=Annotated[SchemaDocument, Meta(examples=[as_json(DEFAULT_SCHEMA)])],
)
def set_schema(call: Call) -> SchemaDocument:
    """Replace the schema, unless stored values contradict the new one."""
    schema.change(call.installation, call.caller, new := parse_schema(call.json()))
    return new.document


@routes.on("POST", "/v1/schema/infer", "admin", query=FormatShape, takes_file=True)
def propose_schema(call: Call) -> Proposal:
    """Propose a schema for a file. Nothing is changed."""
    with upload(call, FormatShape) as (path, options):
        return infer_schema(path, options)


@routes.on("GET", "/v1/policy", "read")
def read_policy(call: Call) -> Policy:
    """The live version's policy."""
    return policy.read(call.installation)


@routes.on("PUT", "/v1/policy", "admin", query=ExpectedLive, body=PolicyShape, headers=RETRY_HEADER)
def set_policy(call: Call) -> policy.SavedPolicy:
    """Make a version of the live weights with this policy, to compare and promote."""
    retry = call.retry("versions", body := call.json())
    return policy.change(call.installation, call.caller, body, **call.query, retry=retry)
