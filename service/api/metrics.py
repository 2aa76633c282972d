"""Prometheus metrics. Under `serve` they are summed over all workers."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from service.api.shared_counters import SharedCounters
from service.domain.decisioning.prediction import Prediction
from service.domain.errors import Unavailable
from service.store import events
from service.workflows.installation import Installation, reading
from service.workflows.jobs import queue

_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0)
_BUCKETS = (*map(str, _BOUNDS), "+Inf")
# In a request's row of counts, the sum of the seconds follows the buckets.
_SUM = len(_BUCKETS)

_counters = SharedCounters()


def share_counters(slots: int) -> SharedCounters:
    global _counters
    _counters = SharedCounters(slots)
    return _counters


def count_request(method: str, route: str, status: int, seconds: float) -> None:
    name = ("requests", method, route, str(status))
    _counters.add(name, (bisect_left(_BOUNDS, seconds), 1), (_SUM, seconds))


def count_decisions(predictions: Sequence[Prediction]) -> None:
    # Counting one key at a time is twice as fast as counting pairs.
    for version in {x.model_version for x in predictions}:
        decisions = [x.decision for x in predictions if x.model_version == version]
        recorded = "true" if predictions[0].recorded else "false"
        for kind in set(decisions):
            _counters.add(("decisions", str(version), kind, recorded), (0, decisions.count(kind)))


def _from_counters() -> Iterator[Metric]:
    requests = HistogramMetricFamily(
        "creditline_request_seconds",
        "Time to answer a request.",
        labels=["method", "route", "status"],
    )
    decisions = CounterMetricFamily(
        "creditline_decisions",
        "Decisions answered.",
        labels=["model_version", "decision", "recorded"],
    )
    for (kind, *labels), row in _counters.totals().items():
        if kind == "requests":
            buckets = list(zip(_BUCKETS, accumulate(row), strict=False))
            requests.add_metric(labels, buckets, row[_SUM])
        else:
            decisions.add_metric(labels, row[0])
    yield from (requests, decisions)


class _Collector(Collector):
    def __init__(self, installation: Installation) -> None:
        self._installation = installation

    def collect(self) -> Iterator[Metric]:
        yield from _from_counters()
        try:
            counts, live = queue.counts(self._installation), self._installation.cache.live_version
            alarms = len(self._installation.cache.state.alarms)
            waiting = reading(events.count)(self._installation)
        except Unavailable:
            counts = None
        yield GaugeMetricFamily("creditline_database_up", "1 if reachable.", counts is not None)
        if counts is not None:
            yield GaugeMetricFamily("creditline_live_version", "0 if there is none.", live or 0)
            yield GaugeMetricFamily("creditline_alarms", "Alarms at the last check.", alarms)
            yield GaugeMetricFamily("creditline_webhooks_waiting", "Events to deliver.", waiting)
            jobs = GaugeMetricFamily("creditline_jobs", "Jobs.", labels=["kind", "status"])
            for kind, status, count in counts:
                jobs.add_metric([kind, status], count)
            yield jobs


def exposition(installation: Installation) -> bytes:
    return generate_latest(_Collector(installation))
