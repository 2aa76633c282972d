"""The tables that a version reports about itself, measured with the weights that it serves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from service.domain.book.arrays import Book, Loans
from service.domain.oversight.cutoffs import CutoffTotals
from service.domain.oversight.groups import Groups
from service.domain.schema.bins import Profile, bin_means, bin_of, labels_of
from service.domain.schema.fields import Schema
from service.learning import metrics
from service.learning.arrays import Floats, Ints, Mask

MeasuredOn = Literal["holdout", "training"]


@dataclass(frozen=True)
class Effects(Mapping[str, Floats]):
    """By field: its part of a signal on each training row, against the average.

    Each is cut out of `parts` when it is read, so that a large book is not copied again.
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


class Confusion(Struct, frozen=True):
    true_approve: int
    false_approve: int
    true_decline: int
    false_decline: int


class LineReport(Struct, frozen=True):
    measured_on: MeasuredOn
    calibration: tuple[Decile, ...]


class ApprovalReport(Struct, frozen=True):
    measured_on: MeasuredOn
    confusion: Confusion
    calibration: tuple[Decile, ...]


class RiskReport(Struct, frozen=True):
    measured_on: MeasuredOn
    calibration: tuple[Decile, ...]
    # The cut-off table before any price is put on it.
    cutoffs: tuple[CutoffTotals, ...]
    loans_without_line: int


class BinFigures(Struct, frozen=True):
    bin: str
    count: int
    approval_rate: float | None
    mean_line: float | None
    approval_effect: float | None
    line_effect: float | None
    # Of the loans that the risk model learned from. Null if there is no such model.
    loans: int | None = None
    default_rate: float | None = None
    risk_effect: float | None = None


class Report(Struct, frozen=True):
    caveat: str
    approval: ApprovalReport | None
    line: LineReport | None
    fields: dict[str, tuple[BinFigures, ...]]
    groups: Groups
    # Format 1 gave the groups by the raw score, and has neither of these.
    groups_after_policy: bool = False
    group_rows: int | None = None
    risk: RiskReport | None = None


def deciles(
    predicted: Floats, observed: Floats, exposure: Floats | None = None
) -> tuple[Decile, ...]:
    return tuple(Decile(*figures) for figures in metrics.by_decile(predicted, observed, exposure))


def confusion(scores: Floats, approved: Mask) -> Confusion:
    return Confusion(
        true_approve=int(((scores > 0) & approved).sum()),
        false_approve=int(((scores > 0) & ~approved).sum()),
        true_decline=int(((scores <= 0) & ~approved).sum()),
        false_decline=int(((scores <= 0) & approved).sum()),
    )


def field_tables(
    schema: Schema,
    training: Book,
    profile: Mapping[str, Profile],
    on_score: Effects | None,
    on_line: Effects | None,
    loans: Loans,
    on_risk: Effects | None,
) -> dict[str, tuple[BinFigures, ...]]:
    """The effects are None for a model that the version lacks. `on_risk` is of `loans`."""
    tables, no_effect, no_model = {}, np.zeros(len(training)), np.full(len(training), np.nan)
    for name in schema.scored:
        cuts, counts = profile[name].cuts, profile[name].counts
        bins = bin_of(training.values[:, schema.position[name]], cuts)
        amounts = [training.approved, training.lines]
        amounts += [no_model if x is None else x.get(name, no_effect) for x in (on_score, on_line)]
        means: list[Sequence[Any]] = [bin_means(bins, column, len(counts)) for column in amounts]
        if on_risk is not None:
            bins = bin_of(loans.values[:, schema.position[name]], cuts)
            number, defaults, exposure = (
                np.bincount(bins, x, len(counts)).tolist()
                for x in (None, loans.defaulted, loans.weighted_exposure)
            )
            rates = [
                min(n / x, 1.0) if x else None for n, x in zip(defaults, exposure, strict=True)
            ]
            effects = bin_means(bins, on_risk.get(name, np.zeros(len(loans))), len(counts))
            means += [number, rates, effects]
        rows = zip(labels_of(schema.columns[name], cuts), counts, *means, strict=True)
        tables[name] = tuple(BinFigures(*row) for row in rows if row[1])
    return tables
