"""Spans as a collector gets them, and `traceparent` as the agent does."""

import json
from uuid import uuid4

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.support.caller import UNSIGNED, Caller
from tests.support.egress import EgressProxy
from tests.support.exchange import fetch
from tests.support.service import HttpService
from tests.support.stub import Stub, stream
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
    def traced(sample=1, outbound_side=True, **options):
        settings = {"traces": {"endpoint": collector.url, "sample": sample, "service_name": "edge"}}
        return stage(inbound=settings, outbound=outbound_side and settings, **options)

    return traced


async def flushed(scene, collector):
    for proxy in filter(None, (scene.outbound, scene.inbound)):
        await proxy.stop()
    return collector.spans


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def chain(spans, trace):
    """The spans of one trace, each the child of the one before."""
    children = {span.parent_span_id.hex(): span for span in spans if span.trace_id.hex() == trace}
    found, parent = [], PARENT
    while span := children.pop(parent, None):
        found.append(span)
        parent = span.span_id.hex()
    assert not children
    return found


def new_trace():
    trace = uuid4().hex
    return trace, {"traceparent": f"00-{trace}-{PARENT}-01", "tracestate": "vendor=1"}


def verdict(span):
    error = attributes(span).get("error.type")
    assert span.status.code == (Status.STATUS_CODE_ERROR if error else Status.STATUS_CODE_UNSET)
    return error


async def test_each_proxy_adds_a_server_and_a_client_span_on_every_binding(traced, collector):
    scene = await traced(grpc=True)
    rest, grpc = "/message:send", "lf.a2a.v1.A2AService/SendMessage"
    outbound, inbound = "POST /t/{token}/did/{did}/{interface}", "POST /agents/hotels/rest"
    cases = {
        ("1.0", "JSONRPC"): ["SendMessage"] * 4,
        ("0.3", "JSONRPC"): ["message/send"] * 4,
        ("1.0", "HTTP+JSON"): [outbound + rest, "POST", inbound + rest, "POST"],
        ("0.3", "HTTP+JSON"): [f"{outbound}/v1{rest}", "POST", f"{inbound}/v1{rest}", "POST"],
        ("1.0", "GRPC"): [grpc] * 4,
    }
    traces = []
    for version, binding in cases:
        trace, headers = new_trace()
        traces.append(trace)
        if binding == "GRPC":
            await (await scene.client(binding=binding, headers=headers)).send("a secret")
        else:
            await scene.local(version=version, binding=binding, headers=headers).send("a secret")
    spans = await flushed(scene, collector)

    for ((_, binding), names), trace, seen in zip(cases.items(), traces, scene.agent.seen, strict=True):
        found = [span for span in spans if "agent-card" not in attributes(span).get("url.path", "")]
        found = chain(found, trace)
        assert [span.name.replace("Streaming", "") for span in found] == names
        assert [span.kind for span in found] == [Span.SPAN_KIND_SERVER, Span.SPAN_KIND_CLIENT] * 2
        assert [verdict(span) for span in found] == [None] * 4
        assert seen.headers.getall("traceparent") == [f"00-{trace}-{found[3].span_id.hex()}-01"]
        assert seen.headers["tracestate"] == "vendor=1"
        server, client = map(attributes, found[2:])
        assert (server["a2a.side"], server["client.address"]) == ("inbound", "127.0.0.1")
        assert client["server.address"] == "127.0.0.1"
        assert await scene.inbound.logged(event="call", trace_id=trace)
        for each in (server, client):
            assert each.get("rpc.system.name") == {"JSONRPC": "jsonrpc", "GRPC": "grpc"}.get(binding)
            if binding == "GRPC":
                assert (each["rpc.status_code"], "http.request.method" in each) == ("OK", False)
            else:
                assert (each["http.request.method"], each["http.response.status_code"]) == ("POST", 200)
        if binding != "GRPC":
            assert client["url.full"] == scene.agent.url + seen.path
            assert (server["url.scheme"], server["url.path"]) == ("http", "/agents/hotels" + seen.path)
    assert b"edge" in collector.raw
    assert b"a secret" not in collector.raw
    assert scene.outbound.token("alice").encode() not in collector.raw


async def test_what_counts_as_an_error_depends_on_the_kind_of_span(traced, collector, start):
    agent = await start(Stub())
    scene = await traced(agent=agent, outbound_side=False)
    error = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32004, "message": "a secret"}}

    async def error_event(request):
        return await stream(request, f"data: {json.dumps(error)}\n\n".encode())

    async def broken(request):
        response = await stream(request, {"task": {"id": "t", "contextId": "c", "status": {}}})
        request.transport.close()
        return response

    cases = [
        (lambda _: web.Response(status=404), "send", [None, "404"]),
        (lambda _: web.Response(status=503), "send", ["503", "503"]),
        (lambda _: web.json_response(error), "send", ["-32004", "-32004"]),
        (error_event, "stream", ["-32004", "-32004"]),
        (broken, "stream", ["OUTCOME_UNKNOWN", "OUTCOME_UNKNOWN"]),
        (None, "send", ["502", "AGENT_UNREACHABLE"]),
    ]
    expected = {}
    for agent.handler, operation, verdicts in cases:
        if not agent.handler:
            await agent.stop()
        trace, headers = new_trace()
        expected[trace] = verdicts
        await scene.caller(headers=headers).call(operation)
    spans = await flushed(scene, collector)

    assert {trace: list(map(verdict, chain(spans, trace))) for trace in expected} == expected
    assert b"a secret" not in collector.raw


