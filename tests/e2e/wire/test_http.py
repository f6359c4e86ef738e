"""Honest HTTP: hop-by-hop headers go, and the rest passes as it is, once."""

import asyncio
import re

import pytest
from aiohttp import web

from tests.e2e.wire.sockets import answer_to, connection, head, reply_head, saying
from tests.support.waiting import eventually

ODD = '"n" : 1.0E+2,\r\n\t"s":"\\u00e9\\/é\\ud83d", "big":123456789012345678901234567890'
SEND = '\ufeff {"jsonrpc":"2.0", "id":1.0,"method":"SendMessage","params":{"message":{"messageId":"m",%s}}}\n'
TASK = {"task": {"id": "t1", "status": {"state": "TASK_STATE_WORKING"}}}

both_ways = pytest.mark.parametrize("who", ["caller", "local"])


def answering(body=b"{}", **options):
    return lambda request: web.Response(body=body, content_type="application/json", **options)


@both_ways
@pytest.mark.parametrize("padding", [0, 3 << 20])
async def test_bodies_pass_byte_for_byte(stubbed, who, padding):
    parts = f'"parts":[{{"data":{{{ODD}}}}},{{"text":"{"x" * padding}"}}]'
    sent, answer = (SEND % parts).encode(), f'{{ "result":{{"message":{{{parts}}}}} }}\n'.encode()
    scene = await stubbed(answering(answer))

    reply = await getattr(scene, who)().raw(sent, suffix="?a=%7e+&b").send()

    [seen] = scene.agent.seen
    added = rb',"metadata":\{"urn:aletheia:sender-identity:v1":\{[^}]*\}\}'
    assert (re.sub(added, b"", seen.body) if who == "local" else seen.body) == sent
    assert (seen.path, reply.body) == ("/?a=%7e+&b", answer)


@both_ways
async def test_the_agent_gets_the_callers_own_headers_and_no_others(stubbed, who):
    scene = await stubbed()
    request = getattr(scene, who)().request()
    kept = [("X-Two", "a"), ("X-Two", "b"), ("Cookie", "k=v"), ("Authorization", "Own é"), ("X-Empty", "")]
    hops = b"Connection: keep-alive, X-Hop", b"X-Hop: 1", b"Keep-Alive: 5", b"TE: trailers", b"Trailer: X"
    hops += b"Proxy-Authorization: Basic x", b"Accept-Encoding: gzip", b"Trust-User: 0x1", b"trust_caller: me"

    await answer_to(
        request.url, head(request, *hops, *(f"{k}: {v}".encode() for k, v in kept)) + request.body
    )

    [seen] = scene.agent.seen
    assert [pair for pair in seen.headers.items() if pair in kept] == kept
    assert (seen.headers["Accept-Encoding"], f"http://{seen.headers['Host']}") == (
        "identity",
        scene.agent.url,
    )
    assert {name.lower() for name in seen.headers if name not in dict(kept)} - {"x-request-id"} == {
        *("host", "accept-encoding", "content-length", "content-type", "a2a-version"),
        *("trust-caller", "trust-method", "trust-score"),
    }


@both_ways
@pytest.mark.parametrize("status", [b"200 Fine", b"202 Accepted", b"401 Who", b"418 Teapot", b"503 Busy"])
async def test_the_caller_gets_the_agents_status_and_headers(stubbed, who, status):
    kept = b"Set-Cookie: a=1\r\nSet-Cookie: b=2\r\nRetry-After: 7\r\nX-Text: caf\xc3\xa9\r\n"
    hops = b"Connection: close, X-Hop\r\nX-Hop: 1\r\nKeep-Alive: 5\r\nTrust-Refusal: REPLAYED\r\n"
    scene = await stubbed(saying(b"HTTP/1.1 %b\r\n%b%b\r\n{}" % (status, kept, hops)))
    request = getattr(scene, who)().request()

    reply = await answer_to(request.url, head(request) + request.body)

    assert reply.startswith(b"HTTP/1.1 %b\r\n" % status)
    assert kept in reply
    assert not re.search(rb"X-Hop|Keep-Alive|Trust-Refusal|Connection: close", reply)


