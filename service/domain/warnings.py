"""Warnings: things that a person should know, but that refuse nothing."""

from msgspec import UNSET, Struct, UnsetType

from service.domain.advice import Advice

CAVEAT = "These figures measure agreement with past credit officers, not the risk of default."
RISK_CAVEAT = (
    "The risk figures are of loans that were granted. They say nothing of applicants unlike "
    "those, such as the declined."
)
AS_OF_MISSING = (
    "Loans that are still running count as good until the day of their import. If their file is "
    "older, that understates the risk."
)
GIVE_AS_OF = Advice("To date the file", "as_of", "2026-03-31")
TO_CONFIRM = (
    "Check that each field is known before the decision, and is neither a protected trait nor a "
    "proxy for one."
)
CONFIRM_FIELDS = Advice("To confirm them before you train again", "confirm_fields")


class WarningMessage(Struct, frozen=True):
    """A warning on a version or a decision, or an alarm in monitoring."""

    code: str
    field: str | None
    detail: str
    advice: tuple[Advice, ...] | UnsetType = UNSET


def warning(code: str, detail: str, field: str | None = None, *advice: Advice) -> WarningMessage:
    return WarningMessage(code, field, detail, advice or UNSET)
