"""How a decision is written in the `answer` column.

A decision is a JSON list, because the names of its keys would be a third of all that a prediction
stores. The list holds the values of `_BY_POSITION`, as far as they are used. Any other key that is
used follows, by name, in one object at the end.
"""

from collections.abc import Sequence
from itertools import starmap
from operator import attrgetter
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec.structs import astuple, fields

from service.domain.decisioning.decision import DECISION_KEYS, Decision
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

# What it means if a stored decision lacks a key.
ABSENT: Json = {
    x.name: (False if x.type is bool else None) if x.required else x.default
    for x in fields(Decision)
    if x.name not in _ALWAYS
}
_NAMED = [(name, Any, default) for name, default in ABSENT.items() if name not in _BY_POSITION]
_IMPLIED = {name: ABSENT[name] for name in DECISION_KEYS if name in ABSENT}
_ByName = msgspec.defstruct("_ByName", _NAMED, omit_defaults=True, gc=False)
_REASONS = _ALWAYS.index("reasons")
_SHORT, _LONG, _OF_RISK, _BY_NAME = (
    attrgetter(*names)
    for names in (_ALWAYS, _BY_POSITION, _BY_POSITION[len(_ALWAYS) :], _ByName.__struct_fields__)
)
_ENCODER = msgspec.json.Encoder()


def texts_of(decisions: Sequence[Decision]) -> list[str]:
    is_short = {*map(_OF_RISK, decisions)} == {(None, None, None)}
    rows = list(map(list, map(_SHORT if is_short else _LONG, decisions)))
    for row, by_name in zip(rows, starmap(_ByName, map(_BY_NAME, decisions)), strict=True):
        row.append(by_name)
        if reasons := row[_REASONS]:
            row[_REASONS] = [*map(astuple, reasons)]
    return _ENCODER.encode_lines(rows).decode().split("\n")[:-1]


def members_of(stored: Json | list[Any]) -> Json:
    """Returns a stored decision's values by key."""
    # Format 1 wrote an object.
    if isinstance(stored, dict):
        return _IMPLIED | stored
    values, by_name = (stored[:-1], stored[-1]) if isinstance(stored[-1], dict) else (stored, {})
    members = _IMPLIED | dict(zip(_READ_BY_POSITION, values, strict=False)) | by_name
    members["reasons"] = [dict(zip(_OF_A_REASON, x, strict=True)) for x in members["reasons"]]
    return members


def credit_line_in(stored: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    key = "credit_line"
    return sa.func.coalesce(stored[_ALWAYS.index(key)].as_float(), stored[key].as_float())
