"""Drift, decision rates and rates by group, over a window of time."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np

from service.domain import clock
from service.domain.checks import Json, Moment, Shape, version_number
from service.domain.notices import warning
from service.domain.oversight.drift import drift_report
from service.domain.oversight.groups import group_report
from service.domain.schema.fields import Schema
from service.domain.schema.matrix import matrix_of
from service.store import predictions, schemas, state
from service.workflows.installation import Installation
from service.workflows.scoring import decisions

DEFAULT_DAYS = 30
MOST_REQUESTS = 20_000


class WindowShape(Shape):
    since = Moment(metadata={"description": "With neither bound, the last 30 days."})
    until = Moment()
    version = version_number()


def monitor(
    installation: Installation,
    since: str | None = None,
    until: str | None = None,
    version: int | None = None,
) -> Json:
    """Rates count the whole window. Drift and groups read one version's newest requests in it."""
    if not (since or until):
        since = clock.stamp(datetime.now(UTC) - timedelta(days=DEFAULT_DAYS))
    with installation.database.read() as connection:
        current = schemas.current(connection)
        report: Json = {
            "since": since,
            "until": until,
            "model_version": version or state.read(connection).live_version,
            "currency": current.currency,
            "awaiting_review": predictions.queue_length(connection),
            "rates": _rates(predictions.rates(connection, since, until)),
            "drift": None,
            "groups": {},
        }
    if number := report["model_version"]:
        decider = installation.cache.decider(number)
        window = {"since": since, "until": until, "version": number}
        answered = decisions.search(installation, window, MOST_REQUESTS).items
        values = matrix_of(decider.schema, [item["input"] for item in answered])
        report["currency"] = decider.schema.currency
        report["drift"] = drift_report(decider, values)
        report["groups"] = _groups(answered, decider.schema, current)
    return report | {"alarms": list(_alarms(report))}


def _rates(tallies: list[Json]) -> list[Json]:
    by_version: dict[int, Counter[str]] = {}
    for tally in tallies:
        counts = by_version.setdefault(tally["model_version"], Counter())
        counts.update({"count": tally["count"], tally["decision"]: tally["count"]})
        if tally["reviewed_as"]:
            counts["reviewed"] += tally["count"]
            if tally["decision"] not in ("refer", tally["reviewed_as"]):
                counts["overridden"] += tally["count"]
    return [
        {
            "model_version": number,
            **{name: counts[name] for name in ("count", "reviewed", "overridden")},
            "approval_rate": counts["approve"] / counts["count"],
            "decline_rate": counts["decline"] / counts["count"],
            "referral_rate": counts["refer"] / counts["count"],
            "override_rate": counts["overridden"] / counts["count"],
        }
        for number, counts in sorted(by_version.items(), reverse=True)
    ]


def _groups(answered: list[Json], *sources: Schema) -> Json:
    """A field that only today's schema monitors is recorded too, so it is reported."""
    specs = {name: s.document["fields"][name] for s in sources for name in s.monitored}
    schema = Schema({"fields": specs})
    approved = np.array([item["decision"] == "approve" for item in answered], float)
    lines = np.array([item["credit_line"] for item in answered], float)
    values = matrix_of(schema, [item["input"] for item in answered])
    return group_report(schema, values, approved, np.where(approved, lines, np.nan))


def _alarms(report: Json) -> Iterator[Json]:
    if drift := report["drift"]:
        for name, found in drift["inputs"].items():
            if found["alarm"]:
                detail = f"{name} has drifted from the training records (PSI {found['psi']:.2f})."
                yield warning("input_drift", detail, name)
        if drift["score"] and drift["score"]["alarm"]:
            detail = f"The score has drifted from training (PSI {drift['score']['psi']:.2f})."
            yield warning("score_drift", detail)
    for name, groups in report["groups"].items():
        for group in (group for group in groups if group["alarm"]):
            yield warning(
                "adverse_impact",
                f"Applicants whose {name} is {group['group']} are approved "
                f"{group['adverse_impact_ratio']:.2f} times as often as the most approved group.",
                name,
            )
