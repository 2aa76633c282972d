"""Every schema that has been set."""

import msgspec
import sqlalchemy as sa

from service.domain.schema.document import DEFAULT_SCHEMA, SchemaDocument
from service.domain.schema.fields import Schema
from service.store import state
from service.store.database import Connection
from service.store.tables import schemas


def read(connection: Connection, schema_id: int | None) -> Schema:
    if schema_id is None:
        return Schema(DEFAULT_SCHEMA)
    query = sa.select(schemas.c.document).where(schemas.c.id == schema_id)
    return Schema(msgspec.convert(connection.execute(query).scalar_one(), SchemaDocument))


def current(connection: Connection) -> Schema:
    return read(connection, state.read(connection).schema_id)


def names_ever_set(connection: Connection) -> set[str]:
    documents = connection.scalars(sa.select(schemas.c.document))
    return {name for stored in documents for name in stored["fields"]}


def make_current(connection: Connection, document: SchemaDocument) -> None:
    added = schemas.insert().values(document=document).returning(schemas.c.id)
    state.update(connection, schema_id=connection.execute(added).scalar_one())
    state.invalidate_caches(connection)
