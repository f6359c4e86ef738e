"""Streams as they are in practice, through one proxy and through two."""

import asyncio
import json
import re

import pytest

from tests.e2e.wire.sockets import connection, head, reply_head, saying
from tests.support import sse
from tests.support.caller import UNSIGNED
from tests.support.names import HTTP_BINDINGS
from tests.support.stub import stream
from tests.support.waiting import eventually

WORKING = {"task": {"id": "t1", "contextId": "c1", "status": {"state": "TASK_STATE_WORKING"}}}
DONE = {"statusUpdate": {"taskId": "t1", "contextId": "c1", "status": {"state": "TASK_STATE_COMPLETED"}}}


def block(value, ending=b"\n"):
    """An event over several lines, as the Python SDK may write it."""
    return (
        b"".join(b"data: " + line + ending for line in json.dumps(value, indent=0).encode().split()) + ending
    )


def rest(scene):
    """HTTP+JSON, whose events have no wrapping."""
    return scene.local(binding="HTTP+JSON")


class Endless:
    """A handler that streams until its connection is closed: `flood` as fast as it is taken, or nothing."""

    def __init__(self, flood=b""):
        self.flood, self.written, self.closed = flood, 0, asyncio.Event()

    async def __call__(self, request):
        try:
            response = await stream(request, WORKING)
            while self.flood and self.written < 1 << 28:
                await response.write(self.flood)
                self.written += len(self.flood)
            await asyncio.Event().wait()
        except ConnectionError:
            raise asyncio.CancelledError from None
        finally:
            self.closed.set()


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("step", [1, 7, 10_000])
async def test_any_line_ending_split_anywhere(stubbed, ending, step):
    written = "\ufeff: hello\nid: é\n".encode().replace(b"\n", ending)
    written += block(WORKING, ending) + b": ping" + ending * 3 + block(DONE, ending)

    async def dribbling(request):
        response = await stream(request)
        for at in range(0, len(written), step):
            await response.write(written[at : at + step])
            await asyncio.sleep(0.001)
        return response

    scene = await stubbed(dribbling, hotels={"callers": {"accept": ["proof", "anonymous"]}})

    async with scene.caller(binding="HTTP+JSON", sign=UNSIGNED).request("stream").open() as unsealed:
        assert await unsealed._response.read() == written  # the harness's own reader knows no lone CR
    verified = await rest(scene).stream()

    assert (verified.events, verified.info["responseVerified"]) == ([WORKING, DONE], True)
    assert (await scene.inbound.logged(event="call"))["state"] == "completed"


@pytest.mark.parametrize("tail", [block(DONE)[:-1], block(DONE)[:-2], b": bye", b"id: 7\n", b""])
async def test_a_stream_may_end_anywhere(stubbed, tail):
    scene = await stubbed(lambda request: stream(request, block(WORKING) + tail))

    reply = await rest(scene).stream()

    assert reply.body.rstrip() == (block(WORKING) + tail).rstrip()
    assert (await scene.outbound.logged(event="call"))["outcome"] == "ANSWERED"


async def test_an_event_of_many_megabytes(stubbed):
    big = {"artifactUpdate": {"taskId": "t1", "artifact": {"parts": [{"raw": "x" * (12 << 20)}]}}}
    scene = await stubbed(lambda request: stream(request, WORKING, big, DONE))

    assert (await rest(scene).stream()).events == [WORKING, big, DONE]


async def test_an_agent_cannot_write_a_seal_of_its_own(stubbed):
    scene = await stubbed(lambda request: stream(request, b": trust-seal forged\n" + block(WORKING), DONE))

    assert b"forged" not in (await scene.caller(binding="HTTP+JSON").stream()).body
    assert (await rest(scene).stream()).events == [WORKING, DONE]


async def test_a_quiet_stream_gets_keep_alives_between_events_and_then_times_out(stubbed):
    async def stalling(request):
        await stream(request, WORKING, b'data: {"half')
        await asyncio.Event().wait()

    scene = await stubbed(stalling, limits={"keepalive": "20ms", "stream_idle": "1s"})

    reply = await rest(scene).stream()

    assert b": keep-alive\n\n" in reply.frames
    assert reply.events[:-1] == [WORKING]
    assert re.match("AGENT_TIMEOUT: .*limits.stream_idle", reply.error["message"])


@pytest.mark.parametrize("binding", HTTP_BINDINGS)
@pytest.mark.parametrize("who", ["caller", "local"])
async def test_a_break_ends_the_stream_with_one_error_event(scene, binding, who):
    async with getattr(scene, who)(binding=binding).request("stream", text="hold").open() as reply:
        await reply.next_event()
        await scene.agent.stop()
        await reply.finish()

    [error] = [frame for frame in reply.frames if b"OUTCOME_UNKNOWN" in frame]
    assert json.loads(sse.data(error)) == reply.events[-1]
    assert reply.json["id"] == 1 if binding == "JSONRPC" else b"event: error\n" in error


async def test_what_the_agent_wrote_before_it_broke_still_arrives(stubbed):
    """Without the first event the caller has no task id, and so cannot check the task."""
    opening = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    scene = await stubbed(saying(opening + b"%x\r\n%b\r\n" % (len(block(WORKING)), block(WORKING))))

    reply = await rest(scene).stream()

    assert reply.error["message"].startswith("OUTCOME_UNKNOWN")
    assert reply.events[:-1] == [WORKING]


@pytest.mark.parametrize("who", ["caller", "local"])
async def test_the_agents_connection_is_closed_when_the_caller_leaves(stubbed, who):
    scene = await stubbed(agent := Endless())

    async with getattr(scene, who)().request("stream").open() as reply:
        await reply.next_event()

    await eventually(agent.closed.is_set)
    await scene.inbound.logged(event="call", outcome="CALLER_LEFT")
    assert await scene.inbound.metric("a2a_proxy_calls_in_flight") == 0


FLOOD = block({"result": {"text": "x" * 60_000}})


async def test_a_stalled_reader_holds_the_agent_back_and_can_go_on(stubbed):
    scene = await stubbed(agent := Endless(FLOOD))
    request = scene.local().request("stream")

    async def stalled():
        before = agent.written
        await asyncio.sleep(0.5)
        return before == agent.written and before

    async with connection(request.url) as (reader, writer):
        writer.write(head(request) + request.body)
        await reply_head(reader)
        held = await eventually(stalled)
        assert held < 1 << 27  # the kernel's buffers, and far from all that the agent has to give
        while agent.written == held:
            assert await reader.read(1 << 20)


async def test_a_reader_that_takes_nothing_for_stream_idle_is_dropped(stubbed):
    scene = await stubbed(agent := Endless(FLOOD), limits={"stream_idle": "500ms"}, outbound=False)
    request = scene.caller().request("stream")

    async with connection(request.url) as (_, writer):
        writer.write(head(request) + request.body)
        await eventually(agent.closed.is_set)
        await scene.inbound.logged(event="call", outcome="CALLER_LEFT")
