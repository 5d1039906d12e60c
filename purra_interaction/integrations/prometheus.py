"""A store's counts and ages as Prometheus metrics. It needs the `metrics` extra."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from purra_interaction.domain.types.stats import Stats
from purra_interaction.extras import needing

with needing("metrics", "Serving metrics"):
    from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
    from prometheus_client.core import GaugeMetricFamily, Metric

if TYPE_CHECKING:
    from purra_interaction.api.store import ClarificationStore

__all__ = ["StatsCollector"]

MEDIA_TYPE = CONTENT_TYPE_PLAIN_0_0_4


class StatsCollector:
    """For `registry.register(StatsCollector(store))`. Each scrape calls `store.stats()`."""

    def __init__(self, store: "ClarificationStore") -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        """The metrics as they now stand."""
        return _metrics(self._store.sync.stats())

    def describe(self) -> Iterator[Metric]:
        """Their names, so that registering does not touch the database."""
        return _metrics(Stats(requests={}, runs={}))


def exposition(stats: Stats) -> bytes:
    """The body of a response to a scrape."""
    return generate_latest(_Snapshot(stats))


class _Snapshot:
    def __init__(self, stats: Stats) -> None:
        self._stats = stats

    def collect(self) -> Iterator[Metric]:
        return _metrics(self._stats)


def _metrics(stats: Stats) -> Iterator[Metric]:
    yield _by("kind", "purra_waiting_requests", "Requests that wait for a person.", stats.requests)
    yield _by("status", "purra_runs", "Root runs.", stats.runs)
    yield GaugeMetricFamily(
        "purra_oldest_waiting_age_seconds",
        "The longest that a request has now waited for a person.",
        _seconds(stats.oldest_waiting_age),
    )
    yield GaugeMetricFamily(
        "purra_oldest_ready_age_seconds",
        "The longest that a run has now waited for a worker.",
        _seconds(stats.oldest_ready_age),
    )
    yield GaugeMetricFamily(
        "purra_blocked_runs", "Runs that no worker can continue.", stats.blocked
    )
    yield GaugeMetricFamily(
        "purra_parked_runs", "Runs that wait for their model to recover.", stats.parked
    )
    yield GaugeMetricFamily(
        "purra_queued_runs", "Runs that wait for earlier turns of a conversation.", stats.queued
    )
    yield GaugeMetricFamily(
        "purra_undelivered_notifications",
        "Notifications that a receiver has not accepted.",
        stats.undelivered,
    )


def _by(label: str, name: str, help: str, counts: Mapping[Any, int]) -> Metric:
    family = GaugeMetricFamily(name, help, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family


def _seconds(age: timedelta | None) -> float:
    return age.total_seconds() if age else 0
