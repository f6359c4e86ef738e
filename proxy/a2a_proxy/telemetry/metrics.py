"""Prometheus metrics. Every label value comes from the config or a fixed list, never from a caller."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import cast

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

from a2a_proxy import __version__
from a2a_proxy.telemetry.logs import Writer

NAMESPACE = "a2a_proxy"
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

disable_created_metrics()  # type: ignore[no-untyped-call]


class CallMetrics(Collector):
    """The two metrics that every call changes. Only the event loop does so, so they take no lock."""

    def __init__(self) -> None:
        self._calls: defaultdict[tuple[str, ...], int] = defaultdict(int)
        # Each holds the count of each bucket and of those past the last, and then the sum.
        self._durations: defaultdict[tuple[str, str], list[float]] = defaultdict(
            lambda: [0.0] * (len(BUCKETS) + 2)
        )

    def count(
        self, side: str, agent: str, operation: str, binding: str, outcome: str, seconds: float
    ) -> None:
        self._calls[side, agent, operation, binding, outcome] += 1
        durations = self._durations[side, agent]
        durations[bisect_left(BUCKETS, seconds)] += 1
        durations[-1] += seconds

    def collect(self) -> Iterator[Metric]:
        names = ("side", "agent", "operation", "binding", "outcome")
        calls = CounterMetricFamily(f"{NAMESPACE}_calls", "Calls that ended.", labels=names)
        for labels, count in self._calls.copy().items():
            calls.add_metric(labels, count)
        about = "Time until the answer, or until a stream opened."
        durations = HistogramMetricFamily(f"{NAMESPACE}_call_duration_seconds", about, labels=names[:2])
        bounds = [*map(floatToGoString, BUCKETS), "+Inf"]
        for labels, (*counts, total) in self._durations.copy().items():
            durations.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), total)
        yield from (calls, durations)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(namespace=NAMESPACE, registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, labels, NAMESPACE, registry=registry)

        def gauge(name: str, about: str, *labels: str) -> Gauge:
            return Gauge(name, about, labels, NAMESPACE, registry=registry)

        self.calls = CallMetrics()
        registry.register(self.calls)
        self.audited = counter("audit_refusals", "Calls that enforcing would refuse.", "agent", "reason")
        self.reloads = counter("reloads", "Attempts to load a changed config.", "result")
        self.config_ok = gauge("config_ok", "0 while the files on disk are bad and an older config runs.")
        self.store_up = gauge("store_up", "Whether the store answered its last check.")
        self.registry_up = gauge("registry_up", "Whether a registry could last be read.", "kind")
        self.in_flight = gauge("calls_in_flight", "Calls under way, open streams included.")
        self.streams = gauge("streams_open", "Streams under way.")
        self.websockets = gauge("websockets_open", "WebSockets that are open.")
        self.replicas = gauge("agent_replicas", "Replicas of an agent, up or down.", "agent", "state")
        self.blocks = gauge("blocks", "Blocks that hold, by this replica's copy.")
        self.buffered = gauge("buffered_bytes", "Bytes of requests, replies and events in memory.")
        self.pruned = counter("receipts_pruned", "Receipts removed by retention.")
        self.prune_failures = counter("prune_failures", "Rounds of pruning that failed.")
        self.receipt_bytes = gauge("receipts_bytes", "The room that receipts take in the store.", "lane")
        self.archived = counter("archive_receipts", "Receipts that this replica has archived.")
        self.archive_failing = gauge("archive_failing", "1 while writing to the archive fails.")
        self.archive_lag = gauge("archive_lag_seconds", "The time since all receipts were last archived.")
        self.archive_lost = counter("archive_receipts_lost", "Receipts pruned before they were archived.")
        self.bodies_waiting = gauge("archive_waiting_bytes", "The memory that unwritten bodies take.")
        self.bodies_dropped = counter("archive_bodies_dropped", "Calls whose bodies found no room in memory.")
        self.push_arrivals = counter("push_arrivals", "Posts to a relay URL.", "agent", "outcome")
        self.push_deliveries = counter(
            "push_deliveries", "Turns of a notification at its webhook.", "side", "agent", "outcome"
        )
        self.push_waiting = gauge("push_queue_bytes", "The room that notifications take.", "side", "agent")
        gauge("log_lines_dropped", "Log lines that could not be written.").set_function(
            lambda: Writer.dropped
        )
        gauge("build_info", "The running version.", "version").labels(__version__).set(1)
        for result in ("ok", "failed"):
            self.reloads.labels(result)

    def exposition(self, paced: Callable[[list[Sample]], Iterable[Sample]] = iter) -> bytes:
        """It may run in a thread. With many agents it takes a while, so `paced` can pause between samples."""
        return generate_latest(_Paced(self._registry, paced))


class _Paced(Collector):
    def __init__(self, source: Collector, paced: Callable[[list[Sample]], Iterable[Sample]]) -> None:
        self._source = source
        self._paced = paced

    def collect(self) -> Iterator[Metric]:
        for family in self._source.collect():
            family.samples = cast(list[Sample], self._paced(family.samples))  # They are only iterated over.
            yield family