@pytest.mark.parametrize("asked", [(), (b"Connection: close",)], ids=["kept open", "closed"])
async def test_a_usual_answer_has_the_headers_that_aiohttp_gives_any_other(stubbed, asked):
    """A 200 takes a shorter way through the listener than a 202."""
    statuses = iter((200, 202))
    scene = await stubbed(lambda _: web.json_response({}, status=next(statuses)), outbound=False)
    heads = []
    for request in scene.caller().request(), scene.caller().request():
        _, *lines = (await answer_to(request.url, head(request, *asked) + request.body)).split(b"\r\n")
        heads.append(
            sorted(re.sub(rb"(?i)^(date|x-request-id|trust-proof):.*", rb"\1", each) for each in lines)
        )

    assert heads[0] == heads[1]
    assert (b"Connection: close" in heads[0]) == bool(asked)


async def test_one_callers_cookie_never_goes_with_anothers_call(stubbed):
    scene = await stubbed(answering(headers={"Set-Cookie": "session=alice"}))
    await scene.inbound.reload({"agents": {"hotels": {"url": f"http://localhost:{scene.agent.port}"}}})

    assert (await scene.local("alice").send()).headers["Set-Cookie"] == "session=alice"
    await scene.local("bob").send()

    assert [seen.headers.get("Cookie") for seen in scene.agent.seen] == [None, None]


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_a_redirect_is_passed_on_and_not_followed(stubbed, status):
    scene = await stubbed(answering(status=status, headers={"Location": "/elsewhere"}))

    reply = await scene.local().send()

    assert (reply.status, len(scene.agent.seen)) == (status, 1)
    assert reply.headers["Location"] == scene.via() + "elsewhere"


