"""Recomputes a recorded decision from its input and its version, and compares the two."""

from msgspec import UNSET, Struct
from msgspec.structs import fields

from service.domain.decisioning.application import DECLINED_BY_OFFICER, after_officers_decline
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.decision import DECISION_KEYS, Decision, Explanation
from service.domain.decisioning.prediction import RecordedPrediction
from service.domain.schema.matrix import matrix_of
from service.domain.structs import copy_as, inner_type

# Another processor may round a logarithm or a sum differently in the last bits. Amounts are exact.
_APPROXIMATE = [key.name for key in fields(Decision) if inner_type(key.type) is float]


class Replay(Struct, frozen=True):
    id: str
    model_version: int
    matches: bool
    differences: tuple[str, ...]
    recorded: Decision
    replayed: Decision


def replay(stored: RecordedPrediction, decider: Decider) -> Replay:
    [replayed] = decider.decide(matrix_of(decider.schema, [stored.input]))
    if DECLINED_BY_OFFICER.code in (x.code for x in stored.reasons if x.kind == "policy"):
        replayed = after_officers_decline(replayed)
    unexplained = dict.fromkeys(Explanation.__struct_fields__, UNSET)
    recorded = copy_as(stored, Decision, **unexplained)
    differences = tuple(
        name
        for name in DECISION_KEYS
        if not _same(name, getattr(recorded, name), getattr(replayed, name))
    )
    return Replay(stored.id, stored.model_version, not differences, differences, recorded, replayed)


def _same(name: str, recorded: object, replayed: object) -> bool:
    if isinstance(recorded, tuple) and isinstance(replayed, tuple):
        # Only codes and fields are compared, because a release may reword the texts.
        return [(x.code, x.field) for x in recorded] == [(x.code, x.field) for x in replayed]
    if name in _APPROXIMATE and isinstance(recorded, float) and isinstance(replayed, float):
        return abs(recorded - replayed) <= 1e-11 * max(abs(recorded), 1)
    return recorded == replayed
