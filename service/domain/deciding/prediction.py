"""A decision as it was given out and put on record, and an officer's review of it."""

from typing import Literal

from msgspec import Struct

from service.domain.checks import Json
from service.domain.deciding.decision import Decision, Verdict
from service.domain.structs import Amount


class Prediction(Decision, frozen=True, kw_only=True):
    """A decision under a version's number. A what-if is not recorded, and has no id."""

    id: str | None
    external_id: str | None
    model_version: int
    created_at: str
    recorded: bool


class Review(Struct, frozen=True):
    decision: Literal["approve", "decline"]
    credit_line: Amount | None
    note: str
    officer: str
    created_at: str


class RecordedPrediction(Prediction, frozen=True, kw_only=True):
    """A prediction with the applicant as they were sent, and its review if it has one."""

    id: str
    subject_id: str | None
    input: Json
    review: Review | None


class PredictionFilters(Struct, frozen=True):
    external_id: str | None = None
    subject_id: str | None = None
    version: int | None = None
    decision: Verdict | None = None
    since: str | None = None
    until: str | None = None
    awaiting_review: bool = False
