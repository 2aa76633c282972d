"""Adds, lists and reads versions."""

import re

from service.domain import clock
from service.domain.access import Caller
from service.domain.errors import NotFound
from service.domain.structs import copy_as
from service.domain.text import quoted
from service.domain.training.train import TrainedScorecard
from service.domain.versions.formats import FORMAT
from service.domain.versions.version import (
    ListedVersion,
    ModelVersion,
    Origin,
    VersionDetail,
    lineages,
)
from service.store import audit, state, versions
from service.store.database import Connection
from service.store.paging import Page
from service.workflows.installation import Installation, reading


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
    versions.add(connection, version)
    audit.add(connection, caller, f"version_from_{origin}", version=version.version)
    return version


def page(installation: Installation, limit: int, cursor: int | None = None) -> Page[ListedVersion]:
    with installation.database.read() as connection:
        current = state.read(connection)
        found = versions.summaries(connection, limit, cursor)
    live, allowed = current.live_version, current.allowed_versions
    items = [
        copy_as(x, ListedVersion, live=x.version == live, allowed=x.version in allowed)
        for x in found.items
    ]
    return Page(items, found.next)


def read(installation: Installation, number: int | None) -> VersionDetail:
    version = installation.cache.version(number)
    live, allowed = installation.cache.live_version, installation.cache.state.allowed_versions
    return copy_as(
        version, VersionDetail, live=version.version == live, allowed=version.version in allowed
    )


def first_with_weights(installation: Installation) -> dict[int, int]:
    """Maps each version to the first version that had its weights."""
    with installation.database.read() as connection:
        return lineages(versions.every_summary(connection))


# Reads the database, since a worker's cache may be slightly out of date.
live = reading(versions.live)
