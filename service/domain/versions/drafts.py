"""Prepares a version's weights, or none, to take a new policy."""

from msgspec.structs import replace

from service.domain.decisioning.policy import Policy
from service.domain.decisioning.policy_validation import check_policy
from service.domain.errors import Invalid
from service.domain.schema.document import SchemaDocument
from service.domain.schema.fields import Schema
from service.domain.schema.validation import schema_errors
from service.domain.training.options import TrainingOptions
from service.domain.training.registry import Metrics, Report
from service.domain.training.train import TrainedScorecard, TrainingData


def without_models(schema: SchemaDocument) -> TrainedScorecard:
    return TrainedScorecard(
        schema=schema,
        policy=Policy(),
        approval=None,
        line=None,
        profile={},
        warnings=(),
        options=TrainingOptions(holdout=0),
        data=TrainingData(0, 0, 0, 0, None, last_record_id=0, fingerprint="", installation=""),
        metrics=Metrics(None, None),
        report=Report("This version has no model. Its policy alone decides.", None, None, {}, {}),
    )


def readable_schema(weights: TrainedScorecard, current: Schema) -> Schema:
    """Returns all that a policy on these weights may read."""
    try:
        return Schema(_extended(weights, current, [*current.columns]))
    except Invalid:
        return weights.own_schema


def fitted_to(weights: TrainedScorecard, policy: Policy, current: Schema) -> TrainedScorecard:
    """Adds the fields of the current schema that the policy reads. Refuses an invalid policy."""
    schema = _extended(weights, current, [name for _, name in policy.names_read()])
    try:
        check_policy(policy, Schema(schema))
    except Invalid:
        # Against every field, a misspelt name gets a better suggestion.
        check_policy(policy, readable_schema(weights, current))
        raise
    before, after = (x.fields | (x.derived or {}) for x in (weights.schema, schema))
    # A changed field may code its values in another way, so drift can no longer be measured in it.
    profile = {name: x for name, x in weights.profile.items() if before[name] == after.get(name)}
    return replace(weights, schema=schema, profile=profile)


def _extended(weights: TrainedScorecard, current: Schema, names: list[str]) -> SchemaDocument:
    """Whatever the models read stays as it was trained. A field that is new is never scored."""
    own, requested = Schema(weights.schema), current.document.requested
    frozen = own.only(own.scored).columns if weights.models else {}
    uses = {name: field.use for name, field in current.columns.items()}
    if weights.models:
        uses = {name: x for name, x in uses.items() if x != "score" or name in own.columns}
    names = [name for name in names if name in uses]
    taken = current.only([*names, requested] if requested else names).document
    fields, derived = (
        {
            name: replace(spec, use="rules")
            if spec.use in (None, "score") and weights.models
            else spec
            for name, spec in specs.items()
            if name not in frozen
        }
        for specs in (taken.fields, taken.derived or {})
    )
    kept_derived = {n: x for n, x in (own.document.derived or {}).items() if n not in fields}
    # A column that was skipped may now hold one of these fields.
    is_stale = {header for header, x in own.headers.items() if x is None and fields}
    is_stale -= {header for header, x in current.headers.items() if x is None}
    columns = {h: x for h, x in (own.document.columns or {}).items() if h not in is_stale}
    columns |= {
        h: x for h, x in (current.document.columns or {}).items() if current.headers[h] in fields
    }
    document = replace(
        own.document,
        fields={n: x for n, x in own.document.fields.items() if n not in derived} | fields,
        derived=(kept_derived | derived) if derived or own.derived else own.document.derived,
        columns=columns if columns or is_stale else own.document.columns,
        requested=requested or own.document.requested,
    )
    if error := next(schema_errors(Schema(document)), None):
        (name, *_), message = error
        raise Invalid(
            "policy_misfit",
            f"The current schema and this version's disagree about {name}. {message} Train again.",
        )
    return document
