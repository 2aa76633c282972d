"""Many rows at once, without SQLAlchemy's work for each."""

from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from service.store.database import Connection


def insert_rows(
    connection: Connection, table: sa.Table, columns: Sequence[str], rows: Sequence[Sequence[Any]]
) -> None:
    """The rows hold what the driver takes: JSON must be text already."""
    target = f"{table.name} ({', '.join(columns)})"
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        driver.executemany(f"INSERT INTO {target} VALUES ({','.join('?' * len(columns))})", rows)
        return
    if not connection.in_transaction():
        connection.begin()
    with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def among(
    connection: Connection, column: sa.Column[Any], values: Sequence[Any]
) -> sa.ColumnElement[bool]:
    """`column IN values` with one parameter, so that no limit on parameters applies."""
    if connection.dialect.name == "sqlite":
        listed = sa.func.json_each(orjson.dumps(values).decode()).table_valued("value")
        return column.in_(sa.select(listed.c.value))
    # During an import the planner's statistics are stale, and it would scan the whole table.
    connection.exec_driver_sql("SET LOCAL enable_seqscan = off")
    kind = sa.BigInteger if isinstance(column.type, sa.Integer) else sa.Text
    return column == sa.any_(sa.literal(list(values), postgresql.ARRAY(kind)))
