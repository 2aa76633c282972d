"""Tabulates each bin of each field: its training rows' labels, and its effect on each model."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from msgspec import Struct

from service.domain.book.arrays import Loans
from service.domain.decisioning.scorecard import MODELS
from service.domain.schema.bins import Profile, bin_means, bin_of, cuts_at_steps, labels_of
from service.domain.training.fitting import Fitted, ModelFitter, TrainingSet
from service.domain.training.metrics import Figure
from service.learning.arrays import Ints


class BinFigures(Struct, frozen=True):
    """A figure is null where the version lacks its model, or the bin has no such label."""

    bin: str
    count: Annotated[int, Figure("Records", "count")]
    approval_rate: Annotated[float | None, Figure("Approval rate", "percent")]
    approval_effect: Annotated[float | None, Figure("Effect on score", "decimal")]
    mean_line: Annotated[float | None, Figure("Mean line", "money")]
    line_effect: Annotated[float | None, Figure("Effect on line", "money")]
    # These count the loans that the risk model learned from.
    loans: Annotated[int | None, Figure("Loans", "count")] = None
    default_rate: Annotated[float | None, Figure("Default rate", "percent")] = None
    risk_effect: Annotated[float | None, Figure("Effect on log-odds", "decimal")] = None


def field_table(
    data: TrainingSet, name: str, seen: Profile, fits: Mapping[ModelFitter, Fitted]
) -> tuple[BinFigures, ...]:
    records, loans, at = data.training_records, data.training_loans, data.schema.position[name]
    cuts, steps = cuts_at_steps(data.schema.inputs[at], seen.cuts)
    record_bins, loan_bins = (bin_of(rows.values[:, at], cuts) for rows in (records, loans))
    size = len(cuts) + 2
    columns: dict[str, Sequence[Any]] = {
        "bin": labels_of(data.schema.columns[name], cuts, steps),
        "count": np.bincount(record_bins, minlength=size).tolist(),
        "approval_rate": bin_means(record_bins, records.approved, size),
        "mean_line": bin_means(record_bins, records.lines, size),
    }
    columns |= {f"{model.name}_effect": [None] * size for model in MODELS}
    for fitter, fit in fits.items():
        bins = loan_bins if fitter.learns_from_loans else record_bins
        effects = fit.effect_of(name) if name in fit.model.averages else np.zeros(len(bins))
        columns[f"{fitter.model.name}_effect"] = bin_means(bins, effects, size)
        if fitter.learns_from_loans:
            columns |= _defaults(loans, loan_bins, size)
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return tuple(BinFigures(**row) for row in rows if row["count"])


def _defaults(loans: Loans, bins: Ints, size: int) -> dict[str, Sequence[Any]]:
    counts, defaults, exposure = (
        np.bincount(bins, weights, size).tolist()
        for weights in (None, loans.defaulted, loans.weighted_exposure)
    )
    rates = [min(n / x, 1.0) if x else None for n, x in zip(defaults, exposure, strict=True)]
    return {"loans": counts, "default_rate": rates}
