"""Summarises the risk model's training loans, for the out-of-distribution check."""

import numpy as np

from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.scorecard import Borrowers
from service.domain.schema.bins import field_cuts, profile_of
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats
from service.learning.candidates import present

# A score is a lower limit if at most this share of loans, but this share of applicants, is below.
_FEW_LOANS, _MANY_APPLICANTS = 0.005, 0.05


def _range(column: Floats) -> tuple[float, float]:
    """Returns the column's range, with each end widened by its distance to the tenth value in.

    A long tail thus gets a wide margin, and a limit that officers kept to gets none.
    """
    ordered = np.sort(column)
    tenth = min(10, len(ordered) - 1)
    return float(2 * ordered[0] - ordered[tenth]), float(2 * ordered[-1] - ordered[-1 - tenth])


def borrowers_of(
    schema: Schema, loans: Floats, applicants: Floats, scores: LinearPredictor | None
) -> Borrowers:
    profile, ranges, least_score = {}, {}, None
    for name in schema.scored:
        field, column = schema.columns[name], np.ascontiguousarray(loans[:, schema.position[name]])
        profile[name] = profile_of(column, field_cuts(field, column))
        if field.is_numeric and len(known := present(column)):
            ranges[name] = _range(known)
    if scores:
        # Officers decline on several fields together, which no one field's range shows.
        lowest = float(np.quantile(scores(loans), _FEW_LOANS, method="lower"))
        # Many loans can share that score, and rounding error must not separate them.
        lowest -= 1e-9
        least_score = lowest if (scores(applicants) < lowest).mean() >= _MANY_APPLICANTS else None
    return Borrowers(profile, ranges, least_score)
