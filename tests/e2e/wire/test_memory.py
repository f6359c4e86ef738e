"""What happens while `limits.buffered` is short. The matrix has the rows for every path and binding."""

import asyncio
import json
import socket
import tempfile
from contextlib import AsyncExitStack
from itertools import count
from unittest.mock import patch

import pytest
from aiohttp import web

from a2a_proxy.pipeline.limits import memory, spool
from a2a_proxy.server import grpc_arrivals
from a2a_proxy.server.listeners import waiting
from a2a_proxy.server.upstream import grpc_reads, http
from tests.e2e.wire.rpc import SERVICE, WORKING, Channel, GrpcStub, ended, hello, task
from tests.e2e.wire.sockets import connection, head, reply_head
from tests.support.stub import MESSAGE, Stub, stream, wrap
from tests.support.waiting import eventually

TEXT = "0123456789" * 800_000  # This is more than the system's socket buffers take.
LARGE = {"message": MESSAGE["message"] | {"parts": [{"text": TEXT}]}}
SHORT = {"buffered": "1MiB"}


async def large(request):
    if b"Streaming" in await request.read():
        return await stream(request, LARGE)
    return LARGE


async def held(scene):
    return await scene.inbound.metric("a2a_proxy_buffered_bytes")


async def unread(stack, scene, operation="send"):
    return await stack.enter_async_context(scene.caller().request(operation).open())


async def text_of(reply):
    await reply.finish()
    return reply.result["parts"][0]["text"]


@pytest.mark.parametrize("operation", ["send", "stream"])
async def test_answers_wait_for_slow_readers_on_disk(stubbed, operation):
    scene = await stubbed(large, limits=SHORT, outbound=False)

    async with AsyncExitStack() as stack:
        replies = [await unread(stack, scene, operation) for _ in range(3)]
        assert await text_of(await unread(stack, scene, operation)) == TEXT

        async def all_are_on_disk():
            return await held(scene) == 0

        await eventually(all_are_on_disk)
        assert [await text_of(reply) == TEXT for reply in replies] == [True] * 3


@pytest.mark.parametrize("disk", ["full", "missing"])
async def test_with_no_disk_the_next_answer_waits_and_its_agent_is_not_blamed(stubbed, monkeypatch, disk):
    scene = await stubbed(large, limits=SHORT | {"response": "500ms"}, outbound=False)
    if disk == "full":
        monkeypatch.setattr(spool, "MAX_SPOOLED", 0)
    else:
        monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")

    async with AsyncExitStack() as stack:
        first = await unread(stack, scene)
        second = asyncio.create_task(scene.caller().send())
        await asyncio.wait([second], timeout=1)
        scene.agent.handler = lambda request: MESSAGE
        assert (await scene.caller().send()).result == MESSAGE["message"]
        assert not second.done() and await held(scene) < 1.1 * len(TEXT)

        assert await text_of(first) == (await second).result["parts"][0]["text"] == TEXT
    assert any(line["event"] == "spool failed" for line in scene.inbound.logs) == (disk == "missing")


async def test_a_reader_that_leaves_gives_its_room_to_the_next(stubbed, monkeypatch):
    scene = await stubbed(large, limits=SHORT, outbound=False)
    monkeypatch.setattr(spool, "MAX_SPOOLED", 0)

    async with AsyncExitStack() as stack:
        await unread(stack, scene)
        second = asyncio.create_task(scene.caller().send())
        await eventually(lambda: scene.agent.seen[1:])

    assert (await second).result["parts"][0]["text"] == TEXT


async def test_an_agent_that_stalls_in_a_large_answer_is_overtaken(stubbed, monkeypatch):
    async def stalls(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b" " * 700_000)
        await asyncio.Event().wait()

    async def has_stalled():
        return await held(scene) >= 700_000

    monkeypatch.setattr(memory, "STALLED_SECONDS", 0.05)
    scene = await stubbed(stalls, limits=SHORT, outbound=False)
    stalled = asyncio.create_task(scene.caller().send())
    await eventually(has_stalled)
    scene.agent.handler = large

    assert (await scene.caller().send()).result["parts"][0]["text"] == TEXT
    assert not stalled.done()
    stalled.cancel()


async def test_large_answers_over_tls_are_whole(start, stage, tls):
    async def answer(request):
        return web.json_response(await wrap(request, LARGE))

    agent = await start(Stub(answer, tls=tls))
    config = {"limits": SHORT, "network": {"ca_file": str(tls.ca_file)}, "inbound": {"tls": tls.config}}
    scene = await stage(agent=agent, inbound=config, outbound=False)

    replies = await asyncio.gather(*(scene.caller(tls=tls).send() for _ in range(3)))

    assert [reply.result["parts"][0]["text"] == TEXT for reply in replies] == [True] * 3


