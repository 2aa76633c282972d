"""Writes a file's invalid rows as CSV, so that they can be corrected and imported."""

from collections.abc import Iterator

from service.files.headers import REJECT_COLUMNS
from service.files.reader import Reader
from service.files.writer import cells_of, copied_cells, csv_lines


def rejects_text(reader: Reader) -> Iterator[str]:
    """The reader must have read its whole file."""
    headers = reader.table.headers
    # A file of rejects can have rejects of its own.
    own = len(REJECT_COLUMNS) * (tuple(headers[: len(REJECT_COLUMNS)]) == REJECT_COLUMNS)
    yield csv_lines([[*REJECT_COLUMNS, *copied_cells(headers[own:])]])
    rows = reader.table.rows()
    for bad, causes in reader.errors.by_row():
        cells = next(cells for number, cells, _ in rows if number == bad)
        yield csv_lines([cells_of([bad, causes]) + copied_cells(cells[own:])])
