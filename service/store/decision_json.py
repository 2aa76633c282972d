"""How a decision is spelled in the `answer` column.

It is a JSON list of `MEMBERS`, in which each reason is a list too. The names would be a third of
all that a prediction stores. Format 1 wrote an object, and those rows stay as they are.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec
import orjson
import sqlalchemy as sa
from msgspec import UNSET
from msgspec.structs import astuple

from service.domain.decisioning.decision import Decision, Reason
from service.domain.structs import Json

# Stored rows depend on these orders. A new member goes at the end, and must have a default.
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
_OF_RISK = ("default_probability", "grade", "interest_rate")
MEMBERS = (*_ALWAYS, *_OF_RISK, "contributions", "would_change", "would_change_text")
_OF_A_REASON = ("code", "kind", "field", "text")


def texts_of(decisions: Sequence[Decision]) -> list[str]:
    """The decisions are those of one request, so they all have the same members."""
    if not decisions:
        return []
    names: tuple[str, ...] = MEMBERS
    if decisions[0].contributions is UNSET:
        names = _ALWAYS if decisions[0].default_probability is None else _ALWAYS + _OF_RISK
    rows = map(attrgetter(*names), decisions)
    return [orjson.dumps(row, _plain).decode() for row in rows]


def _plain(part: object) -> object:
    return astuple(part) if type(part) is Reason else msgspec.to_builtins(part)


def members_of(answer: Json | list[Any]) -> Json:
    if isinstance(answer, dict):
        return answer
    members = dict(zip(MEMBERS, answer, strict=False))
    members["reasons"] = [dict(zip(_OF_A_REASON, x, strict=True)) for x in members["reasons"]]
    return members


def credit_line_in(answer: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    name = "credit_line"
    return sa.func.coalesce(answer[MEMBERS.index(name)].as_float(), answer[name].as_float())
