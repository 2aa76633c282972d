"""How a decision is written in the `answer` column.

A decision is a JSON list, because the names of its keys would be a third of all that a prediction
stores. The list holds the values of `_BY_POSITION`, as far as they are used. Any other key that is
used follows, by name, in one object at the end.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec.structs import astuple, fields

from service.domain.decisioning.decision import Decision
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

_NAMED = [(x.name, Any, x.default) for x in fields(Decision) if x.name not in _BY_POSITION]
_ByName = msgspec.defstruct("_ByName", _NAMED, omit_defaults=True, gc=False)
_REASONS = _ALWAYS.index("reasons")


def texts_of(decisions: Sequence[Decision]) -> list[str]:
    of_risk = attrgetter(*_BY_POSITION[len(_ALWAYS) :])
    is_short = {*map(of_risk, decisions)} == {(None, None, None)}
    by_position = attrgetter(*(_ALWAYS if is_short else _BY_POSITION))
    by_name, encode, texts = attrgetter(*_ByName.__struct_fields__), msgspec.json.encode, []
    for decision in decisions:
        row = [*by_position(decision), _ByName(*by_name(decision))]
        if decision.reasons:
            row[_REASONS] = [*map(astuple, decision.reasons)]
        texts.append(encode(row).decode())
    return texts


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
