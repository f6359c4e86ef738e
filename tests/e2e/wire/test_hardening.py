"""Abuse, in bounded amounts. Each gets a refusal, and honest callers are still served."""

import asyncio
import copy
import json
import socket
import sqlite3
import threading
from contextlib import AsyncExitStack, closing

import psutil
import pytest
from aiohttp import web

from a2a_proxy.crypto import delegation, envelope
from a2a_proxy.telemetry import refusals
from tests.e2e.wire.sockets import answer_to, connection, head
from tests.support.caller import ENVELOPE, UNSIGNED
from tests.support.stub import MESSAGE, stream
from tests.support.waiting import eventually
from tests.support.wallet import Wallet

MIB = 1 << 20


@pytest.fixture
async def target(stubbed):
    """An inbound proxy as a process. Afterwards it must still serve, and have logged no error."""
    scene = await stubbed(outbound=False, process=True, limits={"buffered": "32MiB"})
    scene.process = psutil.Process(scene.inbound.runner.process.pid)
    yield scene
    scene.agent.handler = lambda request: MESSAGE
    await honest(scene)
    await scene.inbound.stop()
    assert not [line for line in scene.inbound.logs if line.get("level", "error") == "error"]


async def honest(scene):
    assert (await scene.caller().send()).result == MESSAGE["message"]


def with_data(caller, data):
    return caller.raw(caller.request(parts=[{"data": "DATA"}]).body.replace(b'"DATA"', data))


async def test_costly_json_from_strangers(target):
    stranger, before = target.caller(sign=UNSIGNED), target.process.memory_info().rss

    for data, refusal in [
        (b"[" * (15 * MIB), "TOO_LARGE"),
        (b'{"a":' * (3 * MIB), "TOO_LARGE"),
        (b"[%b[]]" % (b"[]," * (5 * MIB)), "TOO_LARGE"),
        (b'"' * (15 * MIB), "MALFORMED_REQUEST"),
        (b"9" * (15 * MIB), "SIGNATURE_REQUIRED"),
        (b"1e" + b"9" * (15 * MIB), "SIGNATURE_REQUIRED"),
        (b'"%b"' % (b"\\\\" * (7 * MIB)), "SIGNATURE_REQUIRED"),
        (b" " * (17 * MIB), "TOO_LARGE"),
    ]:
        reply, _ = await asyncio.gather(with_data(stranger, data).send(), honest(target))
        assert reply.refusal == refusal
    assert target.process.memory_info().rss - before < 200 * MIB


async def test_a_deep_answer_after_a_delegation(target):
    """The wallet library raises Python's recursion limit past what the C stack holds."""
    alice = target.caller()
    assert (await alice.send(delegation=Wallet().delegate(alice.did))).status == 200
    target.agent.handler = lambda request: web.Response(body=b"[" * MIB)

    assert (await alice.send()).refusal == "INVALID_AGENT_RESPONSE"


async def test_slow_senders_hold_no_more_than_limits_buffered(target):
    large, before = with_data(target.caller(sign=UNSIGNED), bytes(4 * MIB)), target.process.memory_info().rss

    async with AsyncExitStack() as stack:
        for sent in [b"POST / HTTP/1.1\r\nX: ", head(large) + b"{"] * 100 + [
            head(large) + large.body[:-1]
        ] * 40:
            _, writer = await stack.enter_async_context(connection(target.url))
            writer.write(sent)
            await writer.drain()
        await target.inbound.logged(event="call", outcome="OVERLOADED")
        await honest(target)
        assert await target.inbound.metric("a2a_proxy_buffered_bytes") < 33 * MIB
        assert target.process.memory_info().rss - before < 100 * MIB  # of 160 that were sent