@pytest.mark.parametrize("operation", ["send", "get", "delete_push"])
@pytest.mark.parametrize("said", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"])
async def test_a_call_whose_connection_breaks_is_not_sent_again(stubbed, operation, said):
    """On a reused connection, where HTTP clients repeat a GET or a DELETE by themselves."""
    scene = await stubbed(lambda request: TASK)
    alice = scene.local(binding="HTTP+JSON")
    await alice.send()
    scene.agent.handler = saying(said)

    reply = await alice.call(operation, "t1")

    assert (reply.status, reply.refusal, len(scene.agent.seen)) == (502, "OUTCOME_UNKNOWN", 2)


async def test_an_idle_connection_is_reused_and_the_agent_may_close_it(stubbed):
    transports = []
    scene = await stubbed(lambda request: transports.append(request.transport) or TASK, outbound=False)

    for _ in range(10):
        assert [(await scene.caller().send()).status for _ in range(2)] == [200, 200]
        transports[-1].close()

    assert 10 <= len(set(transports)) < 20


async def test_the_proxy_closes_an_idle_connection_before_an_agent_would(stubbed):
    """A call that raced the agent's own close would be lost, and could not be sent again."""
    transports = []
    scene = await stubbed(lambda request: transports.append(request.transport) or TASK, outbound=False)

    await scene.caller().send()
    await asyncio.sleep(2)  # gunicorn's patience, the shortest in common use
    await scene.caller().send()

    assert transports[0] is not transports[1]


@both_ways
async def test_expect_100_continue(stubbed, who):
    scene = await stubbed()
    request = getattr(scene, who)().request()

    async with connection(request.url) as (reader, writer):
        writer.write(head(request, b"Expect: 100-continue"))
        assert await reply_head(reader) == b"HTTP/1.1 100 Continue\r\n\r\n"
        writer.write(request.body)
        assert (await reply_head(reader)).startswith(b"HTTP/1.1 200 OK")

    assert "Expect" not in scene.agent.seen[0].headers


FRAMINGS = {
    "chunked": lambda r: (
        head(r, b"Transfer-Encoding: chunked", sized=False)
        + b"".join(b"1;x=y\r\n%c\r\n" % byte for byte in r.body)
        + b"0\r\nTrust-User: 0x1\r\n\r\n"
    ),
    "HTTP/1.0": lambda r: head(r).replace(b"HTTP/1.1", b"HTTP/1.0") + r.body,
    "Java's offer of HTTP/2": lambda r: (
        head(r, b"Connection: Upgrade, HTTP2-Settings", b"Upgrade: h2c", b"HTTP2-Settings: AAMAAABk") + r.body
    ),
    "a long token": lambda r: head(r, b"Authorization: Own " + b"x" * 20_000) + r.body,
    "an absolute target": lambda r: head(r).replace(b"/agents/hotels/", r.url.encode(), 1) + r.body,
}


@pytest.mark.parametrize("framed", FRAMINGS.values(), ids=FRAMINGS)
async def test_what_ordinary_http_clients_send_is_accepted(stubbed, framed):
    scene = await stubbed(outbound=False)
    request = scene.caller().request()

    assert (await answer_to(request.url, framed(request)))[9:12] == b"200"

    [seen] = scene.agent.seen
    assert seen.body == request.body
    assert not any(name in seen.headers for name in ("Upgrade", "HTTP2-Settings", "Trust-User"))


async def test_a_caller_that_leaves_a_get_closes_the_agents_connection(stubbed):
    transports = []
    scene = await stubbed(lambda _: {"task": {"id": "t1"}})
    request = scene.local().request("get", (await scene.local().send()).task)
    scene.agent.handler = lambda request: transports.append(request.transport) or asyncio.Event().wait()

    async with connection(request.url) as (_, writer):
        writer.write(head(request) + request.body)
        await eventually(lambda: transports)

    await eventually(transports[0].is_closing)


OK = b"HTTP/1.1 200 OK\r\n"
BAD_ANSWERS = {
    "not HTTP": b"SSH-2.0-OpenSSH\r\n\r\n",
    "a page": OK + b"Content-Type: text/html\r\n\r\n<html>",
    "nothing": OK + b"\r\n",
    "a batch": OK + b"\r\n[]",
    "a Latin-1 header name": OK + b"X-Caf\xe9: 1\r\n\r\n{}",
    "a control character": OK + b"X-Text: a\x01b\r\n\r\n{}",
    "a control character in a stream's header": OK + b"Content-Type: text/event-stream\r\nX: \x7f\r\n\r\n",
    "a switch of protocols": b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
}


@pytest.mark.parametrize("said", BAD_ANSWERS.values(), ids=BAD_ANSWERS)
async def test_an_answer_that_cannot_be_passed_on_is_blamed_on_the_agent(stubbed, said):
    scene = await stubbed(saying(said))
    request = scene.local().request()

    assert (await answer_to(request.url, head(request) + request.body)).startswith(
        b"HTTP/1.1 502 INVALID_AGENT_RESPONSE"
    )


ODD_ANSWERS = {
    "early hints": b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK + b"\r\n{}",
    "no phrase": b"HTTP/1.1 200\r\n\r\n{}",
    "a Latin-1 phrase": b"HTTP/1.1 200 Tr\xe8s bien\r\n\r\n{}",
    "a control character in the phrase": b"HTTP/1.1 200 O\x01K\r\n\r\n{}",
    "a number past a double": OK + b'\r\n{"result":{"n":%b}}' % (b"9" * 400),
}


@pytest.mark.parametrize("said", ODD_ANSWERS.values(), ids=ODD_ANSWERS)
async def test_an_odd_answer_that_clients_can_read_passes(stubbed, said):
    scene = await stubbed(saying(said))

    reply = await scene.local().send()

    assert (reply.status, reply.body) == (200, said.rpartition(b"\r\n")[2])
