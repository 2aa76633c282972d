"""Summarises what each column of a file holds, in one pass and with no schema."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np

from service.domain.errors import Invalid
from service.domain.schema.protected_traits import protected_trait
from service.domain.schema.vocabulary import words
from service.domain.text import folded
from service.files.cells import is_missing, spreadsheet_error, text_of
from service.files.column_formats import ColumnFormats
from service.files.columns import Cells, bare_numbers, distinct
from service.files.dates import date_readings
from service.files.numbers import parse_number
from service.files.table import FileTable
from service.learning.arrays import Floats, Mask

_MOST_DISTINCT = 2_000
_SAMPLED_ROWS, _SAMPLED_CELLS = 20_000, 1_000_000
_MISSING_CODES = [-1, *(1 - 10**n for n in range(1, 13)), *(10**n - 1 for n in range(3, 13))]
FEW_VALUES = 20
MOST_CATEGORIES = 200
# A word that occurs this often is deliberate, and not a typing error.
_FREQUENT = 3
_RANGE_LIKE = re.compile(r"[<>≤≥]=? ?\d.*|\d+ ?\+.*|\d+ ?[-–] ?\d+|\d+ \w+ \w+")
_END = r"(\d+(?:\.\d\d?)?) ?%?"
_RANGE = re.compile(rf"[<>≤≥]=? ?{_END}|{_END} ?\+|{_END} ?[-–] ?<? ?{_END}")


@dataclass(eq=False)
class Column:
    header: str
    # The first column is 1.
    position: int
    filled: int = 0
    numeric: int = 0
    whole: bool = True
    is_nested: bool = False
    # Each of these stops growing at `_MOST_DISTINCT` entries.
    texts: Counter[str] = field(default_factory=Counter)
    not_numbers: Counter[str] = field(default_factory=Counter)
    # Counts the missing values by spelling, with "" for an empty cell.
    gaps: Counter[str] = field(default_factory=Counter)
    units: Counter[str] = field(default_factory=Counter)
    codes: set[float] = field(default_factory=set)
    # The range of the numbers that cannot be missing codes.
    low: float = np.inf
    high: float = -np.inf
    # The same rows in every column, in the file's order, as text and as a number or NaN.
    sampled_texts: list[str] = field(default_factory=list)
    sampled_numbers: Floats = field(default_factory=lambda: np.empty(0))

    def add(self, cells: Cells, mark: str | None, code: str | None, sampled: Mask) -> None:
        numbers = bare_numbers(cells, mark)
        # Once there are enough texts, a number's text matters only if its row is sampled.
        has_room = len(self.texts) <= _MOST_DISTINCT
        places = np.flatnonzero(np.isnan(numbers) | sampled | has_room)
        values, indexes = distinct(cells.take(places))
        if any(isinstance(cell, list | dict) for cell in values):
            self.is_nested, values, numbers[:] = True, [None] * len(values), np.nan
        texts, given = list(map(text_of, values)), Counter[str]()
        for text, count in zip(texts, np.bincount(indexes).tolist(), strict=True):
            if is_missing(text):
                self.gaps[text] += count
            elif not spreadsheet_error(text):
                given[text] += count
        self.filled += given.total() + len(cells) - len(places)
        if has_room:
            self.texts += given
        is_other = np.isnan(numbers[places])
        others = {texts[at]: None for at in np.unique(indexes[is_other]) if texts[at] in given}
        found = {text: self._number(text, given[text], mark, code) for text in others}
        numbers[places[is_other]] = np.array([*map(found.get, texts)], float)[indexes[is_other]]
        self.sampled_texts += [texts[at] * (texts[at] in given) for at in indexes[sampled[places]]]
        self.sampled_numbers = np.concatenate([self.sampled_numbers, numbers[sampled]])
        self._add_numbers(numbers[np.isfinite(numbers)])

    def _number(self, text: str, count: int, mark: str | None, code: str | None) -> float | None:
        readings, unit, _ = parse_number(text, code)
        if code and unit and not readings:
            readings = parse_number(text, None).readings
        if readings:
            self.units[unit] += count
            return float(readings.get(mark or "", next(iter(readings.values()))))
        if len(self.not_numbers) <= _MOST_DISTINCT:
            self.not_numbers[text] += count
        return None

    def _add_numbers(self, numbers: Floats) -> None:
        self.numeric += len(numbers)
        self.whole &= bool((numbers == np.floor(numbers)).all())
        coded = np.isin(numbers, _MISSING_CODES)
        self.codes |= set(numbers[coded].tolist())
        self.low = numbers[~coded].min(initial=self.low)
        self.high = numbers[~coded].max(initial=self.high)

    @cached_property
    def spellings(self) -> Counter[str]:
        """Counts each value under its most common spelling."""
        first: dict[str, str] = {}
        found: Counter[str] = Counter()
        for text, count in self.texts.most_common():
            found[first.setdefault(folded(text), text)] += count
        return found

    @cached_property
    def missing_words(self) -> list[str]:
        """The words, such as Exempt, that stand in for a number."""
        has_many = len(self.texts) - len(self.not_numbers) > FEW_VALUES
        is_measure = has_many and 4 * self.numeric > self.filled
        found = [
            text
            for text, count in self.not_numbers.most_common(FEW_VALUES)
            if re.fullmatch(r"[^\d\x00-\x1f]{1,40}", text)
            and (words("withheld").are(text) or (is_measure and count >= _FREQUENT))
        ]
        return list({folded(text): text for text in reversed(found)}.values())

    @cached_property
    def ranges(self) -> dict[str, float]:
        """Maps each range among numbers, such as `30%-<36%`, to its midpoint or its only bound."""
        ends = {x: _RANGE.fullmatch(x) for x in self.not_numbers}
        numbers = {x: [float(end) for end in m.groups() if end] for x, m in ends.items() if m}
        distinct = len(self.texts) - len(self.not_numbers)
        # Beside 0, 1 and 2, `3+` is only one more category.
        is_measure = distinct > (1 if 2 in map(len, numbers.values()) else FEW_VALUES)
        is_one_scale = self.high > 1 or not any("%" in text for text in numbers)
        # A rule on `> 60` must find `>60`, so such a range lies a little past its end.
        past = {x: 1 if x[1] == "=" else {"<": 0.99, ">": 1.01}.get(x[0], 1) for x in numbers}
        middles = {x: round(past[x] * sum(n) / len(n), 6) for x, n in numbers.items()}
        return middles if is_measure and is_one_scale else {}

    @property
    def protected_trait(self) -> tuple[str, str] | None:
        return protected_trait(self.header, self.spellings, self.filled)

    @cached_property
    def is_numeric(self) -> bool:
        """A few typing errors only make bad rows, but a value such as `3+` makes a category."""
        meant = {*self.missing_words, *self.ranges}
        others = {x: n for x, n in self.not_numbers.items() if x not in meant}
        has_ranges = any(n >= _FREQUENT or _RANGE_LIKE.fullmatch(x) for x, n in others.items())
        is_padded = any(re.fullmatch(r"0\d+", text) for text in self.texts)
        if is_padded or (has_ranges and len(self.spellings) <= FEW_VALUES):
            return False
        typos = self.filled - sum(self.not_numbers[text] for text in meant) - self.numeric
        return typos < self.numeric and typos <= max(self.numeric / 4, _FREQUENT - 1)

    @property
    def seldom_repeats(self) -> bool:
        sampled = list(filter(None, self.sampled_texts))
        return 2 * len(set(sampled)) >= len(sampled) > 0

    @property
    def could_be_an_id(self) -> bool:
        return (
            self.whole and not self.gaps and len(set(self.sampled_texts)) == len(self.sampled_texts)
        )

    @cached_property
    def holds_dates(self) -> bool:
        sample = list(self.texts)[:50]
        return sum(bool(date_readings(text)) for text in sample) > 0.8 * len(sample)

    @cached_property
    def missing_codes(self) -> list[int]:
        """The codes, such as -999, that lie far from every other value."""
        return sorted(
            int(code)
            for code in self.codes
            if (code < 0 <= self.low < np.inf)
            or code < 3 * self.low < 0
            or code > 3 * self.high > 0
        )

    @property
    def is_never_negative(self) -> bool:
        return min([self.low, *self.codes.difference(self.missing_codes)]) >= 0

    @cached_property
    def sample(self) -> Floats:
        """The sampled rows as a model would see them: a number or a category's code, or NaN."""
        if self.is_numeric:
            numbers = self.sampled_numbers
            if self.ranges:
                middles = [self.ranges.get(text, np.nan) for text in self.sampled_texts]
                numbers = np.where(np.isnan(numbers), middles, numbers)
            return np.where(np.isin(numbers, self.missing_codes), np.nan, numbers)
        codes: dict[str, int] = {}
        found = [codes.setdefault(folded(x), len(codes)) if x else None for x in self.sampled_texts]
        return np.array(found, float)


def summarise_columns(table: FileTable, decimal: str | None, currency: str | None) -> list[Column]:
    columns = [Column(header, at) for at, header in enumerate(table.headers, 1)]
    marks = ColumnFormats(table, "decimal", range(len(columns)), decimal, currency)
    most = min(_SAMPLED_ROWS, _SAMPLED_CELLS // max(len(columns), 1))
    # Seeded, so that a file always gets the same proposal.
    random, share = np.random.default_rng(0), 1.0
    for chunk in table.chunks():
        sampled = random.random(len(chunk)) < share
        for index, (column, cells) in enumerate(zip(columns, chunk.columns, strict=False)):
            column.add(cells, marks.settle(index, cells), currency, sampled)
        while columns and (size := len(columns[0].sampled_texts)) > most:
            kept, share = random.random(size) < 0.5, share / 2
            for column in columns:
                column.sampled_texts = list(compress(column.sampled_texts, kept))
                column.sampled_numbers = column.sampled_numbers[kept]
    if not any(column.filled for column in columns):
        raise Invalid("empty_file", "The file has no rows under its header.")
    return columns
