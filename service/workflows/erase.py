"""Erase an application or a person, everywhere."""

from datetime import UTC, datetime

from dateutil.relativedelta import relativedelta

from service.domain import clock
from service.domain.checks import Flag, Json, Shape, Text, load
from service.domain.errors import Conflict, Invalid
from service.domain.records import named_identity
from service.domain.roles import Caller
from service.store import applicants, audit, predictions, state
from service.store.applicants import Stored
from service.store.database import Connection
from service.workflows.installation import Installation


class EraseShape(Shape):
    external_id = Text()
    subject_id = Text()
    force = Flag(load_default=False)


def erase(installation: Installation, caller: Caller, body: object) -> Json:
    asked = load(EraseShape(), body)
    external_id, subject_id = asked.get("external_id"), asked.get("subject_id")
    if (external_id is None) == (subject_id is None):
        raise Invalid("invalid_values", "Give either external_id or subject_id.")
    months = installation.settings.retention_months
    retained_from = clock.stamp(datetime.now(UTC) - relativedelta(months=months))
    with installation.database.write() as connection:
        state.lock(connection)
        identities, records, answered = _traces(connection, external_id, subject_id)
        moments = [record.content.decided_at or record.stored_at for record in records]
        moments += [prediction["created_at"] for prediction in answered]
        retained = sum(moment > retained_from for moment in moments)
        if retained and not asked["force"]:
            raise Conflict(
                "retention_period",
                f"{retained} of these records and predictions are under {months} months old, and "
                'must be kept. To erase them anyway, give --force (over HTTP, "force": true).',
            )
        applicants.delete(connection, identities)
        if subject_id:
            applicants.delete_subject(connection, subject_id)
        reviews = predictions.erase(connection, [prediction["id"] for prediction in answered])
        erased = {"records": len(records), "predictions": len(answered), "reviews": reviews}
        by = "subject_id" if subject_id else "external_id"
        audit.add(connection, caller, "erased", by=by, within_retention=bool(retained), **erased)
    installation.database.flush_log()
    return erased


def _traces(
    connection: Connection, external_id: str | None, subject_id: str | None
) -> tuple[list[str], list[Stored], list[Json]]:
    """A person's applications count even where a record or a request did not name the person."""
    records = applicants.of_subject(connection, subject_id) if subject_id else []
    answered = predictions.belonging_to(
        connection, "subject_id", [subject_id] if subject_id else []
    )
    named = {external_id, *(r.content.external_id for r in records)}
    names = [name for name in named | {p["external_id"] for p in answered} if name]
    identities = [named_identity(name) for name in names]
    records += applicants.by_identity(connection, identities).values()
    answered += predictions.belonging_to(connection, "external_id", names)
    return (
        identities,
        list({record.id: record for record in records}.values()),
        list({prediction["id"]: prediction for prediction in answered}.values()),
    )
