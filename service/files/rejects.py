"""Writes a file's invalid rows, so that they can be corrected and imported."""

from collections.abc import Iterator

import numpy as np

from service.files.headers import REJECT_COLUMNS
from service.files.reader import Reader
from service.files.writer import OutputColumn, TableFormat, TablePage, copied_columns, write_table


def write_rejects(reader: Reader, form: TableFormat) -> Iterator[bytes]:
    """The reader must have read its whole file."""
    headers, errors = reader.table.headers, reader.errors
    # A file of rejects can have rejects of its own.
    own = len(REJECT_COLUMNS) * (tuple(headers[: len(REJECT_COLUMNS)]) == REJECT_COLUMNS)

    def pages() -> Iterator[TablePage]:
        bad = errors.by_row()
        row, cause = next(bad, (0, ""))
        for chunk in reader.table.all_chunks() if row else ():
            causes = {}
            while 0 < row <= chunk.numbers[-1]:
                causes[row] = cause
                row, cause = next(bad, (0, ""))
            if causes:
                columns = chunk.where(np.isin(chunk.numbers, list(causes))).columns
                blanks = [[None] * len(causes)] * reader.width
                yield [list(causes), list(causes.values()), *(columns + blanks)[own : reader.width]]

    added = map(OutputColumn, REJECT_COLUMNS, ("int64", "string"))
    beyond = [OutputColumn("", is_copied=True)] * (reader.width - len(headers))
    return write_table([*added, *copied_columns(reader.table)[own:], *beyond], pages(), form)
