"""A prediction: a decision with its id, its time and the number of its version."""

from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace

from service.domain.book.outcomes import LoanOutcome
from service.domain.decisioning.challenger import Arm
from service.domain.decisioning.decision import Decision, Verdict
from service.domain.decisioning.review import FinalDecision, FinalVerdict, OfficerDecision, Review
from service.domain.structs import Json
from service.domain.validation import Flag, Id, timestamp, version_number


# Its keys can be given by position, which builds a batch four times as fast.
class Prediction(Decision, frozen=True):
    """A what-if is not recorded, and has no id."""

    id: str | None
    external_id: str | None
    model_version: int
    created_at: str
    recorded: bool
    # Made by a retired version. A trial is recorded, but is not for the applicant.
    trial: bool = False
    # The performance window that `default_probability` covers.
    horizon_months: int | None = None
    # Null unless a challenger was running, and the request had an id and pinned no version.
    arm: Arm | None = None


class RecordedPrediction(Prediction, frozen=True, kw_only=True):
    """A prediction with its input, its review and its loan's outcome."""

    id: str
    subject_id: str | None
    input: Json
    review: Review | None
    # Null for a trial, and for a referral that no officer has settled.
    final: FinalDecision | None
    # The later prediction for the same application that counts in this one's place.
    superseded_by: str | None
    outcome: LoanOutcome | None
    # The prediction for the same application that came before this one.
    supersedes: str | None
    # Whether the applicant is owed a notice that has not been sent.
    notice_due: bool = False

    @property
    def officer_decision_count(self) -> int:
        """Counts the review and each of its corrections."""
        return len(self.review.history) + 1 if self.review else 0

    @property
    def standing(self) -> FinalDecision | None:
        """The final decision, unless it is superseded. An application has at most one."""
        return None if self.superseded_by else self.final

    def first_final_at(self, officer_decision: OfficerDecision) -> str:
        """Returns when this verdict first became final. Confirming a loan keeps the loan's date."""
        if self.decision == officer_decision.decision:
            return self.created_at
        earlier = (*self.review.history, self.review) if self.review else ()
        return next(
            x.created_at
            for x in (*earlier, officer_decision)
            if x.decision == officer_decision.decision
        )

    def without_notes(self) -> "RecordedPrediction":
        """Returns a copy without the officers' names and notes."""
        if not (review := self.review):
            return self
        history = tuple(replace(x, note="", officer="") for x in review.history)
        return replace(self, review=replace(review, note="", officer="", history=history))


_AWAITING = Flag(metadata={"description": "Only the referrals still in the queue."})
_NOTICE_DUE = Flag(metadata={"description": "Only the decisions whose notice is due or late."})


class PredictionFilters(Struct, frozen=True):
    external_id: Annotated[str | None, Id()] = None
    subject_id: Annotated[str | None, Id()] = None
    version: Annotated[int | None, version_number()] = None
    decision: Verdict | None = None
    final_decision: FinalVerdict | None = None
    since: Annotated[str | None, timestamp("From this date or time on.")] = None
    until: Annotated[str | None, timestamp("Before this date or time.")] = None
    reviewed_since: Annotated[str | None, timestamp("Reviewed or corrected from then on.")] = None
    awaiting_review: Annotated[bool, _AWAITING] = False
    notice_due: Annotated[bool, _NOTICE_DUE] = False
    # The start of the prediction's id, or of its `external_id`.
    id_begins: Annotated[str | None, Id()] = None
    # Bounds on the line that was finally granted.
    min_line: float | None = None
    max_line: float | None = None
    # Keeps only the predictions that this API key made. Clients cannot set this.
    key_id: str | None = None
