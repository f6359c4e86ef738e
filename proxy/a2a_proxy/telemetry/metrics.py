"""Prometheus metrics. Every label value comes from the config or a fixed list, never from a caller."""

from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from a2a_proxy import __version__
from a2a_proxy.telemetry.logs import Writer

NAMESPACE = "a2a_proxy"
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

disable_created_metrics()  # type: ignore[no-untyped-call]


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(namespace=NAMESPACE, registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, labels, NAMESPACE, registry=registry)

        def gauge(name: str, about: str, *labels: str) -> Gauge:
            return Gauge(name, about, labels, NAMESPACE, registry=registry)

        calls = counter("calls", "Calls that ended.", "side", "agent", "operation", "binding", "outcome")
        duration = Histogram(
            "call_duration_seconds",
            "Time until the answer, or until a stream opened.",
            ("side", "agent"),
            NAMESPACE,
            registry=registry,
            buckets=BUCKETS,
        )
        self.calls, self.duration = cache(calls.labels), cache(duration.labels)
        self.audited = counter("audit_refusals", "Calls that enforcing would refuse.", "agent", "reason")
        self.reloads = counter("reloads", "Attempts to load a changed config.", "result")
        self.config_ok = gauge("config_ok", "0 while the files on disk are bad and an older config runs.")
        self.store_up = gauge("store_up", "Whether the store answered its last check.")
        self.in_flight = gauge("calls_in_flight", "Calls under way, open streams included.")
        self.streams = gauge("streams_open", "Streams under way.")
        self.buffered = gauge("buffered_bytes", "Bytes of request bodies in memory.")
        self.pruned = counter("receipts_pruned", "Receipts removed by retention.")
        gauge("log_lines_dropped", "Log lines that could not be written.").set_function(
            lambda: Writer.dropped
        )
        gauge("build_info", "The running version.", "version").labels(__version__).set(1)
        for result in ("ok", "failed"):
            self.reloads.labels(result)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
