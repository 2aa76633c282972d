"""Versions: list, read, add, promote, roll back, and carry between installations."""

import re

from service.domain import clock
from service.domain.checks import Json, listed, shown
from service.domain.errors import Conflict, NotFound
from service.domain.roles import Caller
from service.domain.training.warnings import BLOCKING
from service.domain.versions import formats
from service.domain.versions.changes import changes, newly_required
from service.domain.versions.sql_export import to_sql
from service.store import applicants, audit, schemas, state, versions
from service.store.database import Connection
from service.store.paging import Page
from service.workflows.cache import wait_for_caches
from service.workflows.installation import Installation

_SUMMARY = ("version", "created_at", "created_by", "note", "origin", "based_on")
_SUMMARY_CONTENT = ("options", "data", "metrics", "warnings")


def version_named(name: str) -> int | None:
    """A version's number, or None for `live`."""
    if name != "live" and not re.fullmatch(r"[1-9][0-9]{0,9}", name):
        raise NotFound("unknown_version", f"A version is a number or live, not {shown(name)}.")
    return None if name == "live" else int(name)


def add(
    connection: Connection,
    caller: Caller,
    content: Json,
    origin: str,
    note: str,
    based_on: int | None = None,
) -> Json:
    """The caller holds the lock on the state."""
    version = {
        "format": formats.FORMAT,
        "version": versions.latest_number(connection) + 1,
        "created_at": clock.now(),
        "created_by": caller.name,
        "note": note,
        "origin": origin,
        "based_on": based_on,
        **{key: content[key] for key in formats.CONTENT},
    }
    versions.add(connection, version, {key: version[key] for key in _SUMMARY + _SUMMARY_CONTENT})
    audit.add(connection, caller, f"version_from_{origin}", version=version["version"])
    return version


def live_document(connection: Connection) -> Json | None:
    number = state.read(connection).live_version
    return versions.read(connection, number) if number else None


def page(installation: Installation, limit: int, cursor: int | None = None) -> Page:
    with installation.database.read() as connection:
        live = state.read(connection).live_version
        items, further = versions.summaries(connection, limit, cursor)
    return Page([item | {"live": item["version"] == live} for item in items], further)


def read(installation: Installation, number: int | None) -> Json:
    cache = installation.cache
    version = cache.decider(number).version
    return {"version": None, "live": version["version"] == cache.live_version, **version}


def history(installation: Installation, limit: int, cursor: int | None = None) -> Page:
    with installation.database.read() as connection:
        return versions.history(connection, limit, cursor)


def _switch(
    connection: Connection, caller: Caller, number: int, action: str, rolls_back_to: int | None
) -> Json:
    before, after = live_document(connection), versions.read(connection, number)
    previous = before["version"] if before else None
    if previous != number:
        versions.make_live(connection, number, action, caller.name, rolls_back_to)
        audit.add(connection, caller, action, version=number, previous_version=previous)
    changed = changes(before, after, state.read(connection).first_policy)
    return {"live_version": number, "previous_version": previous, "changes": changed}


def make_live(connection: Connection, caller: Caller, version: Json, force: bool = False) -> Json:
    before = live_document(connection)
    if before and not force and (needed := newly_required(before, version)):
        raise Conflict(
            "newly_required_fields",
            f"Version {version['version']} requires {listed(needed)}, which the live version does "
            "not, so today's clients would be refused. Update them first, then promote with "
            '--force (over HTTP, {"force": true}).',
            {name: ["Is newly required."] for name in needed},
        )
    last = versions.promotion(connection)
    return _switch(connection, caller, version["version"], "promote", last["id"] if last else None)


def offer(connection: Connection, caller: Caller, version: Json, wanted: bool) -> Json:
    """Make a new version live if that was asked for, or if it is the first and is sound."""
    result = {"model_version": version["version"], "promoted": False, "not_promoted_because": None}
    if not wanted:
        if state.read(connection).live_version:
            return result
        if codes := sorted({warning["code"] for warning in version["warnings"]} & BLOCKING):
            return result | {"not_promoted_because": f"It has the warning {listed(codes)}."}
    try:
        make_live(connection, caller, version)
    except Conflict as conflict:
        return result | {"not_promoted_because": conflict.detail}
    return result | {"promoted": True}


def promote(installation: Installation, caller: Caller, number: int, force: bool = False) -> Json:
    with installation.database.write() as connection:
        state.lock(connection)
        result = make_live(connection, caller, versions.read(connection, number), force)
    wait_for_caches()
    return result


def rollback(installation: Installation, caller: Caller) -> Json:
    """Undo the last promotion that still stands, so that rolling back again goes further back."""
    with installation.database.write() as connection:
        state.lock(connection)
        last = versions.promotion(connection)
        earlier = last and last["rolls_back_to"]
        if not (target := earlier and versions.promotion(connection, earlier)):
            raise Conflict("nothing_to_roll_back", "No version was live before this one.")
        result = _switch(connection, caller, target["version"], "rollback", target["rolls_back_to"])
    wait_for_caches()
    return result


def export_json(installation: Installation, number: int | None) -> Json:
    return formats.to_file(installation.cache.decider(number).version)


def export_sql(installation: Installation, number: int | None) -> str:
    return to_sql(installation.cache.decider(number))


def import_version(installation: Installation, caller: Caller, document: object) -> Json:
    content = formats.from_file(document)
    note = f"Version {content['version']} of another installation"
    with installation.database.write() as connection:
        if state.lock(connection).schema_id is None and not applicants.count(connection):
            # Reviews become records, which the stock schema could not hold.
            schemas.make_current(connection, content["schema"])
            audit.add(connection, caller, "schema_from_import")
        result = offer(connection, caller, add(connection, caller, content, "import", note), False)
    wait_for_caches()
    return result
