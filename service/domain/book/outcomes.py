"""A loan's performance reports, and the outcome that follows from them."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from marshmallow import ValidationError, validate, validates_schema
from msgspec import Struct

from service.domain import limits
from service.domain.structs import Json
from service.domain.validation import Flag, Id, Timestamp, Whole, validation_schema_for

# The usual definition of default, as in the Basel accords.
DAYS_PAST_DUE = 90
_DAYS = validate.Range(0, limits.DAYS_PAST_DUE)
# What a report says: `defaulted`, `days_past_due` and `as_of`.
Statement = tuple[bool | None, int | None, str | None]


class PerformanceReport(NamedTuple):
    """How a loan stood on a day. Stored loans hold these as lists, in this order."""

    defaulted: bool | None
    days_past_due: int | None
    as_of: str | None
    stored_at: str

    @property
    def statement(self) -> Statement:
        return self.defaulted, self.days_past_due, self.as_of

    def is_default(self, days_past_due: int) -> bool:
        return bool(self.defaulted) or (self.days_past_due or 0) >= days_past_due


class Outcome(NamedTuple):
    defaulted: bool
    # The day of the default, or the last day on which the loan was known to be good.
    known_on: str
    # False if the reports gave no date. `known_on` is then the day on which they were first stored.
    is_dated: bool
    first_known_on: str

    @property
    def as_of(self) -> str | None:
        return self.known_on if self.is_dated else None


def outcome_of(reports: Sequence[PerformanceReport], days_past_due: int) -> Outcome:
    """The earliest default is permanent, so the order of the reports does not matter."""
    defaults = [x for x in reports if x.is_default(days_past_due)]
    days = [x.as_of for x in reports if x.as_of]
    if deciding := [x.as_of for x in defaults if x.as_of] if defaults else days:
        day = min(deciding) if defaults else max(deciding)
    else:
        day = min([x.stored_at for x in defaults or reports])[:10]
    return Outcome(bool(defaults), day, bool(deciding), min(days, default=day))


def would_undo_default(report: PerformanceReport, outcome: Outcome, days_past_due: int) -> bool:
    """Returns whether the report would clear the loan's default, or move it to a later day."""
    if not outcome.defaulted:
        return False
    if report.as_of and outcome.as_of and report.as_of != outcome.as_of:
        return report.as_of > outcome.as_of
    return not report.is_default(days_past_due)


class NewOutcome(Struct, frozen=True):
    """How a loan stood on the day `as_of`. Give `defaulted`, `days_past_due` or both."""

    external_id: Annotated[str | None, Id(allow_none=True)] = None
    defaulted: Annotated[bool | None, Flag(allow_none=True)] = None
    as_of: Annotated[str | None, Timestamp(allow_none=True)] = None
    days_past_due: Annotated[int | None, Whole(allow_none=True, validate=_DAYS)] = None
    prediction_id: Annotated[str | None, Id(allow_none=True)] = None


class OutcomeValidationSchema(validation_schema_for(NewOutcome)):  # type: ignore[misc]
    @validates_schema
    def _names_a_loan(self, data: Json, **kwargs: object) -> None:
        if not (data.get("external_id") or data.get("prediction_id")):
            raise ValidationError("Is required, unless prediction_id is given.", "external_id")


class ListedOutcome(Struct, frozen=True):
    """A loan's outcome, with the historical record and the prediction that the loan belongs to."""

    id: int
    external_id: str | None
    defaulted: bool
    as_of: str | None
    record_id: int | None
    prediction_id: str | None
    stored_at: str


class ListedReport(Struct, frozen=True):
    """A performance report in a loan's history."""

    defaulted: bool | None
    days_past_due: int | None
    as_of: str | None
    stored_at: str


class LoanOutcome(Struct, frozen=True):
    """The outcome of a prediction's loan."""

    defaulted: bool
    as_of: str | None
