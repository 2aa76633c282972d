"""Every schema that has been set."""

import sqlalchemy as sa

from service.domain.checks import Json
from service.domain.schema.fields import DEFAULT_SCHEMA, Schema
from service.store import state
from service.store.database import Connection
from service.store.tables import schemas


def read(connection: Connection, schema_id: int | None) -> Schema:
    if schema_id is None:
        return Schema(DEFAULT_SCHEMA)
    query = sa.select(schemas.c.document).where(schemas.c.id == schema_id)
    return Schema(connection.execute(query).scalar_one())


def current(connection: Connection) -> Schema:
    return read(connection, state.read(connection).schema_id)


def names_ever_used(connection: Connection) -> set[str]:
    documents = [DEFAULT_SCHEMA, *connection.scalars(sa.select(schemas.c.document))]
    return {name for document in documents for name in document["fields"]}


def make_current(connection: Connection, document: Json) -> None:
    added = schemas.insert().values(document=document).returning(schemas.c.id)
    state.update(connection, schema_id=connection.execute(added).scalar_one())
