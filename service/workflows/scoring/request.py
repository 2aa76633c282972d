"""A caller's request for predictions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from service.domain.access import Caller


class PredictionRequest(NamedTuple):
    caller: Caller
    # The applicants as they were sent, not yet validated.
    applicants: Sequence[Any]
    # None stands for the live version.
    version: int | None = None
    explain: bool = False
    record: bool = True
    idempotency_header: str | None = None
    # Whether errors are keyed by field alone, and not by row first.
    single: bool = False
    # False if the reply leaves the reasons out. A recorded decision still gets its reasons.
    wants_reasons: bool = True
    # With None, it is a trial if the version is retired now. A file sets this once for all rows.
    is_trial: bool | None = None

    @property
    def needs_reasons(self) -> bool:
        return self.wants_reasons or self.record or self.explain
