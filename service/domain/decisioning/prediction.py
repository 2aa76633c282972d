"""A decision as it was given out and put on record."""

from msgspec import Struct
from msgspec.structs import replace

from service.domain.book.outcomes import LoanOutcome
from service.domain.decisioning.decision import Decision, Verdict
from service.domain.decisioning.review import FinalDecision, FinalVerdict, OfficerDecision, Review
from service.domain.structs import Json


class Prediction(Decision, frozen=True, kw_only=True):
    """A decision under a version's number. A what-if is not recorded, and has no id."""

    id: str | None
    external_id: str | None
    model_version: int
    created_at: str
    recorded: bool
    # Made by a retired version. It is on record, but no applicant is to be told it.
    trial: bool = False
    # The period that `default_probability` covers.
    horizon_months: int | None = None


class RecordedPrediction(Prediction, frozen=True, kw_only=True):
    """A prediction with the applicant as they were sent, and what became of it."""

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

    @property
    def officer_decision_count(self) -> int:
        """Its review and each correction."""
        return len(self.review.history) + 1 if self.review else 0

    @property
    def standing(self) -> FinalDecision | None:
        """Its final decision if that counts. An application has at most one that does."""
        return None if self.superseded_by else self.final

    def first_final_at(self, officer_decision: OfficerDecision) -> str:
        """When this verdict was first final. Confirming a loan does not date it anew."""
        if self.decision == officer_decision.decision:
            return self.created_at
        earlier = (*self.review.history, self.review) if self.review else ()
        return next(
            x.created_at
            for x in (*earlier, officer_decision)
            if x.decision == officer_decision.decision
        )

    def without_notes(self) -> "RecordedPrediction":
        """Who reviewed it, and what they wrote for their colleagues, are left empty."""
        if not (review := self.review):
            return self
        history = tuple(replace(x, note="", officer="") for x in review.history)
        return replace(self, review=replace(review, note="", officer="", history=history))


class PredictionFilters(Struct, frozen=True):
    external_id: str | None = None
    subject_id: str | None = None
    version: int | None = None
    decision: Verdict | None = None
    final_decision: FinalVerdict | None = None
    since: str | None = None
    until: str | None = None
    reviewed_since: str | None = None
    awaiting_review: bool = False
    # How its own id, or its application's, begins.
    id_begins: str | None = None
    # Bounds on the line that was finally granted.
    min_line: float | None = None
    max_line: float | None = None
    # Only those that this API key made. No client sets this.
    key_id: str | None = None
