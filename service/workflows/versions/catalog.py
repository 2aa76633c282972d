"""Adds, lists and reads versions."""

import re
from collections.abc import Iterator, Sequence

from service.domain import clock
from service.domain.access import Caller
from service.domain.errors import NotFound
from service.domain.structs import AnyStruct, copy_as
from service.domain.text import quoted
from service.domain.training.train import TrainedScorecard
from service.domain.versions.formats import FORMAT
from service.domain.versions.points import PointsScorecard
from service.domain.versions.version import (
    ListedVersion,
    ModelVersion,
    Origin,
    VersionDetail,
    VersionSummary,
    lineages,
)
from service.files.scorecard_table import write_scorecard
from service.files.writer import TableFormat
from service.store import approvals, audit, keys, state, versions
from service.store.database import Connection
from service.store.paging import Page
from service.workflows.installation import Installation, reading
from service.workflows.worker_pools import WorkerPool, in_pool


def version_named(name: str) -> int | None:
    """Returns a version's number, or None for `live`."""
    if name != "live" and not re.fullmatch(r"[1-9][0-9]{0,9}", name):
        raise NotFound("unknown_version", f"A version is a number or live, not {quoted(name)}.")
    return None if name == "live" else int(name)


def add(
    connection: Connection,
    caller: Caller,
    scorecard: TrainedScorecard,
    origin: Origin,
    note: str,
    based_on: int | None = None,
) -> ModelVersion:
    """The caller holds the lock on the state."""
    version = copy_as(
        scorecard,
        ModelVersion,
        format=FORMAT,
        version=versions.latest_number(connection) + 1,
        created_at=clock.now(),
        created_by=caller.name,
        note=note,
        origin=origin,
        based_on=based_on,
    )
    versions.add(connection, version, keys.person_behind(connection, caller))
    audit.add(connection, caller, f"version_from_{origin}", version=version.version)
    return version


def _with_status(
    connection: Connection, found: Sequence[ModelVersion | VersionSummary], kind: type[AnyStruct]
) -> list[AnyStruct]:
    current, approved = state.read(connection), approvals.by_version(connection)
    return [
        copy_as(
            x,
            kind,
            live=x.version == current.live_version,
            allowed=x.version in current.allowed_versions,
            approvals=approved[x.version],
        )
        for x in found
    ]


def page(installation: Installation, limit: int, cursor: int | None = None) -> Page[ListedVersion]:
    with installation.database.read() as connection:
        found = versions.summaries(connection, limit, cursor)
        return Page(_with_status(connection, found.items, ListedVersion), found.next)


def read(installation: Installation, number: int | None) -> VersionDetail:
    version = installation.cache.version(number)
    with installation.database.read() as connection:
        return _with_status(connection, [version], VersionDetail)[0]


def first_with_weights(installation: Installation) -> dict[int, int]:
    """Maps each version to the first version that had its weights."""
    with installation.database.read() as connection:
        return lineages(versions.every_summary(connection))


# Reads the database, since a worker's cache may be slightly out of date.
live = reading(versions.live)


@in_pool(WorkerPool.EXPORTS)
def export_scorecard(
    installation: Installation, card: PointsScorecard, form: TableFormat
) -> Iterator[bytes]:
    yield from write_scorecard(card, form)
