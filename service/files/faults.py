"""A file's bad cells, grouped by column and cause so that thousands make a short message."""

from typing import Any

from service.domain.checks import Json, shown
from service.domain.errors import Invalid

_EXAMPLES = 3
_MOST_GROUPS = 20


class Faults:
    def __init__(self) -> None:
        self.bad_rows = 0
        self._groups: dict[tuple[str, str], Json] = {}

    def add(self, row: int, column: str, value: Any, cause: str) -> None:
        group = self._groups.setdefault(
            (column, cause), {"cause": cause, "count": 0, "examples": []}
        )
        group["count"] += 1
        if len(group["examples"]) < _EXAMPLES:
            text = value[:60] if isinstance(value, str) else shown(value)
            group["examples"].append({"row": row, "value": text})

    def by_column(self) -> dict[str, list[Json]]:
        columns: dict[str, list[Json]] = {}
        for (column, _), group in list(self._groups.items())[:_MOST_GROUPS]:
            columns.setdefault(column, []).append(group)
        return columns

    def refusal(self, advice: str) -> Invalid:
        lines = describe(self.by_column())
        if len(self._groups) > _MOST_GROUPS:
            lines.append(f"There are {len(self._groups) - _MOST_GROUPS} more kinds of fault.")
        count = "1 row is" if self.bad_rows == 1 else f"{self.bad_rows:,} rows are"
        detail = "\n".join([f"{count} invalid. {advice}", *lines])
        return Invalid("invalid_rows", detail, self.by_column())


def describe(by_column: dict[str, list[Json]]) -> list[str]:
    lines = []
    for column, groups in by_column.items():
        for group in groups:
            where = ", ".join(f"row {x['row']} has {shown(x['value'])}" for x in group["examples"])
            more = group["count"] - len(group["examples"])
            lines.append(
                f"{column}: {group['cause']} ({where}{f', and {more:,} more' * (more > 0)})"
            )
    return lines
