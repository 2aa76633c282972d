"""One person's edits to a document, carried onto what a colleague has made of it since."""

from typing import Any

from service.domain.checks import Json

_ABSENT: Any = object()
# The items of a policy's lists are told apart by these.
_NAMED_BY = {"rules": "id", "caps": "field", "grades": "name"}


def rebased(base: Json, mine: Json, theirs: Json) -> Json:
    """Where both changed one value, mine stands."""
    # A section that is absent is only empty, unlike a field or a rule that is absent.
    empty: Json = {key: {} for key, part in (theirs | mine).items() if isinstance(part, dict)}
    merged = _merged(empty | base, empty | mine, empty | theirs)
    return {key: part for key, part in merged.items() if part != {}}


def _merged(base: Json, mine: Json, theirs: Json) -> Json:
    merged = {}
    for key in theirs | mine:
        value = _merged_value(key, *(side.get(key, _ABSENT) for side in (base, mine, theirs)))
        if value is not _ABSENT:
            merged[key] = value
    return merged


def _merged_value(key: str, before: Any, own: Any, other: Any) -> Any:
    if own == before:
        return other
    if other == before:
        return own
    if all(isinstance(side, dict) for side in (before, own, other)):
        return _merged(before, own, other)
    lists: list[Any] = [[] if side is _ABSENT else side for side in (before, own, other)]
    if key in _NAMED_BY and all(isinstance(side, list) for side in lists):
        named = [{item.get(_NAMED_BY[key]): item for item in items} for items in lists]
        if list(map(len, named)) == list(map(len, lists)):
            merged = _merged(*named)
            # Two new items may share a name by chance, and neither replaces the other.
            rivals = [
                x for name, x in named[2].items() if name not in named[0] and merged[name] != x
            ]
            return [*rivals, *merged.values()] or _ABSENT
    return own
