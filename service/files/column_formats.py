"""Settles each column's decimal mark or date order from the file's values, and never guesses."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from service.domain.advice import Advice
from service.domain.errors import Invalid
from service.domain.text import quoted
from service.files.columns import Cells, distinct
from service.files.dates import date_readings
from service.files.numbers import parse_number
from service.files.table import FileTable

_ENOUGH_VOTES = 100


@dataclass
class ColumnFormats:
    """Looks at the current cells first, then at their whole column, then at the other columns."""

    table: FileTable
    option: Literal["decimal", "date_order"]
    columns: Sequence[int]
    # The user's value for that option.
    stated: str | None
    currency: str | None = None
    _settled: dict[int, str] = field(default_factory=dict)

    def settle(self, column: int, cells: Cells) -> str | None:
        """Returns the column's format, or None while the format makes no difference to any cell."""
        if not self.stated and column not in self._settled:
            votes, ambiguous = self._votes(cells)
            if ambiguous and not votes:
                votes = self._votes_by_column[column] or self._votes_of_file(column, ambiguous)
            if votes:
                self._settled[column] = votes.most_common(1)[0][0]
        return self.stated or self._settled.get(column)

    def _readings(self, cell: str) -> dict[str, str]:
        is_number = self.option == "decimal"
        return parse_number(cell, self.currency).readings if is_number else date_readings(cell)

    def _votes(self, cells: Cells) -> tuple[Counter[str], str | None]:
        votes: Counter[str] = Counter()
        ambiguous = None
        for cell in (x for x in distinct(cells)[0] if type(x) is str and not x.isdigit()):
            readings = self._readings(cell)
            if len(readings) == 1:
                votes.update(readings.keys())
                if votes.total() >= _ENOUGH_VOTES:
                    break
            elif len(set(readings.values())) == 2:
                ambiguous = ambiguous or cell
        return votes, ambiguous

    @cached_property
    def _votes_by_column(self) -> dict[int, Counter[str]]:
        votes: dict[int, Counter[str]] = {column: Counter() for column in self.columns}
        for chunk in self.table.chunks():
            for column in (column for column, found in votes.items() if not found):
                votes[column] = self._votes(chunk.columns[column])[0]
        return votes

    def _votes_of_file(self, column: int, ambiguous: str) -> Counter[str]:
        votes = sum(self._votes_by_column.values(), Counter[str]())
        if len(votes) == 1:
            return votes
        if self.option == "decimal" and (likely := parse_number(ambiguous, self.currency).likely):
            return Counter([likely])
        header = self.table.headers[column]
        values = {
            choice: value.removesuffix("T00:00:00Z").removesuffix(".0")
            for choice, value in self._readings(ambiguous).items()
        }
        advice = [Advice(f"To read it as {x}", self.option, key) for key, x in values.items()]
        detail = (
            f"Column {quoted(header)} holds {quoted(ambiguous)}, which can be read in two ways, "
            "and the rest of the file does not settle it."
        )
        raise Invalid("ambiguous_format", detail, {header: [detail]}, advice)
