"""Prometheus metrics. Under `serve` they are summed over all workers."""

import os
from collections.abc import Iterator, Sequence
from functools import cache

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from service.domain.deciding.prediction import Prediction
from service.domain.errors import Unavailable
from service.workflows import webhooks
from service.workflows.installation import Installation
from service.workflows.jobs import queue

_LATENCY = Histogram(
    "creditline_request_seconds",
    "Time to answer a request.",
    ["method", "route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
)
_DECISIONS = Counter(
    "creditline_decisions", "Decisions answered.", ["model_version", "decision", "recorded"]
)

# Cached, because `labels` is slow for a call that every request makes.
latency = cache(_LATENCY.labels)
_decisions = cache(_DECISIONS.labels)


def count_decisions(answers: Sequence[Prediction]) -> None:
    decisions = [answer.decision for answer in answers]
    for decision in set(decisions):
        recorded = "true" if answers[0].recorded else "false"
        _decisions(answers[0].model_version, decision, recorded).inc(decisions.count(decision))


class _FromDatabase(Collector):
    def __init__(self, installation: Installation) -> None:
        self._installation = installation

    def collect(self) -> Iterator[Metric]:
        try:
            counts, live = queue.counts(self._installation), self._installation.cache.live_version
            alarms, waiting = (
                len(self._installation.cache.standing_alarms),
                webhooks.waiting(self._installation),
            )
        except Unavailable:
            counts = None
        yield GaugeMetricFamily("creditline_database_up", "1 if it answers.", counts is not None)
        if counts is not None:
            yield GaugeMetricFamily("creditline_live_version", "0 if there is none.", live or 0)
            yield GaugeMetricFamily("creditline_alarms", "At the trainer's last check.", alarms)
            yield GaugeMetricFamily("creditline_webhooks_waiting", "Events to deliver.", waiting)
            jobs = GaugeMetricFamily("creditline_jobs", "Jobs.", labels=["kind", "status"])
            for row in counts:
                jobs.add_metric([row.kind, row.status], row.jobs)
            yield jobs


def exposition(installation: Installation) -> bytes:
    registry = CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(REGISTRY)
    registry.register(_FromDatabase(installation))
    return generate_latest(registry)
