"""The fields that cost an applicant the most points."""

from collections.abc import Sequence

import numpy as np

from service.domain.deciding.decision import Reason
from service.domain.deciding.scorecard import Reference
from service.domain.deciding.signal import Signal
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats

MOST_FROM_THE_SCORE = 4


class ScoreReasons:
    """Ranks fields by how far they fall short of applicants just above the cut-off."""

    def __init__(
        self, approval: Signal, references: Sequence[Reference], cutoff: float, schema: Schema
    ) -> None:
        self._approval = approval
        above = next((band for band in references if band.from_score > cutoff), references[-1])
        self._reference = np.array([above.fields[name] for name in approval.fields], float)
        self._reasons = [
            Reason(
                f"score_{field.name}",
                "score",
                field.name,
                field.reason or f"{field.label} compares poorly with that of approved applicants",
            )
            for field in (schema.columns[name] for name in approval.fields)
        ]

    def __call__(self, products: Floats) -> list[tuple[Reason, ...]]:
        leads = self._approval.parts(products) - self._reference
        worst = leads.argsort(axis=1, kind="stable")[:, :MOST_FROM_THE_SCORE].tolist()
        # A field that equals the reference differs from it only by rounding.
        counts = (leads < -1e-9).sum(axis=1).tolist()
        return [
            tuple([self._reasons[index] for index in indexes[:count]])
            for indexes, count in zip(worst, counts, strict=True)
        ]
