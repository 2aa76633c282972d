"""From a book to all that a version holds, apart from its number and who made it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from msgspec import Struct

from service.domain.book.arrays import Book
from service.domain.deciding.policy import Policy
from service.domain.deciding.scorecard import Scorecard
from service.domain.errors import Invalid
from service.domain.notices import CAVEAT, Notice, warning
from service.domain.schema.bins import field_cuts, profile_of
from service.domain.schema.fields import Schema
from service.domain.training.fitting import fitted_approval, fitted_line
from service.domain.training.holdout import held_out, holdout_start
from service.domain.training.metrics import Metrics
from service.domain.training.options import TrainingOptions
from service.domain.training.report import Report, field_tables
from service.domain.training.warnings import (
    about_approval,
    about_directions,
    about_fields,
    about_line,
    about_outsized_lines,
    enough_rows,
)
from service.learning.arrays import Mask
from service.learning.candidates import UnusableField

LEAST_RECORDS = 10


class TrainingData(Struct, frozen=True):
    """Which records a version was trained and measured on."""

    rows: int
    training_rows: int
    holdout_rows: int
    synthetic_rows: int
    holdout_from: str | None
    last_record_id: int
    fingerprint: str
    # The database whose record ids these are.
    installation: str


class TrainedScorecard(Scorecard, frozen=True, kw_only=True):
    options: TrainingOptions
    data: TrainingData
    metrics: Metrics
    report: Report


def train(
    schema: Schema,
    book: Book,
    options: TrainingOptions,
    *,
    installation: str = "",
    versions_compared: int = 1,
    progress: Callable[[float], None] = lambda share: None,
) -> TrainedScorecard:
    """The result has an empty policy and no group figures, until `under_policy` gives it both."""
    book, warnings = _real_or_synthetic(schema, book)
    if len(book) < LEAST_RECORDS:
        raise Invalid(
            "too_few_records",
            f"Training needs at least {LEAST_RECORDS} records with approved or a credit_line, "
            f"and there are {len(book)}. Import past applications first.",
        )
    start = holdout_start(book, options)
    holdout = held_out(book, options, start)
    no_approval, no_line = _why_no_approval_model(book, holdout), _why_no_line_model(book, holdout)
    if no_approval and no_line:
        raise Invalid("nothing_to_learn", f"{no_approval} {no_line}")
    if no_approval and not np.isnan(book.approved).all():
        warnings.append(warning("no_approval_model", no_approval))
    if no_line and not np.isnan(book.lines).all():
        warnings.append(warning("no_line_model", no_line))

    try:
        # The two models are independent, and NumPy lets them run side by side.
        with ThreadPoolExecutor(1) as pool:
            line_to_come = None if no_line else pool.submit(fitted_line, schema, book, holdout)
            approval = None
            if not no_approval:
                approval = fitted_approval(schema, book, holdout, options, versions_compared)
                progress(0.6)
            line = line_to_come.result() if line_to_come else None
    except UnusableField as error:
        raise Invalid("unusable_field", str(error)) from None
    progress(0.8)

    training = book.take(~holdout)
    # From here on the work goes column by column.
    training = replace(training, values=np.asfortranarray(training.values))
    profile = {
        name: profile_of(column, field_cuts(field, column))
        for (name, field), column in zip(schema.columns.items(), training.values.T, strict=True)
    }
    warnings += about_approval(schema, approval.metrics) if approval else ()
    warnings += about_line(schema, line.metrics) if line else ()
    fits = {"approvals": approval, "credit lines": line}
    residuals = {learned: fit.residuals[~holdout] for learned, fit in fits.items() if fit}
    warnings += about_directions(schema, training, residuals)
    return TrainedScorecard(
        schema=schema.document,
        policy=Policy(),
        approval=approval and approval.model,
        line=line and line.model,
        profile=profile,
        warnings=(*warnings, *about_fields(schema, training), *about_outsized_lines(book)),
        options=options,
        data=TrainingData(
            rows=len(book),
            training_rows=len(training),
            holdout_rows=int(holdout.sum()),
            synthetic_rows=int(book.synthetic.sum()),
            holdout_from=start,
            last_record_id=int(book.ids.max()),
            fingerprint=book.fingerprint(),
            installation=installation,
        ),
        metrics=Metrics(approval and approval.metrics, line and line.metrics),
        report=Report(
            CAVEAT,
            approval and approval.report,
            line and line.report,
            field_tables(
                schema, training, profile, approval and approval.effects, line and line.effects
            ),
            groups={},
        ),
    )


def _real_or_synthetic(schema: Schema, book: Book) -> tuple[Book, list[Notice]]:
    """The demo's records count only until there are enough real ones."""
    if not (synthetic := int(book.synthetic.sum())):
        return book, []
    if len(book) - synthetic >= enough_rows(schema):
        detail = f"The demo's {synthetic} synthetic records were left out."
        return book.take(~book.synthetic), [warning("demo_records_ignored", detail)]
    return book, [
        warning("demo_model", "Trained on the demo's synthetic records. Do not lend on it.")
    ]


def _why_no_approval_model(book: Book, holdout: Mask) -> str | None:
    if (labelled := np.count_nonzero(~np.isnan(book.approved))) < LEAST_RECORDS:
        return f"Only {labelled} records say whether they were approved; {LEAST_RECORDS} must."
    for label, word in ((0, "declined"), (1, "approved")):
        if not (book.approved[~holdout] == label).any():
            return f"No training record was {word}, so approval cannot be learned."
    return None


def _why_no_line_model(book: Book, holdout: Mask) -> str | None:
    granted = ~np.isnan(book.lines)
    if granted.sum() < LEAST_RECORDS:
        return f"Only {granted.sum()} records have a granted credit line; {LEAST_RECORDS} must."
    if granted[~holdout].sum() < 2:
        return "The holdout leaves under 2 credit lines to train on. Lower it."
    return None
