"""Spans as a collector gets them, and `traceparent` as the agent does."""

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.support.service import HttpService
from tests.support.waiting import eventually

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
CONTEXT = {"traceparent": f"00-{TRACE}-{PARENT}-01", "tracestate": "vendor=1"}


class Collector(HttpService):
    def __init__(self):
        super().__init__()
        self.spans, self.raw = [], b""

    async def handle(self, request):
        if request.path != "/v1/traces":
            raise web.HTTPNotFound
        self.raw += (body := await request.read())
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.spans += [span for scope in resource.scope_spans for span in scope.spans]
        return web.Response()


@pytest.fixture
async def collector(start):
    return await start(Collector())


@pytest.fixture
def traced(stage, collector):
    def traced(sample=1, **options):
        settings = {"traces": {"endpoint": collector.url, "sample": sample, "service_name": "edge"}}
        return stage(inbound=settings, outbound=settings, **options)

    return traced


async def flushed(scene, collector):
    await scene.outbound.stop()
    await scene.inbound.stop()
    return collector.spans


@pytest.mark.parametrize("binding", ["JSONRPC", "GRPC"])
async def test_each_proxy_adds_a_span_to_the_callers_trace(traced, collector, binding):
    scene = await traced(grpc=binding == "GRPC")
    client = await scene.client(binding=binding, headers=CONTEXT)

    await client.send("a secret")

    sent, received = (
        next(span for span in spans if span.name.startswith(f"{side} Send"))
        for spans in [await flushed(scene, collector)]
        for side in ("outbound", "inbound")
    )
    assert (sent.kind, received.kind) == (Span.SPAN_KIND_CLIENT, Span.SPAN_KIND_SERVER)
    assert sent.trace_id.hex() == received.trace_id.hex() == TRACE
    assert (sent.parent_span_id.hex(), received.parent_span_id) == (PARENT, sent.span_id)
    headers = scene.agent.seen[0].headers
    assert headers.getall("traceparent") == [f"00-{TRACE}-{received.span_id.hex()}-01"]
    assert headers["tracestate"] == "vendor=1"
    assert (await scene.inbound.logged(event="call"))["trace_id"] == TRACE
    assert b"edge" in collector.raw
    assert b"a secret" not in collector.raw
    assert scene.outbound.token("alice").encode() not in collector.raw


async def test_without_traces_the_context_passes_unchanged(scene):
    await scene.local(headers=CONTEXT).send()

    assert {name: scene.agent.seen[0].headers[name] for name in CONTEXT} == CONTEXT


async def test_a_refusal_is_an_error_and_a_bad_context_starts_a_new_trace(traced, collector):
    scene = await traced(hotels={"callers": {"min_trust": 50}})

    reply = await scene.caller("bob", headers={"traceparent": "00-nonsense"}).send()

    (span,) = await eventually(lambda: collector.spans)
    attributes = {each.key: each.value.string_value for each in span.attributes}
    assert (span.status.code, span.status.message) == (Status.STATUS_CODE_ERROR, reply.refusal)
    assert attributes["a2a.request_id"] == reply.headers["X-Request-Id"]
    assert attributes["a2a.caller"] == scene.caller("bob").did
    assert not span.parent_span_id


async def test_sampling_applies_to_new_traces_and_follows_the_callers_choice(traced, collector):
    scene = await traced(sample=0)

    await scene.caller().send()
    await scene.caller(headers=CONTEXT).send()

    assert [span.trace_id.hex() for span in await flushed(scene, collector)] == [TRACE]


async def test_a_collector_that_is_down_costs_no_call(traced, collector):
    scene = await traced()
    await collector.stop()

    assert (await scene.local().send()).state == "completed"
    await collector.start()
    await scene.caller(headers=CONTEXT).send()
    await eventually(lambda: TRACE in {span.trace_id.hex() for span in collector.spans})
