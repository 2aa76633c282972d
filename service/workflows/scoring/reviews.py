"""An officer's review of a prediction, which also becomes a historical record."""

from marshmallow import validate
from msgspec.structs import replace

from service.domain import clock
from service.domain.access import Caller
from service.domain.book.records import content_of, flat, named_identity
from service.domain.checks import Number, Shape, choice, invalid, load, note
from service.domain.deciding.prediction import RecordedPrediction, Review
from service.domain.errors import Conflict
from service.store import applicants, audit, predictions, schemas, state
from service.store.database import Connection
from service.workflows.book.records import put
from service.workflows.installation import Installation
from service.workflows.scoring.decisions import existing


class ReviewShape(Shape):
    decision = choice("approve", "decline", required=True)
    credit_line = Number(
        allow_none=True, load_default=None, validate=validate.Range(min=0, min_inclusive=False)
    )
    note = note(load_default="")


def add_review(
    installation: Installation, caller: Caller, prediction_id: str, body: object
) -> RecordedPrediction:
    review = Review(**load(ReviewShape(), body), officer=caller.name, created_at=clock.now())
    if review.decision == "decline" and review.credit_line is not None:
        raise invalid({"credit_line": ["A decline has no credit line."]})
    with installation.database.write() as connection:
        state.lock(connection)
        prediction = existing(connection, prediction_id)
        if prediction.review:
            officer = prediction.review.officer
            raise Conflict("already_reviewed", f"{officer} has reviewed this prediction already.")
        predictions.add_review(connection, prediction_id, review)
        _store_as_record(connection, prediction, review)
        audit.add(connection, caller, "prediction_reviewed", prediction_id=prediction_id)
    return replace(prediction, review=review)


def _store_as_record(
    connection: Connection, prediction: RecordedPrediction, review: Review
) -> None:
    schema, external_id = schemas.current(connection), prediction.external_id
    identity = named_identity(external_id) if external_id else f"review:{prediction.id}"
    record = {}
    # Requests often leave out who the person is, and erasure and monitoring need to know.
    if earlier := applicants.by_identity(connection, [identity]).get(identity):
        known = flat(earlier.content)
        if prediction.subject_id in (None, known["subject_id"]) or not known["subject_id"]:
            record = {name: known.get(name) for name in ("subject_id", *schema.monitored)}
    for name, value in prediction.input.items():
        # Records never contradict the current schema, which may be stricter than the version's.
        if value is not None and not (name in schema.fields and schema.fields[name].fault(value)):
            record[name] = value
    record["decided_at"], record["credit_line"] = review.created_at, review.credit_line
    put(connection, {identity: content_of(record | {"approved": review.decision == "approve"})})
