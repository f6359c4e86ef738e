"""OpenTelemetry traces, which need the `otel` extra. Without them `traceparent` passes unchanged."""

from collections.abc import Sequence
from typing import Any

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.sampling import ParentBased, TraceIdRatioBased
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from yarl import URL

from a2a_proxy import __version__
from a2a_proxy.config.egress import EgressProxy
from a2a_proxy.config.models import Traces
from a2a_proxy.config.network import Network
from a2a_proxy.telemetry import conventions
from a2a_proxy.telemetry.conventions import Attributes
from a2a_proxy.wire.traffic import Headers

EXPORT_SECONDS = 3
MAX_TEXT = 2048


class Tracer:
    def __init__(self, settings: Traces, network: Network) -> None:
        url = URL(settings.endpoint)
        self._exporter = _Exporter(url.with_path("/v1/traces") if url.path == "/" else url, network)
        self._provider = TracerProvider(
            ParentBased(TraceIdRatioBased(settings.sample)),
            Resource.create({"service.name": settings.service_name, "service.version": __version__}),
            shutdown_on_exit=False,
        )
        self._provider.add_span_processor(BatchSpanProcessor(self._exporter, schedule_delay_millis=1000))
        self._tracer = self._provider.get_tracer("a2a_proxy", __version__)
        self._propagator = TraceContextTextMapPropagator()

    def follow(self, network: Network) -> None:
        """Takes up the egress proxy of a config that was reloaded."""
        self._exporter.network = network

    def start_server(self, headers: Headers, attributes: Attributes) -> Span:
        """Continues the trace that `headers` name, or else starts one."""
        parent = self._propagator.extract(headers)
        return self._tracer.start_span(
            conventions.name(attributes), parent, SpanKind.SERVER, _fit(attributes)
        )

    def start_client(self, parent: Span, headers: Headers, attributes: Attributes) -> Span:
        """Makes the new span the parent in `headers`."""
        context = set_span_in_context(parent)
        span = self._tracer.start_span(
            conventions.name(attributes), context, SpanKind.CLIENT, _fit(attributes)
        )
        if not parent.get_span_context().trace_state:  # What is there belongs to another trace, or is broken.
            headers.popall("tracestate", None)
        self._propagator.inject(headers, set_span_in_context(span))
        return span

    def end(self, span: Span, attributes: Attributes, description: str = "") -> None:
        """The span is an error if it gets an `error.type`, and only then has the description."""
        span.set_attributes(_fit(attributes))
        if "error.type" in attributes:
            span.set_status(StatusCode.ERROR, description or None)
        span.end()

    def close(self) -> None:
        self._provider.shutdown()


class _Exporter(SpanExporter):
    """Sends by way of `network.proxy`. Without that setting, the SDK follows the environment."""

    def __init__(self, endpoint: URL, network: Network) -> None:
        self._endpoint = endpoint
        self.network = self._made_for = network
        self._sender = self._new_sender()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """It runs in the processor's thread, so no export is under way when the sender is replaced."""
        if (network := self.network) != self._made_for:
            self._made_for = network
            self._sender.shutdown()
            self._sender = self._new_sender()
        return self._sender.export(spans)

    def shutdown(self) -> None:
        self._sender.shutdown()

    def _new_sender(self) -> SpanExporter:
        network = self._made_for
        session = _EgressSession(network.egress.via(self._endpoint)) if network.proxy else None
        return OTLPSpanExporter(str(self._endpoint), timeout=EXPORT_SECONDS, session=session)


class _EgressSession(requests.Session):
    """Uses one egress proxy, or none. The environment would otherwise overrule a session's `proxies`."""

    def __init__(self, proxy: EgressProxy | None) -> None:
        super().__init__()
        self._proxies = {"all": proxy.url_with_login} if proxy else {}

    def merge_environment_settings(self, *arguments: Any, **options: Any) -> Any:
        return {**super().merge_environment_settings(*arguments, **options), "proxies": self._proxies}


def _fit(attributes: Attributes) -> Attributes:
    """Callers write some of the text, and a lone surrogate would fail the export of a whole batch."""
    return {
        name: value[:MAX_TEXT].encode(errors="replace").decode() if isinstance(value, str) else value
        for name, value in attributes.items()
    }
