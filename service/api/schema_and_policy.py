"""The routes for the schema and the lending policy."""

from typing import Annotated

from marshmallow import validate
from msgspec import Meta, convert

from service.api.call import IDEMPOTENCY_HEADER, Call
from service.api.queries import ExpectedLive
from service.api.routes import Routes
from service.api.uploads import upload
from service.domain.book.imports import ProposalOptions
from service.domain.decisioning.policy import Policy
from service.domain.schema.document import DEFAULT_SCHEMA, SchemaDocument
from service.domain.schema.validation import parse_schema
from service.domain.structs import as_json, copy_as
from service.domain.validation import Whole, validation_schema_for
from service.domain.warnings import WarningMessage
from service.files.proposal.propose import Proposal
from service.workflows.book import proposals, schema
from service.workflows.versions import policy

routes = Routes("configuration")

ProposalQuery = validation_schema_for(ProposalOptions, "map", "ignore_unknown", "status")


class PolicyQuery(ExpectedLive):
    on = Whole(
        validate=validate.Range(0, 2**31 - 1),
        metadata={"description": "The version whose weights to use. 0 stands for no model."},
    )


class SavedSchema(SchemaDocument, frozen=True):
    # Left out if there are none.
    warnings: tuple[WarningMessage, ...] = ()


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
def set_schema(call: Call) -> SavedSchema:
    """Replace the schema, unless stored values contradict the new one."""
    before, new = schema.of_stored_book(call.installation), parse_schema(call.json())
    schema.change(call.change_request(), new)
    return copy_as(new.document, SavedSchema, warnings=schema.unit_warnings(before, new))


@routes.on("POST", "/v1/schema/infer", "admin", query=ProposalQuery, takes_file=True)
def propose_schema(call: Call) -> Proposal:
    """Propose a schema for a file, extending the stored book's. Nothing is changed."""
    with upload(call, ProposalQuery) as (path, given):
        return proposals.propose(call.installation, path, convert(given, ProposalOptions))


@routes.on("GET", "/v1/policy", "read")
def read_policy(call: Call) -> Policy:
    """The live version's policy."""
    return policy.read(call.installation)


@routes.on(
    "PUT",
    "/v1/policy",
    "admin",
    query=PolicyQuery,
    body=validation_schema_for(Policy),
    headers=IDEMPOTENCY_HEADER,
)
def set_policy(call: Call) -> policy.SavedPolicy:
    """Make a version of the live weights with this policy, to compare and promote."""
    request = call.change_request("versions", body := call.json())
    return policy.change(request, body, call.query.get("on"))
