"""The demo's schema and its worked policy."""

from functools import cache
from importlib.resources import files

from msgspec import json
from msgspec.structs import replace

from service.domain.decisioning.policy import Policy
from service.domain.schema.document import DEFAULT_SCHEMA, FieldSpec
from service.domain.warnings import warning

DEMO_SCHEMA = replace(
    DEFAULT_SCHEMA,
    fields=DEFAULT_SCHEMA.fields
    | {
        "loan_amount": FieldSpec("number", min=0, required=False, use="rules"),
        "term_months": FieldSpec("integer", min=6, max=84, required=False, use="rules"),
    },
    requested="loan_amount",
)
DEMO_POLICY_DROPPED = warning(
    "policy_dropped", "The demo's policy was not carried to this version. Set a policy of your own."
)


@cache
def demo_policy() -> Policy:
    return json.decode(files(__package__).joinpath("demo_policy.json").read_bytes(), type=Policy)
