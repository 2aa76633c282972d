"""What every format is read into: headers, and rows under the file's own numbers."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from service.domain import limits
from service.domain.errors import TooLarge
from service.files.headers import IDENTITY_COLUMN

# A row's number, its cells, and its size in characters. A cell is text, or as the format typed it.
Row = tuple[int, list[Any], int]
Chunk = tuple[list[int], list[list[Any]]]

# Small enough to stay in the processor's cache while it is turned into columns and back.
_CHUNK_ROWS = 1_000
_CHUNK_CELLS = 12_000
_CHUNK_CHARACTERS = 4_000_000


def too_large(what: str, limit: int, unit: str) -> TooLarge:
    return TooLarge("too_large", f"{what} is over the limit of {limit:,} {unit}.")


def check_size(size: int, limit: int, what: str = "The file") -> None:
    if size > limit:
        raise too_large(what, limit // limits.MEGABYTE, "MB")


def check_cells(number: int, cells: Iterable[Any]) -> int:
    lengths = [len(cell) for cell in cells if isinstance(cell, str)]
    if max(lengths, default=0) > limits.CELL_CHARACTERS:
        raise too_large(f"A cell in row {number}", limits.CELL_CHARACTERS, "characters")
    return sum(lengths)


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _is_total(cells: list[Any]) -> bool:
    """A label such as Total, and then only figures."""
    label, *rest = (str(cell).strip() for cell in cells if not is_blank(cell))
    is_labelled = re.fullmatch(r"(?i)((grand )?totals?|sum):?", label)
    return bool(is_labelled) and all(re.search(r"\d", cell) for cell in rest)


@dataclass(frozen=True)
class Table:
    format: str
    headers: list[str]
    # Starts again from the first row under the header each time it is called.
    rows: Callable[[], Iterator[Row]]
    # For progress. In a text file this counts lines.
    last_row: int
    # What `chunks` left out that a user would want to know of.
    notes: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if len(self.headers) > limits.FILE_COLUMNS:
            raise too_large("The header", limits.FILE_COLUMNS, "columns")

    def chunks(self) -> Iterator[Chunk]:
        """Rows in batches of bounded size, without blank rows, repeated headers and totals."""
        numbers: list[int] = []
        rows: list[list[Any]] = []
        most, size = min(_CHUNK_ROWS, _CHUNK_CELLS // max(len(self.headers), 1)), 0
        for number, cells, characters in self.rows():
            if all(map(is_blank, cells)) or cells == self.headers:
                continue
            if len(rows) == most or size > _CHUNK_CHARACTERS:
                yield numbers, rows
                numbers, rows, size = [], [], 0
            numbers.append(number)
            rows.append(cells)
            size += characters
        may_have_totals = self.format in ("csv", "xlsx") and IDENTITY_COLUMN not in self.headers
        if rows and may_have_totals and _is_total(rows[-1]):
            rows.pop()
            self.notes.add(f"Left out row {numbers.pop():,}, which holds totals.")
        if rows:
            yield numbers, rows
