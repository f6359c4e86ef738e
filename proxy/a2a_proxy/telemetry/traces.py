"""OpenTelemetry traces (the `otel` extra): one span a call. Without them `traceparent` passes unchanged."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ParentBased, TraceIdRatioBased
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from yarl import URL

from a2a_proxy import __version__
from a2a_proxy.config.models import Traces
from a2a_proxy.wire.traffic import Headers

EXPORT_SECONDS = 3


class Tracer:
    def __init__(self, settings: Traces) -> None:
        url = URL(settings.endpoint)
        endpoint = str(url.with_path("/v1/traces") if url.path == "/" else url)
        self._provider = TracerProvider(
            ParentBased(TraceIdRatioBased(settings.sample)),
            Resource.create({"service.name": settings.service_name, "service.version": __version__}),
            shutdown_on_exit=False,
        )
        exporter = OTLPSpanExporter(endpoint, timeout=EXPORT_SECONDS)
        self._provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=1000))
        self._tracer = self._provider.get_tracer("a2a_proxy", __version__)
        self._propagator = TraceContextTextMapPropagator()

    def start(self, side: str, headers: Headers) -> Span:
        """Makes the new span the parent in `headers`."""
        kind = SpanKind.SERVER if side == "inbound" else SpanKind.CLIENT
        span = self._tracer.start_span(side, self._propagator.extract(headers), kind)
        self._propagator.inject(headers, set_span_in_context(span))
        return span

    def end(self, span: Span, fields: Mapping[str, Any], refused: bool) -> str:
        """Returns the trace's id."""
        span.update_name(f"{fields['side']} {fields.get('operation', '')}".strip())
        span.set_attributes({f"a2a.{name}": value for name, value in fields.items()})
        if refused:
            span.set_status(StatusCode.ERROR, fields["outcome"])
        span.end()
        return f"{span.get_span_context().trace_id:032x}"

    def close(self) -> None:
        self._provider.shutdown()
