"""Measures two versions' models on the same rows, for a comparison."""

from typing import Any

import numpy as np

from service.domain.book.arrays import Book, Loans
from service.domain.oversight.comparison import Paired, Sides, estimate_of
from service.domain.training.fitting import ModelFitter
from service.domain.training.registry import FITTERS, Agreement


def agreement(on_records: Sides, book: Book, on_loans: Sides, loans: Loans) -> Agreement:
    return Agreement(
        **{
            x.model.name: _paired(x, on_loans, loans)
            if x.learns_from_loans
            else _paired(x, on_records, book)
            for x in FITTERS
        }
    )


def _paired(fitter: ModelFitter, sides: Sides, rows: Book) -> Paired[Any] | None:
    if not (known := ~np.isnan(fitter.labels(rows))).any():
        return None
    # A version that lacks the model has None for every output.
    outputs = ([getattr(x, fitter.model.output) for x in side] for side in sides)
    a, b = (
        None if x[0] is None else fitter.losses(np.array(x)[known], rows.where(known))
        for x in outputs
    )
    if not (a or b):
        return None
    difference = estimate_of(b[0] - a[0]) if a and b else None
    return Paired(int(known.sum()), a[1] if a else None, b[1] if b else None, difference)
