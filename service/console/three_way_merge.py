"""Merges one person's edits to a document with the edits that a colleague has saved since.

A value that only one side changed takes that change. A value that the sides changed differently is
a conflict. A named item, such as a rule or a test, is one value, and renaming it counts as a
removal and an addition. So if both sides removed an item and added different items, that is a
conflict too.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from service.console.input_values import as_text
from service.domain.decisioning.policy import Policy
from service.domain.decisioning.policy_keys import Key, keys_of
from service.domain.structs import Json
from service.reports.wording import Table

_ABSENT: Any = object()


def _policy_keys(keys: Iterable[Key], prefix: str = "") -> Iterator[tuple[str, Key]]:
    for key in keys:
        if key.kind == "section":
            yield from _policy_keys(key.inner_keys, f"{prefix}{key.name}.")
        else:
            yield prefix + key.name, key


_OF_ITEMS = ("list", "formulas")
_POLICY_KEYS = dict(_policy_keys(keys_of(Policy)))
# By the path of a list or a mapping, the word that goes before the name of one of its items.
_TITLES = {
    **{f"{path}.": f"{x.label} " for path, x in _POLICY_KEYS.items() if x.kind in _OF_ITEMS},
    "refer_between.0": "Refer from probability",
    "refer_between.1": "Refer up to probability",
    "fields.": "Field ",
    "derived.": "Field ",
    "columns.": "Column ",
    "requested": "Amount requested",
}


class Merge:
    """`mine` wins every conflict, so show `conflicts` before `document` is saved."""

    def __init__(self, base: Json, mine: Json, theirs: Json) -> None:
        self._rows: list[tuple[str, str, str]] = []
        # A section that is absent is only empty, unlike a field or a rule that is absent.
        empty: Json = {key: {} for key, part in (theirs | mine).items() if isinstance(part, dict)}
        merged = dict(self._members("", empty | base, empty | mine, empty | theirs))
        self.document = {key: part for key, part in merged.items() if part != {}}
        headers = ("", "In force now", "Yours")
        self.conflicts = Table("Conflicts", headers, self._rows, text_columns=3)

    def _members(
        self, path: str, base: Json, mine: Json, theirs: Json, are_whole: bool = False
    ) -> Iterator[tuple[str, Any]]:
        own, other = ({k: x for k, x in side.items() if k not in base} for side in (mine, theirs))
        if path in _TITLES and own.keys() != other.keys():
            gone = (key for key in base if key not in mine and key not in theirs)
            self._rows += [(_title(path + key), _replaced(other), _replaced(own)) for key in gone]
        # Grades are ordered, so keep the order of the side that added or moved an item.
        for key in mine | theirs if list(theirs) == list(base) else theirs | mine:
            sides = (side.get(key, _ABSENT) for side in (base, mine, theirs))
            if (value := self._value(path, key, are_whole, *sides)) is not _ABSENT:
                yield key, value

    def _value(self, path: str, key: str, is_whole: bool, *sides: Any) -> Any:
        before, own, other = sides
        if own in (before, other):
            return other
        if other == before:
            return own
        if not is_whole and all(isinstance(side, dict) for side in sides):
            return dict(self._members(f"{path}{key}.", before, own, other))
        if not is_whole and (named := _named(path + key, sides)):
            items = self._members(f"{path}{key}.", named[0], named[1], named[2], are_whole=True)
            return [item for _, item in items] or _ABSENT
        self._rows.append((_title(path + key), _worded(other), _worded(own)))
        return own


def _named(path: str, sides: tuple[Any, ...]) -> list[Json] | None:
    """Returns each side's items by name, or None unless each side is a list of distinct items."""
    lists: list[Any] = [[] if side is _ABSENT else side for side in sides]
    key = _POLICY_KEYS.get(path)
    if not (key and all(isinstance(side, list | tuple) for side in lists)):
        return None
    if not key.named_by:
        # A band needs both ends, so a band that one side removed is merged as a single value.
        return (
            [{str(n): x for n, x in enumerate(ends)} for ends in lists] if all(lists[1:]) else None
        )
    named = [{key.name_of(item): item for item in items} for items in lists]
    return named if list(map(len, named)) == list(map(len, lists)) else None


def _title(path: str) -> str:
    for start, title in _TITLES.items():
        if path.startswith(start):
            return title + path.removeprefix(start)
    return _POLICY_KEYS[path].label if path in _POLICY_KEYS else path.capitalize()


def _replaced(added: Json) -> str:
    names = " or ".join(f"{name} ({_worded(x)})" for name, x in added.items())
    return f"Removed, or renamed to {names}" if added else "Removed"


def _worded(value: Any) -> str:
    if value is _ABSENT:
        return "Removed, or renamed"
    if isinstance(value, dict) and value.keys() == {"field", "op", "value"}:
        return f"{value['field']} {value['op']} {as_text(value['value'])}"
    if isinstance(value, dict):
        return ", ".join(f"{key.replace('_', ' ')}: {_worded(x)}" for key, x in value.items())
    return " and ".join(map(_worded, value)) if isinstance(value, list | tuple) else as_text(value)
