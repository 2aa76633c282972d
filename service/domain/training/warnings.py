"""What an analyst should know before trusting a version."""

from collections.abc import Iterator

import numpy as np

from service.domain.book.arrays import Book
from service.domain.notices import Notice, warning
from service.domain.schema.fields import Schema
from service.domain.training.metrics import ApprovalMetrics, LineMetrics
from service.learning.arrays import Floats
from service.learning.candidates import duplicate_inputs, is_constant, present
from service.learning.leaks import lone_balanced_error, lone_r2
from service.learning.terms import plain

# These keep a first version from going live by itself.
BLOCKING = frozenset({"leak", "too_few_rows", "no_better_than_baseline"})

_LEAK_ERROR = 0.05
_LEAK_R2 = 0.995
_LEAST_OF_A_CLASS = 10
# A value is suspect this far from the median, in widths of the middle 90% of the values.
_HEAVY_TAIL = 100
_MOST_ROWS_TO_SCAN = 100_000


def enough_rows(schema: Schema) -> int:
    return max(50, 5 * len(schema.scored))


def about_fields(schema: Schema, training: Book) -> Iterator[Notice]:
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


def _outsized_line(lines: Floats) -> Iterator[Notice]:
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


def _odd_spread(name: str, column: Floats) -> Iterator[Notice]:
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


def _leaks(name: str, sample: Book, index: int, is_category: bool) -> Iterator[Notice]:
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


def about_approval(schema: Schema, metrics: ApprovalMetrics) -> Iterator[Notice]:
    inside, outside = metrics.training, metrics.holdout
    yield from _too_few_rows(schema, "approval", inside.rows)
    if (rarer := round(inside.baseline_error * inside.rows)) < _LEAST_OF_A_CLASS:
        yield warning("too_few_rows", f"Only {rarer} training records have the rarer decision.")
    if outside and outside.auc is None:
        yield warning("one_class_holdout", "The holdout has only approvals, or only declines.")
    loss, judged = "approval model's error", outside or inside
    yield from _against_baseline(loss, judged.error, judged.baseline_error, bool(outside))
    if outside:
        chance = 2 * np.sqrt(outside.error * (1 - outside.error) / outside.rows)
        if outside.error - inside.error > max(0.03, chance):
            yield _overfitting(loss, inside.error, outside.error)


def about_line(schema: Schema, metrics: LineMetrics) -> Iterator[Notice]:
    inside, outside = metrics.training, metrics.holdout
    yield from _too_few_rows(schema, "line", inside.rows)
    loss, judged = "line model's rmse", outside or inside
    yield from _against_baseline(loss, judged.rmse, judged.baseline_rmse, bool(outside))
    if outside:
        # The gap must be beyond chance, and also matter beside the spread of the lines.
        excess = outside.rmse - inside.rmse * (1 + max(0.15, 2 / np.sqrt(outside.rows)))
        if excess > 0.02 * inside.baseline_rmse:
            yield _overfitting(loss, inside.rmse, outside.rmse)


def _too_few_rows(schema: Schema, model: str, rows: int) -> Iterator[Notice]:
    if rows < enough_rows(schema):
        yield warning(
            "too_few_rows",
            f"The {model} model learned from {rows} records. "
            f"{len(schema.scored)} fields call for at least {enough_rows(schema)}.",
        )


def _against_baseline(loss: str, reached: float, baseline: float, held: bool) -> Iterator[Notice]:
    if reached >= baseline * (1 - 1e-9):
        yield warning(
            "no_better_than_baseline",
            f"On the {'holdout' if held else 'training records'}, the {loss} is {reached:.4g}, "
            f"against {baseline:.4g} for giving everyone the same answer.",
        )


def _overfitting(loss: str, inside: float, outside: float) -> Notice:
    where = f"{outside:.4g} on the holdout, but {inside:.4g} on the training records"
    return warning("overfitting", f"The {loss} is {where}.")
