"""A handshake is a call: admitted, signed and sent once, and refused in the words of whoever refuses it."""

import asyncio
import json
import re

import pytest

from tests.e2e.test_release import released_command
from tests.e2e.trust.audit import exported, receipts
from tests.support import release
from tests.support.caller import Caller
from tests.support.exchange import fetch
from tests.support.names import did
from tests.support.ports import free_port
from tests.support.proxy import Proxy
from tests.support.websocket import WebSocketService, connect, refused

UPGRADE = b"Upgrade: websocket\r\nConnection: Upgrade\r\n"
KEY = b"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n"


def request(url, headers=UPGRADE + KEY):
    return b"GET /%s HTTP/1.1\r\nHost: localhost\r\n%s\r\n" % (url.split("/", 3)[3].encode(), headers)


async def dial(url, data):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(url.split("/")[2].partition(":")[2]))
    writer.write(data)
    return reader, writer


async def test_refusals_reach_the_client_and_what_follows_one_reaches_nobody(line):
    line = await line()
    private = line.url.replace("/ws", "/private")

    response = await refused(private)
    assert (response.status_code, bytes(response.body)) == (403, b"members only")
    assert json.loads(response.headers["Trust-Info"])["responseVerified"] is True

    for url in private, line.direct.replace("/ws", "/private"):
        reader, writer = await dial(url, request(url) + request(url.replace("/private", "/smuggled"), b""))
        assert re.findall(rb"HTTP/1.1 (\d+)", await reader.read()) == [b"403"]
        writer.close()
    assert [each.path for each in line.service.requests] == ["/private"] * 3

    h2c = await fetch(line.url, headers={"Upgrade": "h2c", "Connection": "Upgrade"})
    assert h2c.status == 426 and "Upgrade" not in line.service.requests[-1].headers

    await line.service.stop()
    assert (await refused(line.url)).headers["Trust-Refusal"] in ("AGENT_UNREACHABLE", "AGENT_NOT_LIVE")


async def test_a_relay_can_neither_make_nor_unmake_a_handshake(line):
    line = await line(relay=True)

    line.relay.on_head = lambda head: re.sub(rb"(?i)upgrade: websocket\r\n", b"", head)
    response = await refused(line.url)
    assert response.status_code == 401 and b"`upgrade`" in response.body

    line.relay.on_head = lambda head: head[:-2] + UPGRADE + KEY + b"\r\n" if b"/ws " in head else head
    assert (await fetch(line.url)).refusal == "SIGNATURE_INVALID"
    assert not line.service.requests


async def test_a_caller_signs_a_handshake_like_any_get_and_only_once(line):
    line = await line()
    signed = Caller("bob", line.direct, did("chat"), "0.3", "HTTP+JSON").raw(b"", "GET", "/ws").headers

    async with connect(line.direct, signed) as socket:
        assert "Trust-Proof" in socket.response.headers
    assert line.service.requests[0].headers["Trust-Caller"] == did("bob")
    assert (await refused(line.direct, signed)).headers["Trust-Refusal"] == "REPLAYED"


async def test_an_a2a_agent_gets_a_plain_request(scene):
    task = (await scene.caller().send("hello")).task
    headers = {"Upgrade": "websocket", "Connection": "Upgrade"}

    assert (await scene.local(binding="HTTP+JSON").call("get", task, headers=headers)).status == 200
    assert "Upgrade" not in scene.agent.seen[-1].headers


async def test_pages_of_other_origins(line):
    async def cookie_of(origin):
        async with connect(line.direct, {"Cookie": "a=b"}, origin=origin):
            assert line.service.requests[-1].headers["Origin"] == origin
        return line.service.requests[-1].headers.get("Cookie")

    line = await line()
    assert (await refused(line.url, origin="https://app.example")).status_code == 403
    assert await cookie_of("https://app.example") == "a=b"

    await line.inbound.reload({"agents": {"chat": {"cors": {"origins": ["https://app.example"]}}}})
    assert await cookie_of("https://app.example") == await cookie_of(line.inbound.inbound_url) == "a=b"
    assert b"cors.origins" in (await refused(line.direct, origin="https://evil.example")).body
    async with connect(line.url, origin=line.outbound.outbound_url):
        pass

    await line.inbound.reload({"agents": {"chat": {"cors": {"origins": ["*"]}}}})
    assert await cookie_of("https://evil.example") is None


