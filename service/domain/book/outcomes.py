"""How a loan turned out, which loan that was, and which of two outcomes stands."""

from datetime import date, timedelta
from typing import NamedTuple

from msgspec import Struct

from service.domain import clock
from service.domain.checks import Flag, Moment, Shape, Text

IN_THE_FUTURE = "Lies in the future. Days are counted in UTC."


class OutcomeShape(Shape):
    external_id = Text(required=True)
    defaulted = Flag(required=True)
    as_of = Moment(allow_none=True, load_default=None)


class Claim(NamedTuple):
    """An outcome as a lender states it."""

    identity: str
    defaulted: bool
    as_of: str | None


class Outcome(NamedTuple):
    defaulted: bool
    # The day of the default, or the last day on which the loan was known to be sound.
    as_of: str | None
    # The service's decision that led to the loan, if it made one.
    prediction_id: str | None
    # Whether it came as a column of a historical record.
    from_book: bool


class StoredOutcome(NamedTuple):
    id: int
    identity: str
    stored_at: str
    content: Outcome


class ListedOutcome(Struct, frozen=True):
    """A stored outcome, with the historical record and the prediction that it belongs to."""

    id: int
    external_id: str | None
    defaulted: bool
    as_of: str | None
    record_id: int | None
    prediction_id: str | None
    stored_at: str


class LoanOutcome(Struct, frozen=True):
    """A prediction's outcome."""

    defaulted: bool
    as_of: str | None


class RecordDates(NamedTuple):
    decided_at: str | None
    stored_at: str


class Answered(NamedTuple):
    """A recorded prediction."""

    id: str
    created_at: str


class Loan(NamedTuple):
    """What an outcome is about."""

    prediction_id: str | None
    decided_on: str | None


def loan_of(
    record: RecordDates | None, answers: list[Answered], stored: Outcome | None, as_of: str | None
) -> Loan | None:
    """None if nothing has this id. Scoring a loan again does not move its outcome."""
    linked = [answer for answer in answers if stored and answer.id == stored.prediction_id]
    in_time = [answer for answer in answers if as_of and answer.created_at[:10] <= as_of]
    answer = max(linked or in_time or answers, default=None)
    if record and answer and not linked and not _led_to(answer, record):
        answer = None
    if not (record or answer):
        return None
    decided_at = (record and record.decided_at) or (answer and answer.created_at)
    return Loan(answer.id if answer else None, decided_at[:10] if decided_at else None)


def _led_to(answer: Answered, record: RecordDates) -> bool:
    """Not if an old loan was merely scored again, which would flatter the back-test."""
    if record.decided_at is None:
        return record.stored_at > answer.created_at
    # A book gives days in the lender's own time zone.
    day_before = date.fromisoformat(answer.created_at[:10]) - timedelta(days=1)
    return record.decided_at >= day_before.isoformat()


def fault_of(claim: Claim, loan: Loan | None) -> tuple[str, str] | None:
    """The name at fault, and the cause."""
    if loan is None:
        return "external_id", "No historical record and no recorded prediction has this id."
    if claim.as_of and claim.as_of > clock.today():
        return "as_of", IN_THE_FUTURE
    if claim.as_of and loan.decided_on and claim.as_of < loan.decided_on:
        return "as_of", "Is before the day on which the application was decided."
    return None


def is_outdated(given: Outcome, stored: Outcome) -> bool:
    return bool(given.as_of and stored.as_of and given.as_of < stored.as_of)


def what_stands(given: Outcome, stored: Outcome) -> Outcome:
    """Saying the same again with no date does not take the stored date away."""
    is_news = given.defaulted != stored.defaulted or given.as_of not in (None, stored.as_of)
    if is_news and not is_outdated(given, stored):
        return given
    from_book = stored.from_book and given.from_book
    return stored._replace(prediction_id=given.prediction_id, from_book=from_book)


def surprise_in(given: Outcome, stored: Outcome) -> str | None:
    """What a lender who gives this outcome may not expect, as the label of a count."""
    if is_outdated(given, stored):
        return "Outcomes that changed nothing, because the stored one has a later as_of"
    if stored.defaulted and not given.defaulted:
        return "Loans that had defaulted, and now count as sound"
    if stored.defaulted and given.as_of and stored.as_of and given.as_of > stored.as_of:
        return "Defaults that moved to a later day, which is taken for the day of the default"
    return None
