"""The single row that says what is current."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from service.domain.checks import Json
from service.store.database import Connection
from service.store.tables import state


class State(NamedTuple):
    installation: str
    live_version: int | None
    schema_id: int | None
    first_policy: Json | None
    key_revision: int
    published_import: int
    needs_sweep: bool
    last_record_id: int


_SELECT = sa.select(*(state.c[name] for name in State._fields))


def read(connection: Connection) -> State:
    return State(*connection.execute(_SELECT).one())


def lock(connection: Connection) -> State:
    return State(*connection.execute(_SELECT.with_for_update()).one())


def update(connection: Connection, **values: Any) -> None:
    connection.execute(state.update().values(values))
