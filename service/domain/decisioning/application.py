"""An application: who applied, who sent it, and which of its predictions count."""

from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from service.domain.decisioning.decision import Decision, Reason
from service.domain.decisioning.review import FinalVerdict
from service.domain.errors import Conflict
from service.domain.text import quoted

AnyDecision = TypeVar("AnyDecision", bound=Decision)

DECLINED_BY_OFFICER = Reason(
    "declined_by_officer", "policy", None, "A credit officer has declined this application before"
)


ANOTHER_PERSON = "This id belongs to an application of another subject_id."


def id_in_use(name: str, cause: str, row: int | None = None) -> Conflict:
    """`row` is the applicant's position in a batch."""
    errors = {"external_id": [cause]}
    where = quoted(name) if row is None else f"row {row}, {quoted(name)}"
    detail = f"{where}: {cause} Give each application an external_id of its own."
    return Conflict("id_in_use", detail, errors if row is None else {str(row): errors})


class Application(Struct, gc=False):
    """The predictions sent under one `external_id`. It changes only while its row is locked."""

    external_id: str
    subject_id: str | None = None
    # The API key that first sent the application.
    key_id: str | None = None
    # None while the application has only trials.
    latest_id: str | None = None
    # The earliest final approval, which is the loan.
    approval_id: str | None = None
    # The prediction whose review stands. A later referral does not supersede it.
    reviewed_id: str | None = None
    # Whether the latest review is a decline.
    declined_by_officer: bool = False

    def note_review(self, prediction_id: str, verdict: FinalVerdict) -> None:
        """The prediction must not be superseded, so that no later one has a final decision."""
        self.reviewed_id, self.declined_by_officer = prediction_id, verdict == "decline"
        if self.approval_id in (None, prediction_id):
            self.approval_id = prediction_id if verdict == "approve" else None


def after_officers_decline(decision: AnyDecision) -> AnyDecision:
    """Only an officer may approve what an officer has declined."""
    if decision.decision == "decline":
        return decision
    reasons = DECLINED_BY_OFFICER, *decision.reasons
    return replace(decision, decision="refer", reasons=reasons, counter_offer=False)
