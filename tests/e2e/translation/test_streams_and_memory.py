"""Translated streams that are cut or quiet, and large translated bodies."""

import asyncio
import base64
from threading import current_thread
from unittest.mock import Mock

import pytest

from a2a_proxy.pipeline.limits.memory import Share
from a2a_proxy.pipeline.outbound.response_verifier import StreamVerifier
from a2a_proxy.pipeline.translation import Translator
from a2a_proxy.wire import sse
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.outcome import Outcome
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Binding, Reply
from a2a_proxy.wire.translation.crossing import Crossing
from tests.e2e.translation.test_routes import NEW, OLD, only
from tests.e2e.trust.audit import exported
from tests.support.agent import Agent
from tests.support.names import identity
from tests.support.stub import Stub, stream
from tests.support.waiting import eventually

SIDES = pytest.mark.parametrize("side", ["inbound", "outbound"])
WORKING = {"task": {"id": "t", "contextId": "c", "status": {"state": "TASK_STATE_WORKING"}}}


async def translating(stage, agent, side, **config):
    """Returns the scene, the proxy that translates, and a caller of A2A 0.3."""
    scene = await stage(
        agent=agent,
        hotels={"translate": side == "inbound"},
        targets={"translate": side == "outbound"},
        scores={"alice": 90},
        inbound=config,
        outbound=config,
        grpc=True,
    )
    return scene, getattr(scene, side), scene.local("alice", *OLD)


async def is_idle(proxy):
    return not any(
        [await proxy.metric(f"a2a_proxy_{name}") for name in ("buffered_bytes", "calls_in_flight")]
    )


@SIDES
async def test_a_quiet_grpc_stream_is_kept_alive_and_ends_when_its_caller_leaves(stage, start, side):
    agent = await start(Agent(pairs=[("1.0", "GRPC")]))
    scene, proxy, caller = await translating(stage, agent, side, limits={"keepalive": "20ms"})

    async with caller.request("stream", text="hold").open() as reply:
        reading = asyncio.create_task(reply.finish())
        await eventually(lambda: sum(b"keep-alive" in frame for frame in reply.frames) > 1)
        reading.cancel()

    await proxy.logged(outcome="CALLER_LEFT", translated_from="0.3 JSONRPC")
    await eventually(lambda: is_idle(scene.inbound))
    await exported(proxy)


@SIDES
@pytest.mark.parametrize("spoken", [NEW, ("1.0", "GRPC")], ids=" ".join)
async def test_a_stream_whose_agent_dies_ends_with_an_error(stage, start, spoken, side):
    agent = await start(Agent(pairs=[spoken], strict=True))
    _, proxy, caller = await translating(stage, agent, side)

    async with caller.request("stream", text="hold").open() as reply:
        assert (await reply.next_event())["result"]["kind"] == "task"
        await agent.stop()
        await reply.finish()

    assert ["error" in event for event in reply.events].count(True) == 1
    assert "OUTCOME_UNKNOWN" in reply.error["message"]
    await exported(proxy)


@SIDES
async def test_an_event_that_cannot_be_translated_ends_the_stream_after_those_before_it(stage, start, side):
    stub = only(await start(Stub(lambda request: stream(request, WORKING, b"data: {no\n\n"))), (*NEW, "/"))
    _, proxy, caller = await translating(stage, stub, side)

    reply = await caller.stream()

    assert reply.events[0]["result"]["status"]["state"] == "working"
    assert "INVALID_AGENT_RESPONSE" in reply.error["message"]
    await exported(proxy)


@SIDES
async def test_a_large_part_is_counted_while_it_is_held_and_freed_after(stage, start, side):
    content, release = base64.b64encode(bytes(range(256)) * 4096).decode(), asyncio.Event()

    async def echo(request):
        await release.wait()
        return {"message": (await request.json())["params"]["message"] | {"role": "ROLE_AGENT"}}

    stub = only(await start(Stub(echo)), (*NEW, "/"))
    _, proxy, caller = await translating(stage, stub, side)
    parts = [{"kind": "file", "file": {"bytes": content, "name": "all.bin"}}]
    calling = asyncio.create_task(caller.send(parts=parts))

    await eventually(lambda: stub.seen)
    copies = await proxy.metric("a2a_proxy_buffered_bytes") / len(content)
    release.set()

    assert (await calling).result["parts"] == parts
    assert round(copies) == (2 if side == "inbound" else 3)  # Outbound, a third has the envelope.
    await eventually(lambda: is_idle(proxy))


