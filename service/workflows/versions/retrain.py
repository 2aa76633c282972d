"""From the stored records to a new version."""

from collections.abc import Iterator, Sequence
from typing import Any

from service.domain import limits
from service.domain.book.arrays import read_book
from service.domain.checks import Json
from service.domain.deciding.policy_validation import parse_policy
from service.domain.errors import Invalid
from service.domain.roles import Caller
from service.domain.schema.fields import Schema
from service.domain.training.fitting import train
from service.store import applicants, schemas, state, versions
from service.store.database import Connection
from service.workflows.cache import wait_for_caches
from service.workflows.installation import Installation
from service.workflows.versions import catalog, policy
from service.workflows.watcher import UNWATCHED, Watcher

_SHARE_FOR_READING = 0.3


def retrain(
    installation: Installation, caller: Caller, options: Json, watcher: Watcher = UNWATCHED
) -> Json:
    with installation.database.read() as connection:
        current = state.read(connection)
        schema = schemas.read(connection, current.schema_id)
        _carried_policy(connection, schema)
        compared = 1 + _measured_alike(connection, options)
        book = read_book(schema, _pages(connection, current.last_record_id, watcher))

    def progress(share: float) -> None:
        watcher.progress(_SHARE_FOR_READING + (1 - _SHARE_FOR_READING) * share)

    content = train(schema, book, options, compared, progress)
    content["data"]["installation"] = current.installation
    with installation.database.write() as connection:
        state.lock(connection)
        content["policy"] = _carried_policy(connection, schema)
        version = catalog.add(connection, caller, content, "training", options["note"])
        result = catalog.offer(connection, caller, version, options["promote"])
        result["warnings"] = version["warnings"]
        watcher.finish(connection, result)
    if result["promoted"]:
        wait_for_caches()
    return result


def _pages(connection: Connection, most: int, watcher: Watcher) -> Iterator[Sequence[Any]]:
    read = 0
    for page in applicants.pages(connection):
        read += len(page)
        watcher.progress(_SHARE_FOR_READING * read / max(most, read))
        yield page


def _carried_policy(connection: Connection, schema: Schema) -> Json:
    try:
        return parse_policy(policy.in_force(connection), schema)
    except Invalid as problem:
        raise Invalid(
            "policy_misfit",
            f"The policy in force does not fit the current schema. {problem.detail} "
            "Set and promote a policy that does, or restore the field.",
            problem.errors,
        ) from None


def _measured_alike(connection: Connection, options: Json) -> int:
    """Earlier trainings whose holdout shares rows with this one's."""
    return sum(
        summary["origin"] == "training"
        and summary["options"]["split"] == options["split"]
        and summary["options"]["holdout"] > 0
        for summary in versions.summaries(connection, limits.NUMBER, None).items
    )
