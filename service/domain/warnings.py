"""Things that a person should know, but that refuse nothing."""

from msgspec import Struct

CAVEAT = "These figures measure agreement with past credit officers, not the risk of default."
RISK_CAVEAT = (
    "The risk figures are of loans that were granted. They say nothing of applicants unlike "
    "those, such as the declined."
)
AS_OF_MISSING = (
    "Loans that are still running count as good until the day of their import. If their file is "
    "older, that understates the risk. Import it again with its date, as in --as-of 2026-03-31 "
    "(over HTTP, as_of=)."
)
TO_CONFIRM = (
    "Check that each field is known before the decision, and is no protected trait and no stand-in "
    "for one. Then run `creditline schema confirm`, and train."
)


class WarningMessage(Struct, frozen=True):
    """A warning on a version or a decision, or an alarm in monitoring."""

    code: str
    field: str | None
    detail: str


def warning(code: str, detail: str, field: str | None = None) -> WarningMessage:
    return WarningMessage(code, field, detail)
