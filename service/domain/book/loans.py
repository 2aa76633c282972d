"""Loans, the decisions that granted them, and the checks on incoming performance reports."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from service.domain.book.outcomes import PerformanceReport, Statement

_CONTRADICTION = (
    "The rows with this id contradict each other. They may differ only where as_of does too."
)
# The name of the invalid value, and the error message.
RowError = tuple[str, str]


class Loan(NamedTuple):
    """A loan is stored when its first report arrives, under the identity of its application."""

    # None for a loan that is known only from a historical record.
    prediction_id: str | None
    # Whether a report named the prediction. If so, the loan never moves to another prediction.
    is_pinned: bool
    reports: tuple[PerformanceReport, ...]


class StoredLoan(NamedTuple):
    id: int
    content: Loan


class IncomingReport(NamedTuple):
    """A performance report as the lender sent it."""

    identity: str
    # The report's row in a file, or its index in a list.
    row: int
    prediction_id: str | None
    defaulted: bool | None
    days_past_due: int | None
    as_of: str | None

    @property
    def statement(self) -> Statement:
        return self.defaulted, self.days_past_due, self.as_of


class RecordFacts(NamedTuple):
    """What a historical record says of its loan."""

    decided_at: str | None
    stored_at: str
    approved: bool | None


class PredictionFacts(NamedTuple):
    """What a recorded prediction says of its loan."""

    id: str
    identity: str
    created_at: str
    # When the prediction's final decision was first given.
    decided_at: str
    is_granted: bool
    supersedes: str | None


def in_order_sent(predictions: Mapping[str, PredictionFacts]) -> Iterator[PredictionFacts]:
    """Yields each prediction after the one that it supersedes, whatever their timestamps."""
    following = {x.supersedes: x for x in predictions.values()}
    for first in sorted(x for x in predictions.values() if x.supersedes not in predictions):
        found: PredictionFacts | None = first
        while found:
            yield found
            found = following.get(found.id)


def led_to(prediction_at: str, record: RecordFacts) -> bool:
    """Returns False if the record's loan is older than the prediction, which only rescored it."""
    if record.decided_at is None:
        return record.stored_at > prediction_at
    # A book gives days in the lender's own time zone.
    day_before = date.fromisoformat(prediction_at[:10]) - timedelta(days=1)
    return record.decided_at >= day_before.isoformat()


def contradictions(reports: Sequence[IncomingReport]) -> RowError | None:
    """Finds a conflict in one request's reports on a loan. Guessing could set a false default."""
    if len(reports) == 1:
        return None
    verdicts = {(x.as_of, x.defaulted) for x in reports if x.defaulted is not None}
    arrears = {(x.as_of, x.days_past_due) for x in reports if x.days_past_due is not None}
    is_undated = any(day is None for day, _ in verdicts)
    if (is_undated and len({said for _, said in verdicts}) > 1) or any(
        len(said) > len(dict(said)) for said in (verdicts, arrears)
    ):
        return "external_id", _CONTRADICTION
    if len({x.prediction_id for x in reports} - {None}) > 1:
        return "prediction_id", "The rows with this id name different predictions."
    return None


def report_error(report: IncomingReport, last_day: str) -> RowError | None:
    """Returns the report's validation error, if it has one that does not depend on its loan."""
    if report.defaulted is None and report.days_past_due is None:
        return "defaulted", "A report needs a value for defaulted or for days_past_due."
    if report.days_past_due is not None and not report.as_of:
        return "as_of", "Is required with days_past_due."
    if report.as_of and report.as_of > last_day:
        return "as_of", "Is in the future."
    return None