async def test_a_flood_that_fails_authentication_stores_nothing_but_counters_and_short_lists(target):
    def forged(n):
        claimed = target.caller(f"stranger {n}").did
        stale, elsewhere = target.caller(f"stranger {n}"), target.caller(f"stranger {n}")
        stale.clock_error, elsewhere.audience = -1000, claimed
        impostors = [target.caller("eve", did=claimed, **how) for how in ({}, {"sign": ENVELOPE})]
        callers = target.caller(sign=UNSIGNED), stale, elsewhere, *impostors
        return [caller.request(context=f"context {n}") for caller in callers]

    def stored():
        with closing(sqlite3.connect(target.inbound.directory / "a2a-proxy.db")) as store:
            kinds = {key.partition(":")[0] for (key,) in store.execute("SELECT key FROM state")}
            return kinds, store.execute("SELECT count(*) FROM receipts").fetchone()[0]

    for n in range(0, 100, 10):
        replies = await asyncio.gather(*(r.send() for each in range(n, n + 10) for r in forged(each)))
        assert {reply.status for reply in replies} == {401}

    assert (await target.inbound.admin("/api/stats")).json["refused"] == 500
    kinds, receipts = stored()
    assert (kinds - {"probe", "clock", "refusals"}, receipts, target.agent.seen) == ({"stats"}, 0, [])
    assert (await target.inbound.admin("/api/refusals")).json["total"] == 4 * refusals.ROOM


async def test_bytes_that_are_not_http_get_a_400_and_no_error_in_the_log(target):
    request = target.caller().request()

    for sent in [
        b"\x16\x03\x01\x02\x00\r\n\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        head(request, b"Transfer-Encoding: chunked"),
        head(request, b"Content-Length: 1"),
        head(request, b"Transfer-Encoding: chunked", sized=False) + b"zz\r\n",
        head(request, b"X: a\x00b"),
        head(request, b"X\xff: a"),
        head(request, b"X : a"),
        head(request, b"X: " + b"a" * 40_000),
        b"GET http://[/ HTTP/1.1\r\nHost: a\r\n\r\n",
        b"GET http://a:99999/ HTTP/1.1\r\nHost: a\r\n\r\n",
    ]:
        assert (await answer_to(target.url, sent))[9:11] == b"40", sent[:200]
    assert target.agent.seen == []


TEXTS = [
    b"",
    b"\xff\xfe",
    "²é\u2028".encode(),
    b"%",
    b"%ff%00%0d%0a",
    b"[",
    b"-1",
    b"1e999",
    b"9" * 5000,
    b"a\tb",
]
HEADERS = "Host Origin A2A-Version A2A-Extensions Content-Type Content-Encoding Accept Authorization Cookie"
HEADERS += " Connection Expect X-Request-Id Traceparent Trust-Proof Trust-Token Trust-Scope Trust-Delegation"
HEADERS += " Trust-Timeout Trust-Target"
TARGETS = ["ODD", "?ODD", "?A2A-Version=ODD", "rest/tasks/ODD", "rest/ODD/tasks", "rest/tasks?pageSize=ODD"]
TARGETS += [
    "rest/tasks?pageToken=ODD",
    "rest/tasks?contextId=ODD",
    ".well-known/agent-card.json?A2A-Version=ODD",
]


@pytest.mark.parametrize("who", ["caller", "local"])
async def test_odd_bytes_in_any_header_or_url_are_never_a_fault(stubbed, who):
    scene = await stubbed(hotels={"callers": {"accept": ["proof", "anonymous"]}})
    caller, statuses = getattr(scene, who)(), set()
    caller.sign = UNSIGNED

    for text in TEXTS:
        sent = []
        for name in HEADERS.split():
            request = caller.request(headers={name: "ODD"})
            sent.append(head(request).replace(b"ODD", text) + request.body)
        for each in TARGETS:
            request = caller.raw(b"", "GET", each)
            sent.append(head(request).replace(b"ODD", text))
        statuses |= {(await answer_to(request.url, data))[9:12] for data in sent}

    assert {b"200", b"400"} <= statuses
    assert b"500" not in statuses


VALUES = ["null", "true", "-1", "1e999", "9" * 400, '""', r'"\ud800"', r'"\u0000\r\n"', "[[]]", '{"":{}}']


def places(value):
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, member in members:
        yield value, key
        yield from places(member)


