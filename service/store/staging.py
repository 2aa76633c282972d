"""Tables that an import fills: records and loans.

An import stages rows in short transactions under the next import number, and publishes them all
by raising `state.published_import`. Callers that write must hold the lock on `state`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from service.domain import clock
from service.domain.book.records import named_identity
from service.store import state, tables
from service.store.bulk import among, insert_columns
from service.store.database import Connection

_PUBLISHED = sa.select(tables.state.c.published_import).scalar_subquery()
_STAGING = ("id", "added_in", "identity", "stored_at")


@dataclass
class Staging:
    """One import. New rows get ids in its file's order, because a higher id means a newer row."""

    # If the file is staged in another order: its last row's number, and this batch's row numbers.
    last_row: int | None = None
    row_of: Mapping[str, int] = field(default_factory=dict)
    # By counter, the id after which one id is set aside for each of the file's rows.
    reserved: dict[str, int] = field(default_factory=dict)


class StagedTable:
    def __init__(self, table: sa.Table, counter: str) -> None:
        """`counter` is the column of `state` that holds the table's last id."""
        self._table, self._c, self._counter = table, table.c, counter
        self.content = [x for x in table.c if x.name not in (*_STAGING, "replaced_in")]
        # Adding 0 hides the primary key. Until PostgreSQL has statistics, it would read that whole
        # index for each batch of an import.
        self.visible = (table.c.added_in + sa.literal_column("0") <= _PUBLISHED) & (
            table.c.replaced_in.is_(None) | (table.c.replaced_in > _PUBLISHED)
        )

    def starting_with(self, prefix: str) -> sa.ColumnElement[bool]:
        return (self._c.identity >= prefix) & (self._c.identity < prefix + "~")

    def named(self, external_id: str) -> sa.ColumnElement[bool]:
        """Matches an external_id, and also a duplicate that a migration padded with spaces."""
        identity = named_identity(external_id)
        is_near = (self._c.identity >= identity) & (self._c.identity < identity + "!")
        return is_near & (sa.func.rtrim(self._c.identity) == identity)

    def count(self, connection: Connection, *only: sa.ColumnElement[bool]) -> int:
        query = sa.select(sa.func.count()).select_from(self._table)
        return connection.scalar(query.where(self.visible, *only)) or 0

    def put(
        self,
        connection: Connection,
        contents: Mapping[str, Sequence[object]],
        ids: Mapping[str, int],
        staged: Staging | None,
    ) -> None:
        """A row replaces the one that `ids` has for its identity, and otherwise gets a new id."""
        if not contents:
            return
        if not staged:
            self.delete(connection, list(contents))
        elif ids:
            # These rows become invisible when the import is published.
            marked = self._table.update().values(replaced_in=_PUBLISHED + 1)
            replaced = among(connection, self._c.id, list(ids.values()))
            connection.execute(marked.where(replaced, self.visible))
        current, now = state.read(connection), clock.now()
        last_id = getattr(current, self._counter)
        if staged and staged.last_row and len(ids) < len(contents):
            start = staged.reserved.setdefault(self._counter, last_id)
            ids = {x: ids.get(x) or start + staged.row_of[x] for x in contents}
            last_id = max(last_id, start + staged.last_row)
        columns: dict[str, Sequence[object]] = {
            "id": [ids.get(identity) or (last_id := last_id + 1) for identity in contents],
            "added_in": [current.published_import + bool(staged)] * len(contents),
            "identity": list(contents),
            "stored_at": [now] * len(contents),
        }
        names = (column.name for column in self.content)
        columns.update(zip(names, zip(*contents.values(), strict=True), strict=True))
        insert_columns(connection, self._table, columns)
        state.update(connection, **{self._counter: last_id})

    def any_staged(self, connection: Connection, identities: Sequence[str]) -> bool:
        """Returns whether an unpublished import adds or replaces any of the identities."""
        if not identities:
            return False
        staged = (self._c.added_in > _PUBLISHED) | (self._c.replaced_in > _PUBLISHED)
        named = among(connection, self._c.identity, identities)
        return bool(connection.scalar(sa.select(sa.exists().where(named, staged))))

    def delete(
        self, connection: Connection, identities: Sequence[str], *only: sa.ColumnElement[bool]
    ) -> int:
        """Also deletes staged rows, so that a running import cannot undo the change."""
        named = among(connection, self._c.identity, identities)
        return connection.execute(self._table.delete().where(named, *only)).rowcount

    def delete_named(self, connection: Connection, prefix: str) -> int:
        rows = self._table.delete().where(self.starting_with(named_identity(prefix)))
        return connection.execute(rows).rowcount

    def sweep(self, connection: Connection, after: int, most: int) -> int | None:
        """Drops the rows that an import replaced, and undoes what an unpublished import staged.

        Covers about `most` rows after this id. Returns the last id covered, or None at the end.
        """
        ahead = sa.select(self._c.id).where(within := self._c.id > after).order_by(self._c.id)
        last: int | None = connection.scalar(ahead.offset(most).limit(1))
        if last:
            within &= self._c.id <= last
        connection.execute(self._table.delete().where(within, ~self.visible))
        marked = self._table.update().where(within, self._c.replaced_in.is_not(None))
        connection.execute(marked.values(replaced_in=None))
        return last


RECORDS = StagedTable(tables.applicants, "last_record_id")
LOANS = StagedTable(tables.loans, "last_outcome_id")
