"""The limits hold for a socket's whole life, and however it ends, it is on record."""

import asyncio
import os
import signal

from websockets.frames import Frame, Opcode

from tests.support.redis import RedisServer
from tests.support.waiting import eventually
from tests.support.websocket import WebSocketService, closed, connect, refused

MIB = 1 << 20


def buffered(proxy):
    return proxy.metric("a2a_proxy_buffered_bytes")


async def is_empty(proxy):
    return not (await buffered(proxy) or await proxy.metric("a2a_proxy_calls_in_flight"))


def half_of(size):
    return Frame(Opcode.BINARY, bytes(size)).serialize(mask=True)[: size // 2]


async def test_a_message_past_a_limit_or_a_bad_frame_closes_both_ends_with_the_cause(line):
    async def doubling(socket):
        async for message in socket:
            await socket.send(message * 2)

    line = await line(WebSocketService(doubling), limits={"body": 100_000, "reply": 150_000})
    for send, code, cause, side in [
        (lambda socket: socket.send(bytes(100_001)), 1009, "limits.body", "outbound"),
        (lambda socket: socket.send([bytes(60_000)] * 2), 1009, "limits.body", "outbound"),
        (lambda socket: socket.send(bytes(100_000)), 1009, "limits.reply", "inbound"),
        (lambda socket: asyncio.sleep(0, socket.transport.write(b"\xc1\x80mask")), 1002, "RFC", "outbound"),
    ]:
        async with connect(line.url) as socket:
            await socket.send(bytes(75_000))
            assert len(await socket.recv()) == 150_000
            await asyncio.gather(send(socket), return_exceptions=True)
            for end in socket, line.service.sockets[-1]:
                assert (ending := await closed(end))[0] == code and cause in ending[1]
        await line.replayed(socket)
        assert cause in (await line.ended(socket, [side]))[0]["detail"]


async def test_a_quiet_socket_gets_pings_and_is_closed_when_idle(line):
    def counting(frame):
        seen.append(frame.opcode)
        return [frame]

    limits, seen = {"keepalive": "50ms"}, []
    line = await line(relay=True, limits=limits, inbound={"limits": {"stream_idle": "500ms"}})
    line.relay.of_service = counting

    async with connect(line.url) as socket:
        code, reason = await closed(socket)

    assert code == 1001 and "limits.stream_idle" in reason and Opcode.PING in seen
    assert (await line.replayed(socket))["receive"]["outcome"] == "AGENT_TIMEOUT"


async def test_a_slow_reader_holds_its_sender_back(line):
    async def talk(socket):
        while True:
            await socket.send(bytes(20_000))
            sent[socket] = sent.get(socket, 0) + 20_000
            await asyncio.sleep(0)

    async def have_stalled():
        before = dict(sent)
        await asyncio.sleep(0.2)
        return len(sent) == 2 and sent == before

    line, sent = await line(WebSocketService(talk, max_queue=1)), {}
    socket = await connect(line.url, max_queue=1)
    talking = asyncio.create_task(talk(socket))

    await eventually(have_stalled)

    assert max(sent.values()) < 64 * MIB  # That is about what the kernel's buffers take.
    talking.cancel()
    for end in socket, line.service.sockets[0]:
        end.transport.abort()
    await line.ended(socket)


async def test_halves_of_large_messages_fill_no_more_than_the_budget_and_not_for_long(line):
    line = await line(limits={"buffered": "2MiB", "request": "1s"})
    sockets = [await connect(line.direct) for _ in range(6)]

    for socket in sockets:
        socket.transport.write(half_of(MIB))
    await eventually(lambda: any(socket.close_code or socket.protocol.close_rcvd for socket in sockets))

    assert 0 < await buffered(line.inbound) <= 2 * MIB
    async with connect(line.direct) as small:
        await small.send("still served")
        assert await small.recv() == "still served"
    endings = [await closed(socket) for socket in sockets]
    assert {(code, reason.partition(":")[0]) for code, reason in endings} == {
        (1013, "OVERLOADED"),
        (1008, "REQUEST_TIMEOUT"),
    }
    await eventually(lambda: is_empty(line.inbound))


async def test_pings_that_a_service_does_not_read_buy_half_a_message_no_time(line):
    async def deaf(socket):
        socket.transport.pause_reading()
        await socket.wait_closed()

    line = await line(WebSocketService(deaf), limits={"request": "2s"})
    socket = await connect(line.direct)
    start = Frame(Opcode.BINARY, bytes(MIB), fin=False).serialize(mask=True)

    socket.transport.write(start + Frame(Opcode.PING, bytes(125)).serialize(mask=True) * 60_000)

    assert (await eventually(lambda: socket.protocol.close_rcvd)).code == 1008
    assert await buffered(line.inbound) == 0
    for end in socket, line.service.sockets[0]:
        end.transport.abort()


async def test_empty_fragments_count_for_no_more_than_the_largest_message(line):
    async def endless(socket):
        socket.transport.write(b"\x02\x00" + b"\x00\x00" * MIB)
        await (await socket.ping())
        passed.set()
        await socket.wait_closed()

    line, passed = await line(WebSocketService(endless), limits={"reply": 100_000}), asyncio.Event()
    async with connect(line.direct):
        await passed.wait()
        assert 0 < await buffered(line.inbound) < 150_000


async def test_large_messages_of_a_service_take_turns_in_a_small_budget(line):
    async def large(socket):
        await socket.send(bytes(MIB))

    async def size():
        async with connect(line.url) as socket:
            return len(await socket.recv())

    line = await line(WebSocketService(large), limits={"buffered": "1MiB"})

    assert await asyncio.gather(*(size() for _ in range(5))) == [MIB] * 5
    for proxy in line.outbound, line.inbound:
        await eventually(lambda proxy=proxy: is_empty(proxy))


async def test_a_large_message_waits_for_a_slow_reader_on_disk(line):
    async def large(socket):
        await socket.send(message)
        await socket.wait_closed()

    line, message = await line(WebSocketService(large), limits={"buffered": "1MiB"}), os.urandom(12 * MIB)
    async with connect(line.direct) as slow:
        slow.transport.pause_reading()
        await eventually(lambda: not line.service.sockets[0].transport.get_write_buffer_size())

        async with connect(line.direct) as other:
            assert await other.recv() == message
        assert await buffered(line.inbound) == 0

        slow.transport.resume_reading()
        assert await slow.recv() == message


async def test_a_drain_closes_with_1001_and_leaves_both_receipts(line):
    line = await line(environments=(None, os.environ), limits={"drain": "60s"})
    async with connect(line.url) as socket:
        await socket.send(large := os.urandom(MIB))
        assert await socket.recv() == large

        line.inbound.runner.process.send_signal(signal.SIGTERM)

        assert (await closed(socket))[0] == (await closed(line.service.sockets[0]))[0] == 1001
    assert await asyncio.wait_for(line.inbound.runner.process.wait(), 30) == 0
    assert (await line.replayed(socket))["receive"]["closed_by"] == "proxy"
    assert not [each for each in line.inbound.logs if each["event"] == "stray"]


async def test_a_close_waits_for_a_store_that_is_down_even_in_a_drain(line, tmp_path):
    with RedisServer(tmp_path) as redis:
        line = await line(inbound={"store": redis.url, "limits": {"drain": "60s"}})
        async with connect(line.url) as socket:
            redis.stop()
            await socket.send("hello")
            assert await socket.recv() == "hello"
            assert (await refused(line.direct)).headers["Trust-Refusal"] == "STORE_UNAVAILABLE"
            draining = line.inbound.runner.drain()
            warning = await line.inbound.logged(event="websocket closed", level="warning")
        assert warning["websocket"]["caller"]["messages"] == 1

        redis.start()
        await draining

        assert (await line.replayed(socket))["receive"]["websocket"] == warning["websocket"]
