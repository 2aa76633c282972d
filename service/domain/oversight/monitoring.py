"""What monitoring reports for a window of time, and what in that is an alarm."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from service.domain.deciding.decision import Verdict
from service.domain.notices import Notice, warning
from service.domain.oversight.drift import Drift
from service.domain.oversight.groups import Groups


class Tally(NamedTuple):
    """How many of a version's decisions ended one way."""

    version: int
    decision: Verdict
    reviewed_as: Verdict | None
    decisions: int


class Rates(Struct, frozen=True):
    model_version: int
    count: int
    reviewed: int
    overridden: int
    approval_rate: float
    decline_rate: float
    referral_rate: float
    override_rate: float


class Monitoring(Struct, frozen=True):
    since: str | None
    until: str | None
    model_version: int | None
    currency: str
    awaiting_review: int
    rates: tuple[Rates, ...]
    drift: Drift | None
    groups: Groups
    alarms: tuple[Notice, ...]


def rates_of(tallies: Iterable[Tally]) -> Iterator[Rates]:
    """The newest version first."""
    by_version: dict[int, Counter[str]] = {}
    for version, decision, reviewed_as, count in tallies:
        counts = by_version.setdefault(version, Counter())
        counts.update({"all": count, decision: count})
        if reviewed_as:
            counts["reviewed"] += count
            if decision not in ("refer", reviewed_as):
                counts["overridden"] += count
    for version, counts in sorted(by_version.items(), reverse=True):
        shares = (counts[x] / counts["all"] for x in ("approve", "decline", "refer", "overridden"))
        yield Rates(version, counts["all"], counts["reviewed"], counts["overridden"], *shares)


def alarms_in(drift: Drift | None, groups: Groups) -> Iterator[Notice]:
    if drift:
        for name, found in drift.inputs.items():
            if found.alarm:
                detail = f"{name} has drifted from the training records (PSI {found.psi:.2f})."
                yield warning("input_drift", detail, name)
        if drift.score and drift.score.alarm:
            detail = f"The score has drifted from training (PSI {drift.score.psi:.2f})."
            yield warning("score_drift", detail)
    for name, figures in groups.items():
        for group in (group for group in figures if group.alarm):
            yield warning(
                "adverse_impact",
                f"Applicants whose {name} is {group.group} are approved "
                f"{group.adverse_impact_ratio:.2f} times as often as the most approved group.",
                name,
            )