@pytest.mark.parametrize("who", ["caller", "local"])
async def test_any_value_in_any_field_is_never_a_fault(stubbed, who):
    skills = {"book": {"delegation": {"scope": "booking", "price": "0.01 USD"}}}
    scene = await stubbed(hotels={"skills": skills, "webhooks": {"allow": ["*"]}})
    caller, refusals = getattr(scene, who)(), set()
    grant = Wallet().delegate(caller.did, limit="99 USD")
    options = {"skill": "book", "delegation": grant, "context": "c1", "webhook": "https://example.com/"}
    document = json.loads(scene.caller(sign=("proof", "aletheia")).request(**options).body)
    assert {envelope.KEY, delegation.KEY} < set(document["params"]["message"]["metadata"])

    for holder, key in places(document):
        usual, holder[key] = holder[key], "ODD"
        requests = [caller.raw(json.dumps(document).replace('"ODD"', value).encode()) for value in VALUES]
        refusals |= {reply.refusal for reply in await asyncio.gather(*(each.send() for each in requests))}
        holder[key] = usual

    assert {None, "MALFORMED_REQUEST", "DELEGATION_INVALID"} <= refusals
    assert "INTERNAL_ERROR" not in refusals


TASK = {"id": "t1", "contextId": "c1", "status": {"state": 2, "message": {"referenceTaskIds": ["t2"]}}}


@pytest.mark.parametrize("operation", ["send", "stream", "list", "extended_card"])
async def test_any_value_in_any_field_of_an_answer_is_never_a_fault(stubbed, operation):
    scene, refusals = await stubbed(), set()
    page = {"tasks": [dict(TASK)], "nextPageToken": "", "totalSize": 1}
    card = scene.agent.card | {"supportedInterfaces": scene.agent.card["supportedInterfaces"][:1]}
    document = {"result": copy.deepcopy({"list": page, "extended_card": card}.get(operation, {"task": TASK}))}

    def answering(request):
        body = json.dumps(document).replace('"ODD"', request.headers["X-Value"]).encode()
        return stream(request, b"data: %b\n\n" % body) if operation == "stream" else web.Response(body=body)

    scene.agent.handler = answering
    for holder, key in places(document):
        usual, holder[key] = holder[key], "ODD"
        calls = (scene.local().call(operation, headers={"X-Value": value}) for value in VALUES)
        refusals |= {reply.refusal for reply in await asyncio.gather(*calls)}
        holder[key] = usual

    assert None in refusals
    assert refusals <= {None, "INVALID_AGENT_RESPONSE", "AGENT_NOT_FOUND"}


async def test_a_flood_of_unknown_did_web_names(stubbed, monkeypatch):
    """The stub resolver hangs, as a stranger's name server can. No name reaches a real one."""
    asked, answering, real = [], threading.Event(), socket.getaddrinfo

    def resolver(host, *arguments, **options):
        if not host.endswith(".invalid"):
            return real(host, *arguments, **options)
        asked.append(host)
        answering.wait(60)
        raise socket.gaierror(socket.EAI_NONAME, "no such name")

    async def flood(names):
        callers = [scene.caller("eve", did=f"did:web:{name}.invalid") for name in names]
        return {reply.refusal for reply in await asyncio.gather(*(caller.send() for caller in callers))}

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    scene = await stubbed(outbound=False)
    await scene.inbound.reload({"registry": {"timeout": "200ms"}, "limits": {"connect": "200ms"}})
    try:
        for wave in range(6):
            refusals, _ = await asyncio.gather(flood(f"{wave}-{n}" for n in range(100)), honest(scene))
            assert refusals <= {"DID_RESOLUTION_FAILED", "OVERLOADED"}
    finally:
        answering.set()

    assert await flood(["last", "last"]) | await flood(["last"]) == {"DID_RESOLUTION_FAILED"}
    await eventually(lambda: "last.invalid" in asked)
    assert asked.count("last.invalid") == 1  # a failure is remembered
    assert len(asked) < 200  # lookups that nobody waits for any more do not queue up
