"""Which version is live: promotion, rollback, and their history."""

from service.domain.access import Caller
from service.domain.checks import listed
from service.domain.errors import Conflict
from service.domain.training.warnings import BLOCKING
from service.domain.versions.changes import Switch, changes, newly_required
from service.domain.versions.version import ModelVersion, NewVersion, Promotion
from service.store import audit, state, versions
from service.store.database import Connection
from service.store.paging import Page
from service.workflows.cache import wait_for_caches
from service.workflows.installation import Installation


def history(installation: Installation, limit: int, cursor: int | None = None) -> Page[Promotion]:
    with installation.database.read() as connection:
        return versions.history(connection, limit, cursor)


def _switch(
    connection: Connection, caller: Caller, number: int, action: str, rolls_back_to: int | None
) -> Switch:
    before, after = versions.live(connection), versions.read(connection, number)
    previous = before.version if before else None
    if previous != number:
        versions.make_live(connection, number, action, caller.name, rolls_back_to)
        audit.add(connection, caller, action, version=number, previous_version=previous)
    return Switch(number, previous, changes(before, after, state.read(connection).first_policy))


def _promote(connection: Connection, caller: Caller, version: ModelVersion, force: bool) -> Switch:
    before = versions.live(connection)
    if before and not force and (needed := newly_required(before, version)):
        raise Conflict(
            "newly_required_fields",
            f"Version {version.version} requires {listed(needed)}, which the live version does "
            "not, so today's clients would be refused. Update them first, then promote with "
            '--force (over HTTP, {"force": true}).',
            {name: ["Is newly required."] for name in needed},
        )
    last = versions.step(connection)
    return _switch(connection, caller, version.version, "promote", last.id if last else None)


def promote_if_due(
    connection: Connection, caller: Caller, version: ModelVersion, wanted: bool
) -> NewVersion:
    """Make a new version live if that was asked for, or if it is the first and is sound."""
    if not wanted:
        if state.read(connection).live_version:
            return NewVersion(version.version, False, None)
        if codes := sorted({warning.code for warning in version.warnings} & BLOCKING):
            return NewVersion(version.version, False, f"It has the warning {listed(codes)}.")
    try:
        _promote(connection, caller, version, force=False)
    except Conflict as conflict:
        return NewVersion(version.version, False, conflict.detail)
    return NewVersion(version.version, True, None)


def promote(installation: Installation, caller: Caller, number: int, force: bool = False) -> Switch:
    with installation.database.write() as connection:
        state.lock(connection)
        result = _promote(connection, caller, versions.read(connection, number), force)
    wait_for_caches()
    return result


def rollback(installation: Installation, caller: Caller) -> Switch:
    """Undo the last promotion that still stands, so that rolling back again goes further back."""
    with installation.database.write() as connection:
        state.lock(connection)
        last = versions.step(connection)
        if not (
            last and last.rolls_back_to and (to := versions.step(connection, last.rolls_back_to))
        ):
            raise Conflict("nothing_to_roll_back", "No version was live before this one.")
        result = _switch(connection, caller, to.version, "rollback", to.rolls_back_to)
    wait_for_caches()
    return result
