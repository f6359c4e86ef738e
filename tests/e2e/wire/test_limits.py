"""Each key of `limits`. Those on streams are in test_streams.py, and those on gRPC in test_grpc.py."""

import asyncio
import json
import socket

import pytest
from aiohttp import web

from tests.e2e.wire.sockets import answer_to, connection, head, reply_head
from tests.support.stub import MESSAGE, stream
from tests.support.waiting import eventually


def padded(caller, size):
    return caller.raw(caller.request().body.ljust(size))


class Gate:
    """A handler that answers once it is opened."""

    def __init__(self):
        self.opened = asyncio.Event()

    async def __call__(self, request):
        await self.opened.wait()
        return MESSAGE


async def test_body_is_exact_and_refused_before_the_excess_is_sent(stubbed):
    scene = await stubbed(limits={"body": "1KiB"}, outbound=False)
    fits, large = padded(scene.caller(), 1024), padded(scene.caller(), 1025)
    unending = head(large, b"Transfer-Encoding: chunked", sized=False) + b"ffff\r\n" + large.body

    assert (await fits.send()).status == 200
    assert "limits.body" in (await large.send()).error["message"]
    for sent in (head(large), head(large, b"Expect: 100-continue"), unending):
        assert (await answer_to(scene.url, sent)).startswith(b"HTTP/1.1 413 TOO_LARGE")
    assert len(scene.agent.seen) == 1


@pytest.mark.parametrize("form", ["unending", "event"])
async def test_reply_is_refused_before_the_excess_is_read(stubbed, form):
    async def too_much(request):
        response = await stream(request) if form == "event" else web.StreamResponse()
        await response.prepare(request)
        await response.write(b" " * 2000)
        await asyncio.Event().wait()

    scene = await stubbed(too_much, limits={"reply": "1KiB"}, outbound=False)

    message = (await scene.caller().call("stream" if form == "event" else "send")).error["message"]

    assert message.startswith("INVALID_AGENT_RESPONSE")
    assert "limits.reply" in message


@pytest.mark.parametrize(
    ("key", "limit", "fits", "too_much"),
    [
        ("depth", 400, "[" * 395 + "]" * 395, "[" * 396 + "]" * 396),
        ("values", 100, str([0] * 50), str([0] * 100)),
    ],
    ids=["depth", "values"],
)
async def test_the_shape_of_json(stubbed, key, limit, fits, too_much):
    scene = await stubbed(limits={key: limit}, outbound={"limits": {key: limit}})

    for caller in (scene.caller(sign=("proof", "aletheia")), scene.local()):
        assert (await caller.send(parts=[{"data": json.loads(fits)}])).status == 200
        refused = await caller.send(parts=[{"data": json.loads(too_much)}])
        assert (refused.status, f"limits.{key}" in refused.error["message"]) == (413, True)


async def test_calls(stubbed):
    scene = await stubbed(gate := Gate(), limits={"calls": 2}, outbound=False)
    held = asyncio.gather(scene.caller().send(), scene.caller().send())
    await eventually(lambda: len(scene.agent.seen) == 2)

    third = scene.caller().request()
    refused = await third.send()
    gate.opened.set()

    assert (refused.status, refused.refusal, refused.headers["Retry-After"]) == (503, "OVERLOADED", "1")
    assert [reply.status for reply in await held] == [200, 200]
    assert (await third.send()).status == 200  # its proof was not used up


async def test_buffered_refuses_large_bodies_and_still_serves_small_ones(stubbed):
    scene = await stubbed(limits={"body": "1MiB", "buffered": "1MiB"}, outbound=False)
    large = padded(scene.caller(), 1 << 20)

    async def holds(size):
        return await scene.inbound.metric("a2a_proxy_buffered_bytes") == size

    async with connection(scene.url) as (_, writer):
        writer.write(head(large) + large.body[:-1])
        await eventually(lambda: holds((1 << 20) - 1))
        assert (await padded(scene.caller(), 100_000).send()).refusal == "OVERLOADED"
        assert (await scene.caller().send()).status == 200

    await eventually(lambda: holds(0))
    assert (await large.send()).status == 200


async def test_request_times_out_a_body_however_it_trickles(stubbed):
    scene = await stubbed(limits={"request": "300ms"}, outbound=False)
    request = padded(scene.caller(), 100_000)

    async with connection(scene.url) as (reader, writer):
        writer.write(head(request))
        answer = asyncio.create_task(reply_head(reader))
        await eventually(lambda: answer.done() or writer.write(b" "))

    assert answer.result().startswith(b"HTTP/1.1 408 REQUEST_TIMEOUT")


@pytest.mark.parametrize(
    "sent", [b"", b"POST / HTTP/1.1\r\nHost: a\r\nX: ", b"GET / HTTP/1.1\r\nHost: a\r\n\r\nG"]
)
async def test_request_closes_a_connection_that_never_finishes_its_headers(stubbed, sent):
    scene = await stubbed(limits={"request": "200ms"}, outbound=False)

    async with connection(scene.url) as (reader, writer):
        writer.write(sent)
        closed = asyncio.gather(reader.read(), return_exceptions=True)
        await eventually(lambda: closed.done() or (sent and writer.write(b"E")), timeout=10)


async def test_request_drops_a_reader_that_takes_none_of_a_large_answer(stubbed):
    scene = await stubbed(lambda _: {"text": "x" * (24 << 20)}, limits={"request": "300ms"}, outbound=False)
    request = scene.caller().request()

    async def released():
        return scene.agent.seen and not await scene.inbound.metric("a2a_proxy_calls_in_flight")

    async with connection(scene.url) as (reader, writer):
        writer.write(head(request) + request.body)
        await eventually(released)
        [received] = await asyncio.gather(reader.read(), return_exceptions=True)

    assert isinstance(received, ConnectionError) or len(received) < 24 << 20


async def test_connect_says_that_nothing_was_sent(stubbed):
    """A listener whose backlog is full neither accepts nor refuses."""
    scene = await stubbed(limits={"connect": "200ms"}, outbound=False)
    await scene.caller().send()
    await scene.agent.stop()
    address = "127.0.0.1", scene.agent.port

    with socket.create_server(address, backlog=0), socket.create_connection(address):
        refused = await scene.caller().send()

    assert refused.refusal == "AGENT_UNREACHABLE"
    assert "timed out. Nothing was sent" in refused.error["message"]


async def test_response_says_that_the_agent_may_have_acted(stubbed):
    scene = await stubbed(Gate(), limits={"response": "200ms"})

    refused = await scene.local().send()

    assert (refused.status, refused.refusal) == (504, "AGENT_TIMEOUT")
    assert "may have acted" in refused.error["message"]


async def test_response_does_not_cut_a_stream_that_has_opened(stubbed):
    async def slow(request):
        response = await stream(request)
        await asyncio.sleep(1.2)
        await response.write(b"data: {}\n\n")
        return response

    scene = await stubbed(slow, limits={"response": "1s"}, outbound=False)

    assert (await scene.caller().stream()).events == [{}]


async def test_unready_and_drain(stubbed):
    limits = {"unready": "2s", "drain": "100ms"}
    scene = await stubbed(Gate(), limits=limits, outbound=False, process=True)
    stopping = asyncio.create_task(scene.inbound.stop())
    await scene.inbound.logged(event="draining")

    ready, late = await asyncio.gather(scene.inbound.admin("/readyz"), scene.caller().send())

    assert (ready.status, len(scene.agent.seen), late.refusal) == (503, 1, "OUTCOME_UNKNOWN")
    await stopping