@pytest.mark.parametrize(("binding", "status"), [("JSONRPC", 200), ("HTTP+JSON", 404)])
async def test_a_stream_that_starts_with_an_error_is_a_whole_error_in_10(stage, start, binding, status):
    error = b'data: {"jsonrpc": "2.0", "id": 1, "error": {"code": -32001, "message": "gone"}}\n\n'
    stub = only(await start(Stub(lambda request: stream(request, error))), (*OLD, "/"))
    scene = await stage(agent=stub, hotels={"translate": True}, outbound=False)

    reply = await scene.caller("alice", "1.0", binding).stream()

    assert (reply.status, reply.streams, reply.error["message"]) == (status, False, "gone")


@pytest.mark.parametrize(
    ("events", "expected"), [((), "OUTCOME_UNKNOWN"), ((b'event: error\ndata: "gone"\n\n',), "gone")]
)
async def test_a_stream_that_fails_before_its_first_event_is_not_taken_for_tampering(
    stage, start, events, expected
):
    async def fail(request):
        response = await stream(request, b": wait\n\n", *events)
        if not events:
            await asyncio.sleep(0.02)
            request.transport.abort()
        return response

    stub = only(await start(Stub(fail)), ("0.3", "HTTP+JSON", "/rest"))
    scene, _, _ = await translating(stage, stub, "inbound")

    reply = await scene.local("alice", "0.3", "HTTP+JSON").stream()
    assert expected in reply.body.decode()
    client = await scene.client("alice", "1.0", "GRPC")
    with pytest.raises(Exception, match=expected):
        [event async for event in client.stream("hello")]


async def test_a_body_of_many_values_is_translated_off_the_event_loop(stage, start, monkeypatch):
    threads, whole = set(), Crossing.whole
    monkeypatch.setattr(Crossing, "whole", lambda *given: threads.add(current_thread()) or whole(*given))
    parts = [{"text": ""}] * 5000
    stub = only(await start(Stub(lambda _: {"message": {"role": "ROLE_AGENT", "parts": parts}})), (*NEW, "/"))
    scene = await stage(agent=stub, hotels={"translate": True}, outbound=False)

    assert len((await scene.caller("alice", *OLD).send(parts=parts)).result["parts"]) == len(parts)

    assert threads and current_thread() not in threads


async def test_a_large_grpc_event_waits_on_disk_for_room_to_translate_it(stage, start, monkeypatch):
    budgets, original = [], Translator.event
    agent = await start(Agent(pairs=[("1.0", "GRPC")]))
    _, proxy, caller = await translating(stage, agent, "inbound")
    other = None

    async def short_of_memory(translator, event):
        """Another call takes the whole budget just as the first large event has been read."""
        nonlocal other
        if len(event.raw) > 100_000 and not budgets:
            budgets.append(budget := translator._ctx.permit.memory.budget)
            budget.reading.update(leaving=translator._ctx.permit.memory)
            (other := Share(budget)).set_answer(budget.limit)
            assert budget.reading.admits(other)
        return await original(translator, event)

    monkeypatch.setattr(Translator, "event", short_of_memory)
    calling = asyncio.create_task(caller.stream("x" * 100_000))

    await eventually(lambda: budgets and budgets[0].spooled)
    other.release()

    assert "x" * 100_000 in (await calling).body.decode()
    await eventually(lambda: is_idle(proxy))


def test_an_error_whose_seal_fails_does_not_end_its_stream_in_silence():
    peer = Mock(keys=(identity("hotels").key.public,))
    verifier, ours = StreamVerifier(CODECS[Binding.JSONRPC], "call", peer), [sse.event(b"{}")]
    forged = sse.event(b'{"error": {"code": 1}}')
    forged.seal = "false"

    with pytest.raises(Refusal):
        verifier.feed(forged, Outcome(is_error=True))

    assert verifier.abort(ours, Outcome(is_error=True), Reply(0)).events == ours