async def test_an_agent_that_closes_tls_after_its_answer_loses_none_of_it(start, stage, tls):
    async def closes(request):
        body = json.dumps(await wrap(request, MESSAGE)).encode().ljust(size)
        request.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        while request.transport.get_write_buffer_size():
            await asyncio.sleep(0)
        request.transport.get_extra_info("socket").shutdown(socket.SHUT_WR)
        await asyncio.Event().wait()

    agent = await start(Stub(closes, tls=tls))
    config = {"network": {"ca_file": str(tls.ca_file)}}
    scene = await stage(agent=agent, inbound=config, outbound=False, process=True)

    for size in (100_000, 300_000, 1_000_000) * 4:
        assert len((await scene.caller().send()).body) == size


async def test_a_small_request_passes_a_full_budget_whatever_it_holds(stubbed):
    scene = await stubbed(large, limits=SHORT, outbound=False)

    with patch.object(spool, "MAX_SPOOLED", 0):
        async with scene.caller().request().open():
            scene.agent.handler = lambda request: MESSAGE
            assert (await scene.caller().send("x" * 40_000)).refusal == "OVERLOADED"
            assert (await scene.caller().send(parts=[{"data": {"é": [0.125] * 4000}}])).status == 200


async def test_an_admitted_request_keeps_room_for_its_copies_until_it_is_sent(stubbed, monkeypatch):
    steps, send = [], http.AgentClient.send

    async def watched(transport, to, request, trust, timeout, flight):
        steps.append(flight.memory.budget.held // len(TEXT))
        reply = await send(transport, to, request, trust, timeout, flight)
        steps.append(flight.memory.budget.held // len(TEXT))
        return reply

    scene = await stubbed(lambda request: MESSAGE, outbound=False)
    monkeypatch.setattr(http.AgentClient, "send", watched)

    assert (await scene.caller().send(TEXT)).status == 200
    assert steps == [3, 1]


async def test_grpc_requests_that_are_slow_to_come_are_refused_only_once_memory_has_grown(start, stage):
    scene = await stage(agent=await start(GrpcStub()), grpc=True, inbound={"limits": SHORT}, outbound=False)
    channel = await start(Channel(scene.inbound, audience="hotels"))
    padded = hello(message={"message_id": "m1", "parts": [{"text": "x" * 100_000}]})

    with patch.object(grpc_arrivals, "resident_bytes", return_value=0) as resident:
        first = (silent := channel.raw.stream_stream(SERVICE + "SendMessage"))()
        await eventually(lambda: resident.called)
        others = [silent() for _ in range(20)]
        await eventually(lambda: resident.call_count > 2 * grpc_arrivals.LOOKS)
        assert (await channel.call(body=padded)).code == "OK"
        assert not any(call.done() for call in others)

        with patch.object(grpc_arrivals, "release_free_memory") as release:
            resident.return_value = 1 << 30

            assert {(await ended(call)).refusal for call in others} == {"OVERLOADED"}
            await eventually(lambda: release.called)
        assert (await channel.call()).code == "OK" and not first.done()


async def test_a_grpc_call_that_is_never_answered_frees_its_request(start, stage):
    """The fixture `no_body_waits_for_the_collector` checks what is left."""
    agent = await start(GrpcStub(lambda context: asyncio.sleep(60)))
    limits = {"response": "100ms", "linger": "0s"}
    scene = await stage(agent=agent, grpc=True, inbound={"limits": limits}, outbound=False)
    channel = await start(Channel(scene.inbound, audience="hotels"))
    padded = hello(message={"message_id": "m1", "parts": [{"text": "x" * 1000}]})

    assert (await channel.call(body=padded)).refusal == "AGENT_TIMEOUT"


async def test_a_grpc_reader_that_takes_nothing_is_dropped_for_the_next(start, stage):
    async def is_being_written():
        return await held(scene) == 2 * len(message)

    message = task("TASK_STATE_COMPLETED", artifacts=[{"parts": [{"text": TEXT}]}])
    agent = await start(GrpcStub(lambda context: context.write(message)))
    scene = await stage(agent=agent, grpc=True, inbound={"limits": SHORT | {"request": "2s"}}, outbound=False)
    channel = await start(Channel(scene.inbound, audience="hotels"))
    unread = channel.open()
    await eventually(is_being_written)

    assert (await channel.call()).messages == [message]
    unread.cancel()


async def thinks(context):
    await context.send_initial_metadata(())
    await asyncio.Event().wait()


async def test_grpc_calls_whose_headers_come_early_hold_up_no_other(start, stage):
    agent = await start(GrpcStub(thinks))
    scene = await stage(agent=agent, grpc=True, outbound=False)
    channel = await start(Channel(scene.inbound, audience="hotels"))
    calls = [channel.open("SendStreamingMessage") for _ in range(40)]
    await eventually(lambda: len(agent.calls) == 40)
    agent.answer = lambda context: context.write(WORKING)

    assert (await channel.call()).messages == [WORKING]
    assert not any(call.done() for call in calls)


async def test_after_a_large_grpc_answer_reads_keep_their_turns_though_nothing_grows(
    start, stage, monkeypatch
):
    monkeypatch.setattr(grpc_reads, "PAUSE_SECONDS", 3600)
    monkeypatch.setattr(grpc_reads, "LONGEST_TURN_SECONDS", 3600)
    message = task("TASK_STATE_COMPLETED", artifacts=[{"parts": [{"text": TEXT}]}])
    agent = await start(GrpcStub(lambda context: context.write(message)))
    scene = await stage(agent=agent, grpc=True, outbound=False)
    channel = await start(Channel(scene.inbound, audience="hotels"))
    assert (await channel.call()).messages == [message]

    agent.answer = thinks
    with patch.object(grpc_reads, "resident_bytes", return_value=0) as resident:
        calls = [channel.open("SendStreamingMessage") for _ in range(2)]
        await eventually(lambda: resident.call_count > 10)  # Each has looked several times, and waits on.
        agent.answer = lambda context: context.write(WORKING)
        third = asyncio.create_task(channel.call())
        await eventually(lambda: resident.call_count > 30)
        assert not third.done()

        calls[0].cancel()
        assert (await third).messages == [WORKING]


async def test_while_the_process_grows_one_grpc_agent_holds_up_no_other(start, run_proxy, monkeypatch):
    monkeypatch.setattr(grpc_reads, "resident_bytes", count(step=1 << 30).__next__)
    monkeypatch.setattr(grpc_reads, "LONGEST_TURN_SECONDS", 3600)
    slow, quick = await start(GrpcStub(thinks)), await start(GrpcStub())
    proxy = await run_proxy(
        {"agents": {"hotels": {"url": slow.url}, "flights": {"url": quick.url}}}, grpc=True
    )
    hotels, flights = [await start(Channel(proxy, audience=name)) for name in ("hotels", "flights")]
    calls = [hotels.open("SendStreamingMessage") for _ in range(20)]
    await eventually(lambda: len(slow.calls) == 20)

    assert (await flights.call()).code == "OK"
    assert not any(call.done() for call in calls)


@pytest.mark.parametrize("kind", ["idle", "long head", "part of a body", "sent ahead"])
async def test_connections_that_bring_no_whole_request_are_closed_oldest_first(stubbed, monkeypatch, kind):
    monkeypatch.setattr(waiting, "MAX_WAITING", 400_000)
    release = asyncio.Event()

    async def slow(request):
        await release.wait()
        return MESSAGE

    scene = await stubbed(slow, outbound=False)
    honest = asyncio.create_task(scene.caller().send("x" * 500_000))
    await eventually(lambda: scene.agent.seen)
    long_head = b"POST / HTTP/1.1\r\n" + b"X: %b\r\n" % (b"x" * 30_000) * 5
    many = 4 if kind in ("long head", "sent ahead") else 40

    async with AsyncExitStack() as stack:
        readers = []
        for _ in range(many):
            reader, writer = await stack.enter_async_context(connection(scene.url))
            request = scene.caller().request()
            part = head(request) + request.body[:-1]
            sent = {"long head": long_head, "part of a body": part, "sent ahead": part + b"}" + long_head}
            writer.write(sent.get(kind, b""))
            readers.append(reader)
            await asyncio.sleep(0.005)

        assert (await scene.inbound.logged(event="connections closed"))["count"] < many
        with pytest.raises((asyncio.IncompleteReadError, ConnectionResetError)):
            await reply_head(readers[0])
        assert not readers[-1].at_eof()
        release.set()
        assert (await honest).result == (await scene.caller().send()).result == MESSAGE["message"]


async def test_a_connection_is_not_charged_for_its_earlier_requests(stubbed, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_WAITING", 400_000)
    scene = await stubbed(outbound=False)

    async with connection(scene.url) as (reader, writer):
        for size in [10, 300_000] * 10:
            request = scene.caller().request(text="x" * size, headers={"X-Padding": "x" * 30_000})
            writer.write(head(request) + request.body)
            assert b"HTTP/1.1 200" in await reply_head(reader)

    assert "connections closed" not in [line["event"] for line in scene.inbound.logs]
