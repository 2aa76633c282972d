"""Builds the cut-off table: the loans that each cut-off on risk would keep, and their profit."""

from collections.abc import Sequence

import numpy as np
from marshmallow import validate
from msgspec import Struct

from service.domain.book.arrays import Loans
from service.domain.oversight.groups import worst_impact_ratios
from service.domain.schema.fields import Schema
from service.domain.structs import copy_as
from service.domain.validation import Number, ValidationSchema
from service.learning.arrays import Floats, Mask
from service.learning.metrics import rate

# Round numbers, closest together where lenders set them.
_THOUSANDTHS = (*range(1, 10), *range(10, 300, 10), *range(300, 500, 20), *range(500, 1001, 50))
_CUTOFFS = [number / 1000 for number in _THOUSANDTHS]


class EconomicsValidationSchema(ValidationSchema):
    margin = Number(
        load_default=0.1,
        validate=validate.Range(0, 5, error="Must be a fraction from 0 to 5: 0.1 for 10%."),
        metadata={"description": "What a good loan earns, as a share of its line."},
    )
    loss_rate = Number(
        load_default=0.7,
        validate=validate.Range(0, 1, error="Must be a fraction from 0 to 1: 0.7 for 70%."),
        metadata={"description": "What a default loses, as a share of its line."},
    )


class CutoffTotals(Struct, frozen=True):
    """The loans whose probability of default is at most one cut-off."""

    decline_above: float
    loans: int
    defaults: int
    predicted_default_rate: float
    sound_line: float
    defaulted_line: float
    worst_impact_ratio: float | None
    # The sums of the loans' `weights` and `weighted_exposure`. Format 3 counted each loan as 1.
    weight: float | None = None
    exposure: float | None = None


class Cutoff(Struct, frozen=True):
    decline_above: float
    loans: int
    defaults: int
    approval_rate: float
    default_rate: float
    predicted_default_rate: float
    total_line: float
    profit: float
    # The least adverse impact ratio of any monitored group that is large enough to tell.
    worst_impact_ratio: float | None


class Cutoffs(Struct, frozen=True):
    model_version: int
    currency: str
    margin: float
    loss_rate: float
    in_sample: bool
    loans: int
    # Each of these counts with a line of 1.
    loans_without_line: int
    items: tuple[Cutoff, ...]
    best: Cutoff
    # The period that the probabilities, the default rates and the losses cover.
    horizon_months: int | None


def lent_and_lost(loans: Loans, lines: Floats, rows: Mask) -> tuple[float, float]:
    """Returns the sum of these loans' lines, and the part that defaults within the window."""
    lent = float(lines[rows] @ loans.weights[rows])
    exposed = lines[rows] * loans.weighted_exposure[rows]
    return lent, lent and lent * rate(lines[rows & loans.defaulted], exposed)


def cutoff_totals(schema: Schema, loans: Loans, probabilities: Floats) -> tuple[CutoffTotals, ...]:
    """Skips a cut-off that keeps no more loans than the one before. The last keeps every loan."""
    counts = np.searchsorted(np.sort(probabilities), _CUTOFFS, side="right")
    cutoffs = np.array(_CUTOFFS)[np.diff(counts, prepend=0) > 0].tolist()
    masks = [probabilities <= cutoff for cutoff in cutoffs]
    lines, ratios = (
        np.nan_to_num(loans.lines, nan=1),
        worst_impact_ratios(schema, loans.values, masks),
    )
    exposure, table = loans.weighted_exposure, []
    for cutoff, kept, ratio in zip(cutoffs, masks, ratios, strict=True):
        lent, lost = lent_and_lost(loans, lines, kept)
        table.append(
            CutoffTotals(
                cutoff,
                int(kept.sum()),
                int(loans.defaulted[kept].sum()),
                float(np.average(probabilities[kept], weights=exposure[kept])),
                lent - lost,
                lost,
                ratio,
                float(loans.weights[kept].sum()),
                float(exposure[kept].sum()),
            )
        )
    return tuple(table)


def priced(table: Sequence[CutoffTotals], margin: float, loss_rate: float) -> tuple[Cutoff, ...]:
    return tuple(
        copy_as(
            kept,
            Cutoff,
            approval_rate=(kept.weight or kept.loans) / (table[-1].weight or table[-1].loans),
            default_rate=min(kept.defaults / (kept.exposure or kept.loans), 1.0),
            total_line=kept.sound_line + kept.defaulted_line,
            profit=margin * kept.sound_line - loss_rate * kept.defaulted_line,
        )
        for kept in table
    )
