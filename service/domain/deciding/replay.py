"""A recorded decision, worked out again from its input and its version."""

from msgspec import UNSET, Struct

from service.domain.deciding.decider import Decider
from service.domain.deciding.decision import Decision
from service.domain.deciding.prediction import RecordedPrediction
from service.domain.schema.matrix import matrix_of
from service.domain.structs import recast


class Replay(Struct, frozen=True):
    id: str
    model_version: int
    matches: bool
    differences: tuple[str, ...]
    recorded: Decision
    replayed: Decision


def replay(stored: RecordedPrediction, decider: Decider) -> Replay:
    [replayed] = decider.decide(matrix_of(decider.schema, [stored.input]))
    recorded = recast(stored, Decision, contributions=UNSET, would_change=UNSET)
    differences = tuple(
        name
        for name in Decision.__struct_fields__
        if not _same(getattr(recorded, name), getattr(replayed, name))
    )
    return Replay(stored.id, stored.model_version, not differences, differences, recorded, replayed)


def _same(recorded: object, replayed: object) -> bool:
    # Another processor may round a logarithm or a sum differently in the last bits.
    if type(recorded) is float and type(replayed) is float:
        return abs(recorded - replayed) <= 1e-11 * max(abs(recorded), 1)
    return recorded == replayed
