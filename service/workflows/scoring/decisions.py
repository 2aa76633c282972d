"""Searches, reads, exports and replays recorded predictions."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

from msgspec.structs import replace

from service.domain import ids, limits
from service.domain.access import Caller
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.explanation import BY_AN_OFFICER, explain
from service.domain.decisioning.prediction import Prediction, PredictionFilters, RecordedPrediction
from service.domain.decisioning.replay import Replay, replay
from service.domain.decisioning.review_validation import with_outside_policy
from service.domain.errors import Erased, NotFound
from service.domain.schema.fields import IDS, Schema, unmonitored
from service.domain.schema.matrix import matrix_of
from service.files import decision_table
from service.files.writer import TableFormat, TablePage, write_table
from service.store import applications, keys, predictions, schemas, versions
from service.store.database import Connection
from service.store.paging import Page, page_of
from service.workflows.installation import Installation, reading
from service.workflows.worker_pools import WorkerPool, in_pool

AnyPrediction = TypeVar("AnyPrediction", bound=Prediction)


def erased() -> Erased:
    return Erased("erased", "This prediction's applicant has been erased.")


def own_only(caller: Caller) -> str | None:
    """Returns the caller's key id if they may read only their own predictions, or else None."""
    return None if caller.may("read") else caller.key_id


def existing(
    connection: Connection, prediction_id: str, key_id: str | None = None
) -> RecordedPrediction:
    is_id = re.match(ids.PATTERN, prediction_id)
    if not (found := predictions.read_many(connection, [prediction_id], key_id) if is_id else []):
        raise NotFound("unknown_prediction", "There is no prediction with this id.")
    if found[0] is None:
        raise erased()
    return found[0]


def read(
    installation: Installation, prediction_id: str, key_id: str | None = None
) -> RecordedPrediction:
    with installation.database.read() as connection:
        stored = existing(connection, prediction_id, key_id)
    return completed(stored, installation.cache.decider)


def with_horizon(found: AnyPrediction, decider_of: Callable[[int], Decider]) -> AnyPrediction:
    if found.default_probability is None:
        return found
    return replace(found, horizon_months=decider_of(found.model_version).scorecard.horizon_months)


def completed(
    found: RecordedPrediction, decider_of: Callable[[int], Decider]
) -> RecordedPrediction:
    """Adds the keys that are not stored, because they follow from the prediction's version."""
    return with_outside_policy(with_horizon(found, decider_of), decider_of)


def as_seen_by(
    installation: Installation, caller: Caller, found: Sequence[RecordedPrediction]
) -> list[RecordedPrediction]:
    """Removes the notes or the monitored values that the caller's role may not read."""
    if not caller.may("read"):
        return [x.without_notes() for x in found]
    if caller.may("monitored"):
        return list(found)
    with installation.database.read() as connection:
        current = schemas.current(connection)
    shown = {
        number: {*IDS, *unmonitored(current, installation.cache.decider(number).schema)}
        for number in {x.model_version for x in found}
    }
    return [
        replace(
            x,
            input={
                name: value for name, value in x.input.items() if name in shown[x.model_version]
            },
        )
        for x in found
    ]


def last_reviewed(
    installation: Installation, external_id: str, other_than: str
) -> RecordedPrediction | None:
    reviewed = PredictionFilters(external_id=external_id, reviewed_since="1970")
    return next((x for x in search(installation, reviewed, 2).items if x.id != other_than), None)


def loan_of(installation: Installation, external_id: str) -> RecordedPrediction | None:
    """Returns the application's earliest final approval."""
    with installation.database.read() as connection:
        found = applications.read(connection, [external_id]).get(external_id)
    return read(installation, found.approval_id) if found and found.approval_id else None


@reading
def sender_of(connection: Connection, prediction_id: str) -> str | None:
    """Returns the name of the user or the stored key that sent the prediction."""
    return keys.name_of(connection, *predictions.sender_key_ids(connection, prediction_id))


def explained(
    installation: Installation, prediction_id: str, key_id: str | None = None
) -> RecordedPrediction:
    stored = read(installation, prediction_id, key_id)
    decider = installation.cache.decider(stored.model_version)
    [found] = explain(decider, matrix_of(decider.schema, [stored.input]), [stored])
    if found.review and found.review.decision == "decline" and found.decision != "decline":
        return replace(found, would_change_text=BY_AN_OFFICER)
    return found


def replayed(installation: Installation, prediction_id: str) -> Replay:
    stored = read(installation, prediction_id)
    return replay(stored, installation.cache.decider(stored.model_version))


def search(
    installation: Installation, filters: PredictionFilters, limit: int, cursor: str | None = None
) -> Page[RecordedPrediction]:
    """Returns the matching predictions, newest first."""
    return _page(
        installation, limit, lambda x: predictions.newest_ids(x, filters, limit + 1, cursor)
    )


def waiting(
    installation: Installation, limit: int, cursor: str | None = None
) -> Page[RecordedPrediction]:
    """Returns the referrals that await an officer, oldest first."""
    return _page(installation, limit, lambda x: predictions.oldest_waiting(x, limit + 1, cursor))


def _page(
    installation: Installation, limit: int, ids_in: Callable[[Connection], list[str]]
) -> Page[RecordedPrediction]:
    with installation.database.read() as connection:
        page = page_of(ids_in(connection), limit, str)
        found = predictions.read_many(connection, page.items)
    return Page([completed(x, installation.cache.decider) for x in found if x], page.next)


@in_pool(WorkerPool.EXPORTS)
def export(
    installation: Installation, caller: Caller, filters: PredictionFilters, form: TableFormat
) -> Iterator[bytes]:
    """Yields the matching predictions as a file, from one snapshot."""

    def pages() -> Iterator[TablePage]:
        cursor, decider_of = None, deciders(connection)
        while page := predictions.newest_ids(connection, filters, limits.PAGE_ROWS, cursor):
            cursor, found = page[-1], filter(None, predictions.read_many(connection, page))
            seen = (x if caller.may("read") else x.without_notes() for x in found)
            yield decision_table.page_of(columns, [completed(x, decider_of) for x in seen])

    with installation.database.snapshot() as connection:
        used = (versions.read(connection, n).schema for n in predictions.versions_used(connection))
        sources = [schemas.current(connection), *map(Schema, used)]
        names = list(dict.fromkeys(name for source in sources for name in source.fields))
        if not caller.may("monitored"):
            names = list(filter(unmonitored(*sources).__contains__, names))
        columns = decision_table.recorded_columns(names, sources)
        yield from write_table(decision_table.heading_of(columns), pages(), form)


def deciders(connection: Connection) -> Callable[[int], Decider]:
    """Looks up deciders through this connection, because the cache would take a second one."""
    return lru_cache(16)(lambda number: Decider(versions.read(connection, number)))


queue_length = reading(predictions.queue_length)
