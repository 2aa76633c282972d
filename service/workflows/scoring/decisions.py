"""The record of decisions: search, read, replay and review."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from marshmallow import validate

from service.domain import clock, ids, limits
from service.domain.book.records import content_of, flat, named_identity
from service.domain.checks import (
    Flag,
    Json,
    Moment,
    Number,
    Shape,
    Text,
    choice,
    invalid,
    load,
    note,
    version_number,
)
from service.domain.deciding.explanation import explain
from service.domain.errors import Conflict, NotFound
from service.domain.roles import Caller
from service.domain.schema.fields import IDS
from service.domain.schema.matrix import matrix_of
from service.files.writer import ANSWER_COLUMNS, answer_cells, csv_text
from service.store import applicants, audit, predictions, schemas, state, versions
from service.store.database import Connection
from service.store.paging import Page, page_of
from service.workflows.book.records import put
from service.workflows.installation import Installation
from service.workflows.scoring.retries import as_answered


class SearchShape(Shape):
    external_id = Text()
    subject_id = Text()
    version = version_number()
    decision = choice("approve", "decline", "refer")
    since = Moment(metadata={"description": "From this date or moment on."})
    until = Moment(metadata={"description": "Before this date or moment."})
    awaiting_review = Flag(metadata={"description": "Only the referrals still in the queue."})
    cursor = Text()


class ReviewShape(Shape):
    decision = choice("approve", "decline", required=True)
    credit_line = Number(
        allow_none=True, load_default=None, validate=validate.Range(min=0, min_inclusive=False)
    )
    note = note(load_default="")


def _whole(row: Json) -> Json:
    return as_answered(row) | {name: row[name] for name in ("subject_id", "input", "review")}


def _read(connection: Connection, prediction_id: str) -> Json:
    is_id = re.match(ids.PATTERN, prediction_id)
    if not (rows := predictions.read_many(connection, [prediction_id]) if is_id else []):
        raise NotFound("unknown_prediction", "There is no prediction with this id.")
    return _whole(rows[0])


def read(installation: Installation, prediction_id: str) -> Json:
    with installation.database.read() as connection:
        return _read(connection, prediction_id)


def explained(installation: Installation, prediction_id: str) -> Json:
    prediction = read(installation, prediction_id)
    decider = installation.cache.decider(prediction["model_version"])
    explain(decider, matrix_of(decider.schema, [prediction["input"]]), [prediction])
    return prediction


def search(
    installation: Installation, filters: Json, limit: int, cursor: str | None = None
) -> Page:
    """The newest first."""
    with installation.database.read() as connection:
        found = predictions.newest_ids(connection, filters, limit + 1, cursor)
        page = page_of(predictions.read_many(connection, found), "id", limit)
    return Page([_whole(row) for row in page.items if row["answer"]], page.next)


def export(installation: Installation, filters: Json) -> Iterator[str]:
    with installation.database.read() as connection:
        answering = predictions.versions_used(connection)
        sources = [schemas.current(connection).document]
        sources += [versions.read(connection, number)["schema"] for number in answering]
    names = list(dict.fromkeys(name for source in sources for name in source["fields"]))
    heading = ("id", "created_at", *IDS)
    reviewed = ("decision", "credit_line", "officer", "note")

    def pages() -> Iterator[Sequence[Sequence[Any]]]:
        inputs = [f"input.{name}" for name in names]
        yield [[*heading, *ANSWER_COLUMNS, *(f"review.{name}" for name in reviewed), *inputs]]
        cursor = None
        while True:
            items, cursor = search(installation, filters, limits.PAGE_ROWS, cursor)
            yield [
                [
                    *map(item.get, heading),
                    *answer_cells(item),
                    *map((item["review"] or {}).get, reviewed),
                    *map(item["input"].get, names),
                ]
                for item in items
            ]
            if not cursor:
                return

    return csv_text(pages())


def replay(installation: Installation, prediction_id: str) -> Json:
    stored = read(installation, prediction_id)
    decider = installation.cache.decider(stored["model_version"])
    [replayed] = decider.decide(matrix_of(decider.schema, [stored["input"]]))
    recorded = {name: stored[name] for name in replayed}
    differences = [name for name in replayed if not _same(recorded[name], replayed[name])]
    return {
        "id": prediction_id,
        "model_version": stored["model_version"],
        "matches": not differences,
        "differences": differences,
        "recorded": recorded,
        "replayed": replayed,
    }


def _same(recorded: Any, replayed: Any) -> bool:
    # Another processor may round a logarithm or a sum differently in the last bits.
    if type(recorded) is float and type(replayed) is float:
        return abs(recorded - replayed) <= 1e-11 * max(abs(recorded), 1)
    return bool(recorded == replayed)


def review(installation: Installation, caller: Caller, prediction_id: str, body: object) -> Json:
    verdict = load(ReviewShape(), body)
    if verdict["decision"] == "decline" and verdict["credit_line"] is not None:
        raise invalid({"credit_line": ["A decline has no credit line."]})
    verdict |= {"officer": caller.name, "created_at": clock.now()}
    with installation.database.write() as connection:
        state.lock(connection)
        prediction = _read(connection, prediction_id)
        if prediction["review"]:
            officer = prediction["review"]["officer"]
            raise Conflict("already_reviewed", f"{officer} has reviewed this prediction already.")
        predictions.add_review(connection, prediction_id, verdict)
        _store_as_record(connection, prediction, verdict)
        audit.add(connection, caller, "prediction_reviewed", prediction_id=prediction_id)
    return prediction | {"review": verdict}


def _store_as_record(connection: Connection, prediction: Json, verdict: Json) -> None:
    schema, external_id = schemas.current(connection), prediction["external_id"]
    identity = named_identity(external_id) if external_id else f"review:{prediction['id']}"
    record = {}
    # Requests often leave out who the person is, and erasure and monitoring need to know.
    if earlier := applicants.by_identity(connection, [identity]).get(identity):
        known = flat(earlier.content)
        if prediction["subject_id"] in (None, known["subject_id"]) or not known["subject_id"]:
            record = {name: known.get(name) for name in ("subject_id", *schema.monitored)}
    for name, value in prediction["input"].items():
        # Records never contradict the current schema, which may be stricter than the version's.
        if value is not None and not (name in schema.fields and schema.fields[name].fault(value)):
            record[name] = value
    record["decided_at"], record["credit_line"] = verdict["created_at"], verdict["credit_line"]
    put(connection, {identity: content_of(record | {"approved": verdict["decision"] == "approve"})})
