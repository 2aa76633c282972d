"""Prepares a version's weights, or none, to take a new policy."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from service.domain.decisioning.policy import Policy
from service.domain.decisioning.policy_validation import check_policy
from service.domain.errors import Invalid
from service.domain.schema.document import SchemaDocument
from service.domain.schema.fields import Schema
from service.domain.schema.validation import schema_errors
from service.domain.structs import Json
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
        check_policy(policy, Schema(schema), current.scope.barred)
    except Invalid:
        # Against every field, a misspelt name gets a better suggestion.
        check_policy(policy, readable_schema(weights, current), current.scope.barred)
        raise
    before, after = (x.fields | (x.derived or {}) for x in (weights.schema, schema))
    # A changed field may code its values in another way, so drift can no longer be measured in it.
    profile = {name: x for name, x in weights.profile.items() if before[name] == after.get(name)}
    return replace(weights, schema=schema, profile=profile)


def _extended(weights: TrainedScorecard, current: Schema, names: list[str]) -> SchemaDocument:
    """Whatever the models read stays as it was trained. A field that is new is never scored."""
    own, requested = Schema(weights.schema), current.document.requested
    frozen = own.only(own.scored).columns if weights.models else {}
    # A field that only an earlier draft added leaves with the current schema's.
    lasting = {*frozen, *weights.profile, *current.columns, *names}
    kept = own.only(x for x in own.columns if x in lasting or not weights.makes_offers).document
    uses = {name: field.use for name, field in current.columns.items()}
    if weights.models:
        uses = {name: x for name, x in uses.items() if x != "score" or name in own.columns}
    names = [name for name in names if name in uses]
    taken = current.only([*names, requested] if requested else names).document

    def changed(specs: Mapping[str, Any] | None) -> Json:
        return {
            name: replace(x, use="rules") if weights.models and x.use in (None, "score") else x
            for name, x in (specs or {}).items()
            if name not in frozen
        }

    fields, stated = kept.fields | changed(taken.fields), own.document.requested
    derived = (kept.derived or {}) | changed(taken.derived)
    document = replace(
        own.document,
        fields=fields,
        derived=derived if derived or own.derived else own.document.derived,
        columns=_columns(own, current, fields),
        # An imported version may ask for an amount that the current schema has never had.
        requested=requested
        or (stated if stated in fields and stated not in current.fields else None),
    )
    if error := next(schema_errors(Schema(document)), None):
        (name, *_), message = error
        raise Invalid(
            "policy_misfit",
            f"The current schema and this version's disagree about {name}. {message} Train again.",
        )
    return document


def _columns(own: Schema, current: Schema, fields: Json) -> Json | None:
    """A column that was skipped may now hold a new field."""
    added, gone = fields.keys() - own.fields.keys(), own.fields.keys() - fields.keys()
    if not (added or gone):
        return own.document.columns
    columns = {
        header: x
        for header, x in (own.document.columns or {}).items()
        if own.headers[header] not in gone
        and (x is not None or current.headers.get(header, "") is None)
    }
    stated = (current.document.columns or {}).items()
    return columns | {header: x for header, x in stated if current.headers[header] in added} or None
