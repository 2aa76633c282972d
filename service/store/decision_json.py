"""How a decision is written in the `answer` column.

A decision is a JSON list, because the names of its keys would be a third of all that a prediction
stores. The list holds the values of `_BY_POSITION`, as far as they are used. Any other key that is
used follows, by name, in one object at the end.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import orjson
import sqlalchemy as sa
from msgspec.structs import astuple, fields

from service.domain.decisioning.decision import Decision, Reason
from service.domain.structs import Json

# Stored rows depend on these orders, so they never change.
_ALWAYS = (
    "decision",
    "credit_line",
    "currency",
    "approval_score",
    "approval_probability",
    "line_estimate",
    "reasons",
    "warnings",
)
_BY_POSITION = (*_ALWAYS, "default_probability", "grade", "interest_rate")
# Earlier rows hold the explanation by position too.
_READ_BY_POSITION = (*_BY_POSITION, "contributions", "would_change", "would_change_text")
_OF_A_REASON = ("code", "kind", "field", "text")

_OPTIONAL = {key.name: key.default for key in fields(Decision) if key.name not in _ALWAYS}
_NAMED = [(key, Any, default) for key, default in _OPTIONAL.items() if key not in _BY_POSITION]
_ByName = msgspec.defstruct("_ByName", _NAMED, omit_defaults=True, gc=False)


def texts_of(decisions: Sequence[Decision]) -> list[str]:
    by_key = dict(
        zip(Decision.__struct_fields__, zip(*map(astuple, decisions), strict=True), strict=False)
    )
    used = {key for key, x in _OPTIONAL.items() if by_key.get(key, ()).count(x) < len(decisions)}
    keys = _ALWAYS if used.isdisjoint(_BY_POSITION) else _BY_POSITION
    columns = [by_key.get(key, ()) for key in keys]
    if not used.issubset(keys):
        named = map(_ByName, *(by_key[key] for key, _, _ in _NAMED))
        columns.append(msgspec.to_builtins(list(named)))
    return [orjson.dumps(row, _plain).decode() for row in zip(*columns, strict=True)]


def _plain(part: object) -> object:
    return astuple(part) if type(part) is Reason else msgspec.to_builtins(part)


def members_of(stored: Json | list[Any]) -> Json:
    """Returns a stored decision's values by key."""
    # Format 1 wrote an object.
    if isinstance(stored, dict):
        return stored
    values, by_name = (stored[:-1], stored[-1]) if isinstance(stored[-1], dict) else (stored, {})
    members = dict(zip(_READ_BY_POSITION, values, strict=False)) | by_name
    members["reasons"] = [dict(zip(_OF_A_REASON, x, strict=True)) for x in members["reasons"]]
    return members


def credit_line_in(stored: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    key = "credit_line"
    return sa.func.coalesce(stored[_ALWAYS.index(key)].as_float(), stored[key].as_float())
