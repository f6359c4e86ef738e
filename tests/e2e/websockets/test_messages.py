"""A stock client and server talk through two proxies, whose receipts show what became of each message."""

import asyncio
import json
import os
from dataclasses import replace
from hashlib import sha256

from websockets.frames import Close, Frame, Opcode

from a2a_proxy.crypto.encoding import b64
from tests.e2e.trust.audit import exported, receipts
from tests.support.names import did
from tests.support.websocket import WebSocketService, closed, connect


def chain(call, party, messages):
    """As docs/proof.md gives it."""
    link = sha256(f"{call} {party}".encode()).digest()
    for message in messages:
        kind, payload = (b"\x01", message.encode()) if isinstance(message, str) else (b"\x02", message)
        link = sha256(link + kind + sha256(payload).digest()).digest()
    return b64(link)


def _close(code, reason=""):
    return Frame(Opcode.CLOSE, Close(code, reason).serialize())


async def test_messages_pass_as_they_are_and_both_sides_hold_the_same_chains(line):
    def greet(socket, request, response):
        response.headers["Set-Cookie"] = "seen=1"

    line = await line(WebSocketService(subprotocols=["v2"], process_response=greet))
    messages = ["héllo", b"\x00\xff", "", b"", os.urandom(3 << 20), "in two parts"]
    headers = {"Cookie": "a=b", "Trust-Caller": "did:key:forged"}

    async with connect(line.url + "?room=7", headers, subprotocols=["v1", "v2"]) as socket:
        for proxy in line.outbound, line.inbound:
            assert [each["part"] for each in await proxy.receipts()] == ["open"]
            assert await proxy.metric("a2a_proxy_websockets_open") == 1
        for message in messages:
            await socket.send(["in two", " parts"] if message == messages[-1] else message)
            assert await socket.recv() == message
        await (await socket.ping(b"there?"))
        await (await line.service.sockets[0].ping())
        await line.outbound.reload({"limits": {"connect": "4s"}})
        await line.inbound.reload({"limits": {"connect": "4s"}})
        await socket.close(4001, "adiós")

    (request,), answer = line.service.requests, socket.response.headers
    assert (request.path, request.headers["Cookie"]) == ("/ws?room=7", "a=b")
    assert request.headers["Trust-Caller"] == did("alice")
    assert "Sec-WebSocket-Extensions" not in request.headers
    assert socket.subprotocol == "v2" and answer["Set-Cookie"].startswith("seen=1")
    assert json.loads(answer["Trust-Info"])["responseVerified"] is True
    assert await closed(socket) == await closed(line.service.sockets[0]) == (4001, "adiós")

    step = await line.replayed(socket)
    close = {"close": 4001, "reason_hash": b64(sha256("adiós".encode()).digest())}
    for receipt in step["send"], step["receive"]:
        assert (receipt["part"], receipt["outcome"], receipt["closed_by"]) == ("close", "ANSWERED", "caller")
        assert receipt["websocket"] == {
            party: {"messages": 6, "hash": chain(receipt["call"], party, messages), **close}
            for party in ("caller", "service")
        }
    for proxy in line.outbound, line.inbound:
        for gauge in "websockets_open", "calls_in_flight", "buffered_bytes":
            assert await proxy.metric(f"a2a_proxy_{gauge}") == 0


async def test_a_relay_is_found_whatever_it_does_to_a_message(line):
    def to_second(change):
        return lambda frame: change(frame) if frame.data == b"two" else [frame]

    def swapped(frame):
        return [replace(frame, data={b"one": b"two", b"two": b"one"}.get(bytes(frame.data), frame.data))]

    def closing(*close):
        return lambda frame: [_close(*close) if frame.opcode is Opcode.CLOSE else frame]

    line = await line(relay=True)
    for party, change, finding in [
        (
            "caller",
            to_second(lambda frame: [replace(frame, data=b"TWO")]),
            "DIFFERENT: the caller sent 3 and 3",
        ),
        ("service", to_second(lambda frame: [Frame(Opcode.BINARY, frame.data)]), "the service sent 3 and 3"),
        ("service", to_second(lambda frame: []), "sent 3 and 2 arrived, so messages were dropped"),
        ("caller", to_second(lambda frame: [frame, frame]), "sent 3 and 4 arrived, so messages were added"),
        ("service", swapped, "in another order"),
        ("service", closing(4000), "the close frame that arrived, with code 4000,"),
        ("service", closing(1000, "log in at evil.example"), "the close frame that arrived, with code 1000,"),
        ("service", to_second(lambda frame: None), "CUT: the service sent"),
    ]:
        line.relay.of_caller = line.relay.of_service = lambda frame: [frame]
        setattr(line.relay, f"of_{party}", change)
        async with connect(line.url) as socket:
            for message in "one", "two", "three":
                await socket.send(message)
            await socket.recv()
        step = await line.replayed(socket, code=1)
        assert step["differences"] == ["websocket"] and finding in step["findings"][-1], step["findings"]

    files = [(await exported(proxy))[0] for proxy in (line.outbound, line.inbound)]
    rows = (await receipts("replay", *files, code=1)).splitlines()[1:]
    assert [row.rsplit("  ", 1)[1] for row in rows[:2]] == ["both, equal", "both, DIFFERENT"]
    assert rows[-1].endswith("both, CUT") and f"WebSocket {step['send']['request_id']} (close)" in rows[-1]
    assert (await receipts("replay", files[0])).rstrip().endswith("sender, not compared")


async def test_a_relay_is_found_that_makes_up_a_close_or_hides_one(line):
    def made_up(frame):
        """A ping becomes a close frame, and the echo of that is kept back."""
        return {Opcode.PING: [_close(4003)], Opcode.CLOSE: []}.get(frame.opcode, [frame])

    line = await line(relay=True)
    line.relay.of_caller = line.relay.of_service = made_up
    async with connect(line.url) as socket:
        await asyncio.gather(socket.ping(), line.service.sockets[0].ping())
        assert await closed(socket) == await closed(line.service.sockets[0]) == (4003, "")
    assert "DIFFERENT: the close frame" in (await line.replayed(socket, code=1))["findings"][0]

    line.relay.of_service = lambda frame: None
    async with connect(line.url) as socket:
        await line.service.sockets[1].close(4003)
        assert (await closed(socket))[0] == 1011
    assert "CUT: the service's close frame" in (await line.replayed(socket, code=1))["findings"][0]


async def test_an_honest_end_with_messages_in_flight_agrees(line):
    async def flood(socket):
        while True:
            await socket.send(b"x" * 1000)
            await asyncio.sleep(0)

    async def read(socket):
        async for _ in socket:
            pass

    async def busy(socket):
        await asyncio.gather(flood(socket), read(socket))

    line = await line(WebSocketService(busy))
    for ends, by, code in [
        (lambda ours, theirs: ours.close(), "caller", 1000),
        (lambda ours, theirs: theirs.close(None), "service", 1005),
        (lambda ours, theirs: asyncio.sleep(0, ours.transport.abort()), "caller", 1001),
        (lambda ours, theirs: asyncio.sleep(0, theirs.transport.abort()), "service", 1011),
    ]:
        socket = await connect(line.url, max_queue=None)
        talking = asyncio.gather(busy(socket), return_exceptions=True)
        await asyncio.sleep(0.03)
        await ends(socket, theirs := line.service.sockets[-1])
        await talking

        step = await line.replayed(socket)
        assert (await closed(theirs if by == "caller" else socket))[0] == code
        assert step["send"]["closed_by"] == step["receive"]["closed_by"] == by
        assert all(each["messages"] for each in step["send"]["websocket"].values())
