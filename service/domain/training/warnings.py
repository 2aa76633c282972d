"""What an analyst should know before trusting a version."""

from collections.abc import Iterator

import numpy as np

from service.domain.book.arrays import Book
from service.domain.checks import Json
from service.domain.notices import warning
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats
from service.learning.candidates import duplicate_inputs, is_constant, present
from service.learning.leaks import lone_balanced_error, lone_r2
from service.learning.terms import plain

# These keep a first version from going live by itself.
BLOCKING = frozenset({"leak", "too_few_rows", "no_better_than_baseline"})

_LEAK_ERROR = 0.05
_LEAK_R2 = 0.995
_LEAST_OF_A_CLASS = 10
# In widths of the middle 90% of a field's values.
_HEAVY_TAIL = 100
_MOST_ROWS_TO_SCAN = 100_000


def enough_rows(schema: Schema) -> int:
    return max(50, 5 * len(schema.scored))


def about_fields(schema: Schema, training: Book) -> Iterator[Json]:
    sample = training.take(slice(None, None, -(-len(training) // _MOST_ROWS_TO_SCAN)))
    positions = [schema.position[name] for name in schema.scored]
    inputs = [schema.inputs[index] for index in positions]
    for index, first in duplicate_inputs(sample.values[:, positions], inputs).items():
        name, original = schema.scored[index], schema.scored[first]
        yield warning("duplicate_field", f"{name} repeats {original}, and adds nothing.", name)
    for name, index in zip(schema.scored, positions, strict=True):
        column = training.values[:, index]
        if is_constant(column):
            what = "has one value" if len(present(column)) else "is missing"
            yield warning("constant_field", f"{name} {what} in every training record.", name)
            continue
        is_category = schema.columns[name].type == "category"
        if is_category:
            counts = np.bincount(present(column).astype(int))
            if (rare := np.count_nonzero((counts > 0) & (counts < 20))) > 20 or len(counts) > 200:
                detail = f"{name} has many values, {rare} of them in under 20 records. Group them."
                yield warning("many_categories", detail, name)
        elif schema.columns[name].is_numeric:
            yield from _odd_spread(name, sample.values[:, index])
        yield from _leaks(name, sample, index, is_category)
    yield from _outsized_line(present(training.lines))


def _outsized_line(lines: Floats) -> Iterator[Json]:
    """Least squares follows one mistyped line that outweighs all the others together."""
    if len(lines) < 2 * _LEAST_OF_A_CLASS:
        return
    squares = (lines - np.median(lines)) ** 2
    if squares.max() > squares.sum() / 2:
        detail = (
            f"One credit line, {plain(lines[squares.argmax()])}, sways the line model more than "
            "all the others together. If it is an error, correct that record and train again."
        )
        yield warning("heavy_tail", detail, "credit_line")


def _odd_spread(name: str, column: Floats) -> Iterator[Json]:
    known = present(column)
    if len(known) < 10 * _LEAST_OF_A_CLASS:
        return
    low, middle, high = np.quantile(known, [0.05, 0.5, 0.95])
    if 0 < (others := np.count_nonzero(known != middle)) < _LEAST_OF_A_CLASS:
        detail = f"{name} is {plain(middle)} in all but {others} records, too few to learn from."
        yield warning("nearly_constant_field", detail, name)
    farthest = known[np.abs(known - middle).argmax()]
    if high > low and abs(farthest - middle) > _HEAVY_TAIL * (high - low):
        detail = f"{name} reaches {plain(farthest)}, far beyond its other values. Is that an error?"
        yield warning("heavy_tail", detail, name)


def _leaks(name: str, sample: Book, index: int, is_category: bool) -> Iterator[Json]:
    advice = "If it is known only after the decision, take it out of the schema."
    labelled, granted = ~np.isnan(sample.approved), ~np.isnan(sample.lines)
    approved = sample.approved[labelled] > 0
    if min(approved.sum(), (~approved).sum()) >= _LEAST_OF_A_CLASS:
        error = lone_balanced_error(sample.values[labelled, index], approved, is_category)
        if error <= _LEAK_ERROR:
            detail = f"{name} alone tells approvals from declines {1 - error:.1%} of the time."
            yield warning("leak", f"{detail} {advice}", name)
    if granted.sum() >= 2 * _LEAST_OF_A_CLASS:
        r2 = lone_r2(sample.values[granted, index], sample.lines[granted], is_category)
        if r2 >= _LEAK_R2:
            yield warning("leak", f"{name} alone explains {r2:.1%} of the lines. {advice}", name)


def about_fit(schema: Schema, model: str, figures: Json) -> Iterator[Json]:
    rows, side = figures["rows_in"], "out" if figures["rows_out"] else "in"
    where = "holdout" if side == "out" else "training records"
    if rows < enough_rows(schema):
        yield warning(
            "too_few_rows",
            f"The {model} model learned from {rows} records. "
            f"{len(schema.scored)} fields call for at least {enough_rows(schema)}.",
        )
    if model == "approval":
        if (rarer := round(figures["baseline_error_in"] * rows)) < _LEAST_OF_A_CLASS:
            yield warning("too_few_rows", f"Only {rarer} training records have the rarer decision.")
        if side == "out" and figures["auc_out"] is None:
            yield warning("one_class_holdout", "The holdout has only approvals, or only declines.")
    measure = "error" if model == "approval" else "rmse"
    reached, baseline = figures[f"{measure}_{side}"], figures[f"baseline_{measure}_{side}"]
    if reached >= baseline * (1 - 1e-9):
        yield warning(
            "no_better_than_baseline",
            f"On the {where}, the {model} model's {measure} is {reached:.4g}, "
            f"against {baseline:.4g} for giving everyone the same answer.",
        )
    if side == "out" and _overfits(figures):
        yield warning(
            "overfitting",
            f"The {model} model's {measure} is {reached:.4g} on the holdout, "
            f"but {figures[f'{measure}_in']:.4g} on the training records.",
        )


def _overfits(figures: Json) -> bool:
    """Whether the holdout is worse by a margin that matters, and by more than chance."""
    rows = figures["rows_out"]
    if "error_out" in figures:
        inside, outside = figures["error_in"], figures["error_out"]
        return bool(outside - inside > max(0.03, 2 * np.sqrt(outside * (1 - outside) / rows)))
    excess = figures["rmse_out"] - figures["rmse_in"] * (1 + max(0.15, 2 / np.sqrt(rows)))
    return bool(excess > 0.02 * figures["baseline_rmse_in"])
