"""From a book to all that a version holds, apart from its number and who made it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from msgspec import Struct

from service.domain.book.arrays import Book, Loans, read_loans
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.policy import Policy
from service.domain.decisioning.scorecard import Scorecard
from service.domain.errors import Invalid
from service.domain.schema.bins import Profile, field_cuts, profile_of
from service.domain.schema.fields import Field, Schema
from service.domain.training.fitting import fitted_approval, fitted_line, fitted_risk
from service.domain.training.holdout import held_out, holdout_start
from service.domain.training.leaks import of_several_fields
from service.domain.training.loan_sample import OutcomeData, loan_sample, outcome_data
from service.domain.training.metrics import Metrics
from service.domain.training.options import TrainingOptions
from service.domain.training.report import Report, field_tables
from service.domain.training.risk_warnings import (
    about_outcomes,
    about_risk,
    about_stale_statuses,
    about_weights,
    why_no_risk_model,
)
from service.domain.training.warnings import (
    about_approval,
    about_directions,
    about_fields,
    about_line,
    about_outsized_lines,
    enough_rows,
)
from service.domain.warnings import CAVEAT, RISK_CAVEAT, WarningMessage, warning
from service.learning.arrays import Floats, Mask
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
    # Null if no outcome was stored.
    outcomes: OutcomeData | None = None
    # Whether a record's copies were kept on its side of the holdout, as they are from format 4 on.
    copies_together: bool = False


class TrainedScorecard(Scorecard, frozen=True, kw_only=True):
    options: TrainingOptions
    data: TrainingData
    metrics: Metrics
    report: Report


def train(
    schema: Schema,
    book: Book,
    options: TrainingOptions,
    loans: Loans | None = None,
    *,
    needs_risk_for: Sequence[str] = (),
    unreported: int = 0,
    installation: str = "",
    versions_compared: int = 1,
    progress: Callable[[float], None] = lambda share: None,
) -> TrainedScorecard:
    """The result has an empty policy and no group figures, until `under_policy` gives it both.

    `needs_risk_for` names the keys of that policy that could not do without a risk model.
    """
    book, loans, warnings = _real_or_synthetic(schema, book, loans or read_loans(schema, []))
    sample = loan_sample(loans, options)
    outcomes = outcome_data(book, loans, sample, unreported) if len(loans) else None
    no_risk = why_no_risk_model(sample)
    if no_risk and needs_risk_for:
        raise Invalid(
            "policy_misfit",
            f"The policy in force has {' and '.join(needs_risk_for)}, and this training would give "
            f"no risk model for that. {no_risk.detail} Import outcomes, or set and promote a "
            "policy that needs none.",
        )
    has_records, book = bool(len(book)), book.where(book.is_labelled)
    start = holdout_start(book, options) if len(book) >= LEAST_RECORDS else None
    holdout = held_out(book, options, start)
    no_approval, no_line = _why_no_approval_model(book, holdout), _why_no_line_model(book, holdout)
    if no_approval and no_line and no_risk:
        of_outcomes = no_risk.detail if outcomes else ""
        if has_records and not (len(book) or outcomes):
            of_outcomes = "To say which column is the target, see `creditline schema infer --help`."
        raise _nothing_to_learn(book, f"{no_approval} {no_line}", of_outcomes)
    if no_approval and not np.isnan(book.approved).all():
        warnings.append(warning("no_approval_model", no_approval))
    if no_line and not np.isnan(book.lines).all():
        warnings.append(warning("no_line_model", no_line))
    last_record_id = int(book.ids.max(initial=0))
    if no_approval and no_line:
        # The loans are then all that the version knows of applicants.
        book, holdout, start = sample.loans, sample.holdout, sample.holdout_from
        start = start or holdout_start(book, options)
    try:
        # The two models are independent, and NumPy lets them run side by side.
        with ThreadPoolExecutor(1) as pool:
            line_to_come = None if no_line else pool.submit(fitted_line, schema, book, holdout)
            fingerprint = pool.submit(book.fingerprint)
            approval = None
            if not no_approval:
                approval = fitted_approval(schema, book, holdout, options, versions_compared)
                progress(0.5)
            line = line_to_come.result() if line_to_come else None
        training = book.by_column(~holdout)
        scores = approval and LinearPredictor(approval.model.terms, schema)
        risk = None if no_risk else fitted_risk(schema, sample, training, scores)
    except UnusableField as error:
        raise Invalid("unusable_field", str(error)) from None
    progress(0.8)

    with ThreadPoolExecutor(2) as pool:
        profiles = pool.map(_profile, schema.columns.values(), training.values.T)
        profile = dict(zip(schema.columns, profiles, strict=True))
    warnings += about_approval(schema, approval.metrics) if approval else ()
    warnings += about_line(schema, line.metrics) if line else ()
    fits = {"approvals": approval, "credit lines": line}
    residuals = {learned: fit.residuals[~holdout] for learned, fit in fits.items() if fit}
    warnings += about_directions(schema, training, residuals)
    warnings += [*about_fields(schema, training), *about_outsized_lines(book)]
    warnings += [no_risk] if no_risk and outcomes else ()
    warnings += about_outcomes(sample, options.risk.months)
    borrowers = sample.loans.where(~sample.holdout)
    if risk:
        warnings += about_risk(schema, sample, risk.metrics, risk.residuals)
        warnings += about_stale_statuses(schema, sample.loans)
        warnings += (
            () if options.risk.base_rate else about_weights([*schema.headers, *schema.fields])
        )
        repayments = {"repayments": risk.residuals[~sample.holdout]}
        warnings += about_directions(schema, borrowers, repayments)
    named = {str(found.field) for found in warnings if found.code == "leak"}
    for target, fit, labels in (
        ("approved", approval, training.approved),
        ("credit_line", line, training.lines),
        ("defaulted", risk, borrowers.defaulted.astype(float)),
    ):
        warnings += of_several_fields(schema, target, fit.effects, labels, named) if fit else ()
    effects = approval and approval.effects, line and line.effects
    return TrainedScorecard(
        schema=schema.document,
        policy=Policy(),
        approval=approval and approval.model,
        line=line and line.model,
        risk=risk and risk.model,
        profile=profile,
        warnings=tuple(warnings),
        options=options,
        data=TrainingData(
            rows=len(book),
            training_rows=len(training),
            holdout_rows=int(holdout.sum()),
            synthetic_rows=int(book.synthetic.sum()),
            holdout_from=start,
            last_record_id=last_record_id,
            fingerprint=fingerprint.result(),
            installation=installation,
            outcomes=outcomes,
            copies_together=True,
        ),
        metrics=Metrics(
            approval and approval.metrics, line and line.metrics, risk and risk.metrics
        ),
        report=Report(
            CAVEAT if approval or line else RISK_CAVEAT,
            approval and approval.report,
            line and line.report,
            field_tables(schema, training, profile, *effects, borrowers, risk and risk.effects),
            groups={},
            risk=risk and risk.report,
        ),
    )


def _profile(field: Field, column: Floats) -> Profile:
    return profile_of(column, field_cuts(field, column))


def _nothing_to_learn(book: Book, of_officers: str, of_outcomes: str) -> Invalid:
    if len(book) >= LEAST_RECORDS:
        return Invalid("nothing_to_learn", f"{of_officers} {of_outcomes}".strip())
    return Invalid(
        "too_few_records",
        f"Training needs at least {LEAST_RECORDS} records with approved or a credit_line, and "
        f"there are {len(book)}. {of_outcomes or 'Import past applications first.'}",
    )


def _real_or_synthetic(
    schema: Schema, book: Book, loans: Loans
) -> tuple[Book, Loans, list[WarningMessage]]:
    """The demo's records and loans count only until there are enough real ones."""
    if not (synthetic := int(book.synthetic.sum())):
        return book, loans.where(~loans.synthetic), []
    real = (book.is_labelled & ~book.synthetic).sum(), (~loans.synthetic).sum()
    if max(real) >= enough_rows(schema):
        detail = f"The demo's {synthetic} synthetic records were left out."
        ignored = warning("demo_records_ignored", detail)
        return book.where(~book.synthetic), loans.where(~loans.synthetic), [ignored]
    detail = "Trained on the demo's synthetic records. Do not lend on it."
    return book, loans, [warning("demo_model", detail)]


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