async def test_a_failover_is_a_second_client_span(run_proxy, start, collector):
    down, up = await start(Stub()), await start(Stub())
    registry = [
        {"did": f"did:example:{score}", "url": peer.url, "trust_score": score, "capabilities": ["tides"]}
        for score, peer in ((90, down), (80, up))
    ]
    config = {"traces": {"endpoint": collector.url}, "agents": {"alice": {"targets": {}}}}
    proxy = await run_proxy(config, registry=registry)
    await fetch(
        proxy.via("alice", "/did/did:example:90/.well-known/agent-card.json"), headers={"A2A-Version": "1.0"}
    )
    await down.stop()

    await Caller("alice", proxy.via("alice", "/capability/tides/"), sign=UNSIGNED, headers=CONTEXT).send()
    await proxy.stop()

    first, second, server = (span for span in collector.spans if span.trace_id.hex() == TRACE)
    assert first.parent_span_id == second.parent_span_id == server.span_id
    assert [verdict(span) for span in (first, second, server)] == ["AGENT_UNREACHABLE", None, None]
    assert [attributes(span).get("http.request.resend_count") for span in (first, second)] == [None, 1]
    assert attributes(server)["http.route"] == "/capability/{capability}"


async def test_no_name_grows_with_a_path_and_no_query_is_kept(traced, collector):
    scene = await traced(hotels={"callers": {"accept": ["anonymous"], "isolate_tasks": False}})
    query, headers = "?key=hunter2&hunter2&hunter2==", {"A2A-Version": "1.0"}

    await fetch(f"{scene.url}/rest/tasks/t-123{query}", headers=headers)
    await fetch(f"{scene.url}/nowhere/t-123", "PROPFIND")
    await fetch(f"{scene.url}/nowhere/t-123", "POST", json={"jsonrpc": "2.0", "method": "t-123"})
    await fetch(scene.outbound.via("alice", "/url/http%3A%2F%2Fpeer.example%2F%3Fkey%3Dhunter3/"))
    await fetch(f"{scene.outbound.outbound_url}/T/hunter2/did/")
    spans = await flushed(scene, collector)

    assert {span.name for span in spans} == {"GET /agents/hotels/rest/tasks/{task}", "GET", "HTTP", "jsonrpc"}
    found = [attributes(span) for span in spans]
    assert {each["http.route"] for each in found if "http.route" in each} == {
        "/agents/hotels/rest/tasks/{task}"
    }
    assert "key=REDACTED&REDACTED&REDACTED" in [each.get("url.query") for each in found]
    assert "/t/REDACTED/url/REDACTED/" in [each.get("url.path") for each in found]
    assert b"hunter2" not in collector.raw


async def test_without_traces_the_context_passes_unchanged(scene):
    await scene.local(headers=CONTEXT).send()

    assert {name: scene.agent.seen[0].headers[name] for name in CONTEXT} == CONTEXT


async def test_a_callers_refusal_is_no_error_of_the_server_and_a_bad_context_starts_a_new_trace(
    traced, collector
):
    scene = await traced(hotels={"callers": {"min_trust": 50}})

    reply = await scene.caller("bob", headers={"traceparent": "00-nonsense"}).send()

    (span,) = await eventually(lambda: collector.spans)
    found = attributes(span)
    assert (verdict(span), found["http.response.status_code"], found["rpc.status_code"]) == (
        None,
        403,
        "-32000",
    )
    assert (found["a2a.outcome"], found["a2a.request_id"]) == (reply.refusal, reply.headers["X-Request-Id"])
    assert found["a2a.caller"] == scene.caller("bob").did
    assert not span.parent_span_id


async def test_sampling_applies_to_new_traces_and_follows_the_callers_choice(traced, collector):
    scene = await traced(sample=0)

    await scene.caller().send()
    await scene.caller(headers=CONTEXT).send()

    assert [span.trace_id.hex() for span in await flushed(scene, collector)] == [TRACE, TRACE]


async def test_a_host_that_cannot_be_parsed_is_left_out(traced, collector):
    scene = await traced(outbound_side=False)

    assert (await scene.caller(headers={"Host": "[::1]@"}).send()).state == "completed"

    [span] = [span for span in await flushed(scene, collector) if span.kind == Span.SPAN_KIND_SERVER]
    assert "server.address" not in attributes(span)


async def test_a_collector_that_is_down_costs_no_call(traced, collector):
    scene = await traced()
    await collector.stop()

    assert (await scene.local().send()).state == "completed"
    await collector.start()
    await scene.caller(headers=CONTEXT).send()
    await eventually(lambda: TRACE in {span.trace_id.hex() for span in collector.spans})


@pytest.mark.parametrize("by_reload", [False, True])
@pytest.mark.parametrize("is_exempt", [False, True])
async def test_spans_leave_by_network_proxy(stage, start, collector, monkeypatch, by_reload, is_exempt):
    egress, of_environment = await start(EgressProxy("me:p@ss/word")), await start(EgressProxy())
    monkeypatch.setenv("http_proxy", of_environment.url)
    monkeypatch.setenv("no_proxy", "")
    address = collector.url.removeprefix("http://")
    network = {"network": {"proxy": egress.url, "no_proxy": [address] * is_exempt}}
    settings = {"traces": {"endpoint": collector.url, "sample": 1}}
    scene = await stage(outbound=False, inbound=settings | ({} if by_reload else network))
    if by_reload:
        await scene.inbound.reload(network)
    await scene.caller().send()

    assert await flushed(scene, collector)
    assert (("POST", address) in egress.asked) != is_exempt
    assert not of_environment.asked
