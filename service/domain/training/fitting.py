"""What the fitting of every model shares: its input, its result, and how it is measured."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from service.domain.book.arrays import Book, Loans
from service.domain.decisioning.linear_predictor import LinearPredictor, by_name, weighted_terms
from service.domain.decisioning.scorecard import LinearModel, ModelDescription, Reference
from service.domain.schema.bins import predictor_profile
from service.domain.schema.fields import Schema
from service.domain.training.loan_sample import LoanSample
from service.domain.training.metrics import ModelMetrics
from service.domain.training.options import TrainingOptions
from service.domain.warnings import WarningMessage
from service.learning.arrays import Floats, Ints, Mask, by_column
from service.learning.metrics import by_decile
from service.learning.terms import Input, Term

LEAST_RECORDS = 10

MeasuredOn = Literal["holdout", "training"]


@dataclass(frozen=True)
class TrainingSet:
    schema: Schema
    options: TrainingOptions
    book: Book
    holdout: Mask
    loan_sample: LoanSample
    # How many versions have been measured on this holdout, including the new one.
    versions_compared: int

    @cached_property
    def training_records(self) -> Book:
        return self.book.by_column(~self.holdout)

    @cached_property
    def training_loans(self) -> Loans:
        return self.loan_sample.loans.where(~self.loan_sample.holdout)


@dataclass(frozen=True)
class Effects(Mapping[str, Floats]):
    """Each field's part of a linear predictor on each training row, minus the average part.

    A field's array is taken from `parts` when it is read, so that a large book is not copied again.
    """

    parts: Mapping[str, Floats]
    averages: Mapping[str, float]
    training_rows: Ints

    def __getitem__(self, name: str) -> Floats:
        return self.parts[name][self.training_rows] - self.averages[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.parts)

    def __len__(self) -> int:
        return len(self.parts)


class Decile(Struct, frozen=True):
    rows: int
    predicted: float
    observed: float


class ModelReport(Struct, frozen=True):
    measured_on: MeasuredOn
    calibration: tuple[Decile, ...]


class Fitted(NamedTuple):
    """A model, with all that its fitting measured."""

    model: LinearModel
    metrics: ModelMetrics[Any]
    report: ModelReport
    effects: Effects
    # For each training row: how much better its label is than the model expects, or NaN.
    residuals: Floats
    warnings: list[WarningMessage]


class ModelFitter(NamedTuple):
    """How one kind of model is trained, measured and reported."""

    model: ModelDescription
    # Whether it learns from loans' outcomes. Otherwise it learns from officers' decisions.
    learns_from_loans: bool
    # What it learns: in words, and as a label for each of some rows. NaN means no label.
    target: str
    labels: Callable[[Any], Floats]
    why_not_fitted: Callable[[TrainingSet], WarningMessage | None]
    # Takes the models that were fitted before it.
    fit: Callable[[TrainingSet, Mapping[ModelDescription, Fitted]], Fitted]
    # Takes its outputs for some rows, and those rows. Returns each row's loss, and a summary.
    losses: Callable[[Floats, Any], tuple[Floats, Struct]]
    # The name of its chief figure, and a title for that figure.
    headline: tuple[str, str]
    # For reports: what its predictions and its labels are called, and two sentences.
    axes: tuple[str, str]
    baseline: str
    method: str

    def training_rows(self, data: TrainingSet) -> Book:
        return data.training_loans if self.learns_from_loans else data.training_records


class Split(NamedTuple):
    """The rows that have one model's label, on either side of the holdout."""

    training: Mask
    holdout: Mask

    @classmethod
    def having(cls, labels: Floats, holdout: Mask) -> "Split":
        return cls(~np.isnan(labels) & ~holdout, ~np.isnan(labels) & holdout)

    def to_report_on(self) -> tuple[MeasuredOn, Mask]:
        return ("holdout", self.holdout) if self.holdout.any() else ("training", self.training)


class Measured(NamedTuple):
    model: LinearModel
    sums: Floats
    # Each field's part of the linear predictor, on every row.
    parts: dict[str, Floats]
    effects: Effects


def scored_inputs(schema: Schema) -> list[Input]:
    return [schema.inputs[schema.position[name]] for name in schema.scored]


def scored_values(schema: Schema, book: Book, rows: Mask) -> Floats:
    return by_column(book.values, rows, [schema.position[name] for name in schema.scored])


def measure(
    terms: list[Term], weights: Floats, schema: Schema, book: Book, fitted: Mask, holdout: Mask
) -> Measured:
    predictor = LinearPredictor(stated := weighted_terms(terms, weights), schema)
    every_part = predictor.by_field(book.values)
    parts = dict(zip(predictor.fields, every_part.T, strict=True))
    averages = {name: float(part[fitted].mean()) for name, part in parts.items()}
    effects = Effects(parts, averages, np.flatnonzero(~holdout))
    sums = every_part.sum(axis=1) + predictor.intercept
    model = LinearModel(
        by_name(terms, weights), stated, averages, predictor_profile(sums[~holdout])
    )
    return Measured(model, sums, parts, effects)


def deciles(
    predicted: Floats, observed: Floats, exposure: Floats | None = None
) -> tuple[Decile, ...]:
    return tuple(Decile(*figures) for figures in by_decile(predicted, observed, exposure))


def references(scores: Floats, parts: dict[str, Floats], fitted: Mask) -> tuple[Reference, ...]:
    """Returns a reference for each band of scores, since a policy can move the cut-off later."""
    order = np.flatnonzero(fitted)[np.argsort(scores[fitted], kind="stable")]
    band = max(len(order) // 20, 1)
    starts = {*range(0, len(order), band), int(np.searchsorted(scores[order], 0, side="right"))}
    bands = [order[start : start + band] for start in sorted(starts) if start < len(order)]
    return tuple(
        Reference(
            float(scores[rows[0]]),
            {name: float(part.take(rows).sum()) / len(rows) for name, part in parts.items()},
        )
        for rows in bands
    )
