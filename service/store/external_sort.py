"""Groups more rows than fit in memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any


def grouped(rows: Iterable[tuple[Any, ...]], width: int) -> Iterator[list[tuple[Any, ...]]]:
    """Each row starts with its key and its number. Groups come in the order of their first rows."""
    others = "".join(f", c{n}" for n in range(2, width))
    # Given an empty name, SQLite keeps the database in an unlinked temporary file.
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute(f"CREATE TABLE given (key, number{others})")
        scratch.executemany(f"INSERT INTO given VALUES ({','.join('?' * width)})", rows)
        in_order = "SELECT * FROM given ORDER BY min(number) OVER (PARTITION BY key), number"
        for _, group in groupby(scratch.execute(in_order), itemgetter(0)):
            yield list(group)