async def test_tls_and_client_certificates_on_each_hop(start, tmp_path, tls):
    service = await start(WebSocketService(tls=tls.server_context()))
    trusting, client = {"network": {"ca_file": str(tls.ca_file)}}, tls.client("alice")
    chat = {"url": service.url, "protocol": "http", "callers": {"accept": ["mtls"]}}
    config = {"agents": {"chat": chat}, "inbound": {"tls": tls.mutual}, **trusting}
    inbound = await start(Proxy(tmp_path, config))
    url = inbound.url("chat")
    targets = {"credentials": {did("chat"): {"tls": client.config}}}
    registry = [{"did": did("chat"), "url": url, "protocol": "http"}]
    outbound = await start(
        Proxy(tmp_path, {"agents": {"alice": {"targets": targets}}, **trusting}, registry=registry)
    )

    async with connect(outbound.via("alice", f"/did/{did('chat')}/ws")) as socket:
        for message in "small", bytes(2 << 20):
            await socket.send(message)
            assert await socket.recv() == message
    assert socket.close_code == 1000 and service.requests[0].headers["Trust-Caller"] == "cert:alice"

    browser = client.client_context()
    assert b"cors.origins" in (await refused(url + "/ws", ssl=browser, origin="https://evil.example")).body


async def test_odd_answers_and_frames_that_come_with_a_head(run_proxy):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(answers.pop(0))
        if not answers:
            heard.set_result(await reader.readexactly(8))
        writer.close()

    switching, heard = b"HTTP/1.1 101 OK\r\n", asyncio.get_running_loop().create_future()
    answers = [
        switching + b"Upgrade: h2c\r\nConnection: Upgrade\r\n\r\n",
        switching + b"\r\n",
        switching + UPGRADE + b"Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n",
        b"HTTP/1.1 103 Hints\r\n\r\n" + switching + UPGRADE + b"\r\n\x81\x05early",
        (switching + UPGRADE + b"\r\n").replace(b"\r", b"") + b"\x81\x05early",
    ]
    async with await asyncio.start_server(answer, "127.0.0.1", port := free_port()):
        chat = {"url": f"http://127.0.0.1:{port}", "protocol": "http", "callers": {"accept": ["anonymous"]}}
        url = (await run_proxy({"agents": {"chat": chat}})).url("chat") + "/ws"
        for _ in range(3):
            assert (await refused(url)).headers["Trust-Refusal"] == "INVALID_AGENT_RESPONSE"
        for early in b"", b"\x81\x82\0\0\0\0hi":
            reader, writer = await dial(url, request(url) + early)
            assert (await reader.readuntil(b"\r\n\r\n\x81\x05early")).startswith(b"HTTP/1.1 101")
            writer.close()
        frame = await heard
    assert (
        frame[:2] == b"\x81\x82" and bytes(a ^ b for a, b in zip(frame[6:], frame[2:4], strict=True)) == b"hi"
    )


@pytest.mark.skipif(not release.is_available(), reason="the release is in git's history")
async def test_the_release_is_named_as_the_cause_and_verifies_the_receipts(line, tmp_path):
    released = release.unpack(tmp_path / "release")
    new, old = await line(), await line(environments=(None, released))

    response = await refused(old.url)
    assert response.status_code == 502 and b"too old for WebSockets" in response.body

    async with connect(new.url) as socket:
        await socket.send("hello")
    await new.ended(socket)
    file, found = await exported(new.inbound)
    assert len(found) == 2 and "OK: 2 receipts" in await released_command(
        released, "receipts", "verify", file
    )
    assert "close" in await receipts("replay", "-c", new.inbound.path)
