"""Inserts and looks up many rows at once, without SQLAlchemy's overhead for each row."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from service.store.database import Connection

_ROWS_TO_A_STATEMENT = 512


def insert_columns(
    connection: Connection,
    table: sa.Table,
    columns: Mapping[str, Sequence[Any]],
    on_conflict: str = "",
) -> int:
    """Returns how many rows were written. JSON must be text already, as the driver takes it."""
    # sqlite3 is slow to bind None, and NULL is what a column gets when it is left out.
    columns = {name: x for name, x in columns.items() if x[0] is not None or x.count(None) < len(x)}
    target, width = f"{table.name} ({', '.join(columns)})", len(columns)
    rows = zip(*columns.values(), strict=True)
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        # executemany releases the GIL for each row, and then waits behind busy threads.
        marks, start, written = f"({','.join('?' * width)})", 0, 0
        # OR FAIL spares SQLite a journal for the statement. An error undoes the whole transaction.
        insert = f"INSERT OR FAIL INTO {target}"
        values = list(chain.from_iterable(rows))
        while left := (len(values) - start) // width:
            # Powers of two keep the number of different statements to prepare small.
            count = left if left <= 16 else min(1 << (left.bit_length() - 1), _ROWS_TO_A_STATEMENT)
            part = values[start : (start := start + count * width)]
            statement = f"{insert} VALUES {','.join([marks] * count)} {on_conflict}"
            written += driver.execute(statement, part).rowcount
        return written
    if not connection.in_transaction():
        connection.begin()
    if on_conflict:
        # COPY cannot say what to do on a conflict.
        objects = orjson.dumps([dict(zip(columns, row, strict=True)) for row in rows]).decode()
        given = f"json_populate_recordset(NULL::{table.name}, %s)"
        statement = f"INSERT INTO {target} SELECT {', '.join(columns)} FROM {given} {on_conflict}"
        return int(driver.execute(statement, [objects]).rowcount)
    with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
    return len(next(iter(columns.values())))


def among(
    connection: Connection, column: sa.Column[Any], values: Sequence[Any]
) -> sa.ColumnElement[bool]:
    """`column IN values` with one parameter, so that no limit on parameters applies."""
    if connection.dialect.name == "sqlite":
        listed = sa.func.json_each(orjson.dumps(values).decode()).table_valued("value")
        return column.in_(sa.select(listed.c.value))
    # Forbid a scan of the whole table, which stale statistics make attractive during an import.
    connection.exec_driver_sql("SET LOCAL enable_seqscan = off")
    kind = sa.BigInteger if isinstance(column.type, sa.Integer) else sa.Text
    return column == sa.any_(sa.literal(list(values), postgresql.ARRAY(kind)))


def looked_up(
    connection: Connection, select: str, keys: Sequence[str], locking: str = ""
) -> list[Any]:
    """Returns the rows of `select IN keys`, straight from the driver, for speed.

    SQLite has one writer, and needs no `locking`.
    """
    if not keys:
        return []
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        query = f"{select} IN (SELECT value FROM json_each(?))"
    else:
        # The subquery hides the list's length, so that PostgreSQL always reads the index.
        query = f"{select} = ANY(ARRAY(SELECT json_array_elements_text(%s))) {locking}"
    return list(driver.execute(query, [orjson.dumps(keys).decode()]).fetchall())
