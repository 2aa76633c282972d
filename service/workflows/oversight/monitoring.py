"""Drift, decision rates and rates by group, over a window of time."""

from datetime import UTC, datetime, timedelta

import numpy as np

from service.domain import clock
from service.domain.checks import Moment, Shape, version_number
from service.domain.deciding.prediction import PredictionFilters, RecordedPrediction
from service.domain.oversight.drift import drift_report
from service.domain.oversight.groups import Groups, group_report
from service.domain.oversight.monitoring import Monitoring, alarms_in, rates_of
from service.domain.schema.document import SchemaDocument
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
) -> Monitoring:
    """Rates count the whole window. Drift and groups read one version's newest requests in it."""
    if not (since or until):
        since = clock.stamp(datetime.now(UTC) - timedelta(days=DEFAULT_DAYS))
    with installation.database.read() as connection:
        current = schemas.current(connection)
        number = version or state.read(connection).live_version
        waiting = predictions.queue_length(connection)
        rates = tuple(rates_of(predictions.tallies(connection, since, until)))
    currency, drift, groups = current.currency, None, {}
    if number:
        decider = installation.cache.decider(number)
        window = PredictionFilters(version=number, since=since, until=until)
        answered = decisions.search(installation, window, MOST_REQUESTS).items
        currency = decider.schema.currency
        drift = drift_report(decider, matrix_of(decider.schema, [item.input for item in answered]))
        groups = _groups(answered, decider.schema, current)
    alarms = tuple(alarms_in(drift, groups))
    return Monitoring(since, until, number, currency, waiting, rates, drift, groups, alarms)


def _groups(answered: list[RecordedPrediction], *sources: Schema) -> Groups:
    """A field that only today's schema monitors is recorded too, so it is reported."""
    specs = {name: s.document.fields[name] for s in sources for name in s.monitored}
    schema = Schema(SchemaDocument(fields=specs))
    approved = np.array([item.decision == "approve" for item in answered], float)
    lines = np.array([item.credit_line for item in answered], float)
    values = matrix_of(schema, [item.input for item in answered])
    return group_report(schema, values, approved, np.where(approved, lines, np.nan))
