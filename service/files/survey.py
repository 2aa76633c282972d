"""What the columns of a file hold, seen in one pass and with no schema."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from service.domain.book.imports import ReadOptions
from service.domain.book.records import canonical
from service.domain.errors import Invalid
from service.files.cells import folded, is_no_value
from service.files.conventions import DECIMAL_MARK, Conventions
from service.files.dates import date_readings
from service.files.formats import open_table
from service.files.headers import IDENTITY_COLUMN
from service.files.numbers import plain_column, written

_MOST_DISTINCT = 2_000
_MISSING_CODES = (-1, -9, -99, -999, -9999, -99999, 999, 9999, 99999, 999999, 9999999, 99999999)


@dataclass
class Column:
    """What a pass over the file saw in one column."""

    header: str
    filled: int = 0
    gaps: int = 0
    numeric: int = 0
    whole: bool = True
    zero_led: bool = False
    texts: Counter[str] = field(default_factory=Counter)
    units: Counter[str] = field(default_factory=Counter)
    codes: set[float] = field(default_factory=set)
    low: float = np.inf
    high: float = -np.inf

    def see(self, cells: Sequence[Any]) -> None:
        given = [str(canonical(cell)).strip() for cell in cells if not is_no_value(cell)]
        self.filled += len(given)
        self.gaps += len(cells) - len(given)
        if len(self.texts) <= _MOST_DISTINCT:
            self.texts.update(given)
            self.zero_led |= any(re.fullmatch(r"0\d+", text) for text in set(given))

    def see_numbers(self, cells: Sequence[Any], mark: str | None) -> None:
        numbers = plain_column(cells, mark)
        if numbers is None:
            found = [float(cell) for cell in cells if type(cell) in (int, float)]
            for text, count in Counter(cell for cell in cells if type(cell) is str).items():
                readings, unit = written(text)
                if readings:
                    found += [
                        float(readings.get(mark or "", next(iter(readings.values()))))
                    ] * count
                    self.units[unit] += count
            numbers = np.array(found)
        numbers = numbers[np.isfinite(numbers)]
        self.numeric += len(numbers)
        self.whole &= bool((numbers == np.floor(numbers)).all())
        coded = np.isin(numbers, _MISSING_CODES)
        self.codes |= set(numbers[coded].tolist())
        self.low = numbers[~coded].min(initial=self.low)
        self.high = numbers[~coded].max(initial=self.high)

    @property
    def is_numeric(self) -> bool:
        # A few stray words make bad rows, and not a category of every number in the column.
        return self.numeric >= 0.8 * self.filled > 0

    @property
    def is_unique(self) -> bool:
        return max(self.texts.values(), default=0) == 1

    def holds(self, spellings: dict[str, bool]) -> bool:
        known = sum(n for text, n in self.texts.items() if folded(text) in spellings)
        return known >= (1 if self.is_numeric else 0.9) * self.texts.total() > 0

    @property
    def holds_dates(self) -> bool:
        sample = list(self.texts)[:50]
        return sum(bool(date_readings(text)) for text in sample) > 0.8 * len(sample)

    @property
    def missing_codes(self) -> list[int]:
        """Codes that lie far apart from every other value."""
        return sorted(
            int(code)
            for code in self.codes
            if (code < 0 <= self.low < np.inf)
            or code < 3 * self.low < 0
            or code > 3 * self.high > 0
        )


def survey(path: Path, options: ReadOptions) -> list[Column]:
    table = open_table(path, (), options.sheet)
    columns = [Column(header) for header in table.headers]
    marks = Conventions(table, DECIMAL_MARK, range(len(columns)), options.decimal)
    for _, rows in table.chunks():
        for index, cells in zip(
            range(len(columns)), zip_longest(*rows, fillvalue=""), strict=False
        ):
            columns[index].see(cells)
            columns[index].see_numbers(cells, marks.settle(index, cells))
    if not any(column.filled for column in columns):
        raise Invalid("empty_file", "The file has no rows under its header.")
    return [column for column in columns if column.header and column.header != IDENTITY_COLUMN]
