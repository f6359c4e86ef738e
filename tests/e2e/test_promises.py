"""The ten promises of docs/security.md, a test each. tests/e2e/trust has their many cases."""

import asyncio
import json
from collections import Counter
from dataclasses import replace

from aiohttp import web

from a2a_proxy.crypto import chain, envelope, jws
from a2a_proxy.directory.dids import MAX_FETCHES
from a2a_proxy.store.sqlite.store import SqliteStore
from tests.e2e.policy.chains import ANN, BEN, carrying, chain_of
from tests.e2e.policy.issuer import Issuer
from tests.support.caller import BOTH, ENVELOPE, UNSIGNED
from tests.support.exchange import fetch
from tests.support.names import did, identity
from tests.support.redis import RedisServer
from tests.support.registry import Registry
from tests.support.stub import Stub
from tests.support.waiting import eventually

# No JSON library writes these back as they are.
ODD_VALUES = (
    b'{ "z":1.0,\t"a":[1e400,-0,12345678901234567890123], "2":"\\u00e9\xc3\xa9\\ud800\\/" ,"1":1E+2 }'
)
ODD_REQUEST = (
    b'{"params" : {"message":{"parts":[{"data":%b}],\r\n"role":"ROLE_USER","message_id":"m"}},'
    b'"method":"SendMessage","id":1,"jsonrpc":"2.0"}\n' % ODD_VALUES
)
ODD_REPLY = b' {"result":{"message":{"parts":[{"data":%b}]}},\n"id":1,"jsonrpc":"2.0"}' % ODD_VALUES


async def test_transparent(stage, start):
    agent = await start(Stub(lambda _: web.Response(body=ODD_REPLY, content_type="application/json")))
    scene = await stage(agent=agent)

    direct = await scene.caller().raw(ODD_REQUEST).send()
    through_both = await scene.local().raw(ODD_REQUEST).send()

    assert direct.body == through_both.body == ODD_REPLY
    untouched, signed = agent.seen
    assert untouched.body == ODD_REQUEST
    assert ODD_VALUES in signed.body
    arrived = signed.json
    assert list(arrived["params"]["message"].pop("metadata")) == [envelope.KEY]
    assert json.dumps(arrived) == json.dumps(json.loads(ODD_REQUEST))


async def test_default_deny(scene):
    rpc, rest = scene.caller(), scene.caller(binding="HTTP+JSON")
    good = rpc.request().body
    unclear = {
        "an unknown method": rpc.raw(good.replace(b"SendMessage", b"DropTables")),
        "a batch": rpc.raw(b"[%b]" % good),
        "a duplicate key": rpc.raw(good.replace(b'"id": 1', b'"method": "ListTasks", "id": 1')),
        "both spellings": rpc.request(context="mine", context_id="theirs"),
        "a case variant": rpc.request(TaskId="theirs"),
        "another version": rpc.request(headers={"A2A-Version": "2.0"}),
        "two readings": rpc.request("get_push", "mine", headers={"A2A-Version": "0.3"}),
        "another charset": rpc.request(headers={"Content-Type": "application/json; charset=utf-7"}),
        "an unknown path": rest.raw(b"", "GET", "/admin"),
        "an encoded path": rest.raw(rest.request().body, "POST", "/message%3Asend"),
        "no credential": scene.caller(sign=UNSIGNED).request(),
    }

    admitted = [name for name, request in unclear.items() if not (await request.send()).refusal]

    assert (admitted, scene.agent.seen) == ([], [])
    assert (await rpc.raw(good).send()).state == "completed"


async def test_absent_is_not_invalid(stage):
    scene = await stage(hotels={"callers": {"accept": ["proof", "aletheia", "anonymous"]}})
    junk_proof = {"Trust-Proof": "junk"}

    bad = [
        await scene.caller(sign=UNSIGNED).send(headers=junk_proof),
        await scene.caller(sign=ENVELOPE).send(headers=junk_proof),
        await scene.caller(sign=UNSIGNED).send(metadata={envelope.KEY: {}}),
        await scene.caller(sign=BOTH).send(metadata={envelope.KEY: {}}),
    ]
    absent = await scene.caller(sign=UNSIGNED).send()

    assert [reply.refusal for reply in bad] == ["SIGNATURE_INVALID"] * 4
    assert absent.state == "completed"
    assert [seen.headers["Trust-Method"] for seen in scene.agent.seen] == ["anonymous"]


async def test_once(stage, start, each_store, tmp_path):
    scene = await stage(store=each_store or f"sqlite:///{tmp_path}/shared.db", outbound=False)
    replica = await start(scene.inbound.replica())

    for sign in (BOTH, ENVELOPE):
        here = scene.caller(sign=sign).request()
        there = replace(here, url=replica.url("hotels"))
        replies = await asyncio.gather(*(request.send() for request in [here, there] * 10))

        assert Counter(reply.refusal for reply in replies) == {None: 1, "REPLAYED": 19}
    assert len(scene.agent.seen) == 2


async def test_yours_only(scene):
    alice, bob = scene.local("alice"), scene.local("bob")
    hers = await alice.send("hold", wait=False)

    attempts = [
        await bob.call("get", hers.task),
        await bob.call("cancel", hers.task),
        await bob.send(context=hers.context),
    ]

    assert [reply.refusal for reply in attempts] == ["TASK_NOT_FOUND"] * 3
    assert len(scene.agent.seen) == 1
    assert (await bob.call("list")).result["tasks"] == []
    assert (await alice.call("cancel", hers.task)).state == "canceled"


async def test_on_record(stage, monkeypatch):
    """Writes of receipts are slowed down, so an answer that did not wait for its own would overtake it."""
    append = SqliteStore.append

    async def slowly(*arguments):
        await asyncio.sleep(0.3)
        return await append(*arguments)

    monkeypatch.setattr(SqliteStore, "append", slowly)
    scene = await stage()

    async def on_record(proxy, reply):
        return [receipt["part"] for receipt in await proxy.receipts(task=reply.task)]

    for proxy, caller in ((scene.inbound, scene.caller()), (scene.outbound, scene.local())):
        assert await on_record(proxy, await caller.send()) == ["answer"]
        async with caller.request("stream", text="hold").open() as stream:
            await stream.next_event()
            assert await on_record(proxy, stream) == ["open"]
            await scene.agent.release()
            while "COMPLETED" not in json.dumps(await stream.next_event()):
                pass
            assert await on_record(proxy, stream) == ["seal", "open"]


async def test_fail_closed(stage, start, tmp_path):
    registry = await start(Registry())
    registry.add(did("carol"))
    settings = {"registry": {"url": registry.url, "cache": "0s", "max_stale": "0s"}}
    with RedisServer(tmp_path) as redis:
        scene = await stage(store=redis.url, inbound=settings, outbound=False)
        carol = scene.caller("carol")

        async def is_refused_until(repair, reason):
            before = len(scene.agent.seen)
            reply = await carol.send()
            assert (reply.status, reply.refusal, len(scene.agent.seen)) == (503, reason, before)
            assert int(reply.headers["Retry-After"]) > 0
            repair()
            await eventually(admitted)

        async def admitted():
            return not (await carol.send()).refusal

        assert await admitted()
        redis.kill()
        await is_refused_until(redis.start, "STORE_UNAVAILABLE")
        registry.down = True
        await is_refused_until(lambda: setattr(registry, "down", False), "REGISTRY_UNAVAILABLE")
        await scene.inbound.stop()


async def test_never_twice(stage, start):
    """The agent hangs up on a connection that has served a call, which is when HTTP clients retry."""
    task = {"id": "t1", "contextId": "c1", "status": {"state": "TASK_STATE_WORKING"}}

    def handler(request):
        if "Hang-Up" in request.headers:
            request.transport.close()
        return {"task": task}

    agent = await start(Stub(handler))
    alice = (await stage(agent=agent)).local(binding="HTTP+JSON")

    for operation, about in (("send", None), ("get", "t1"), ("delete_push", "t1")):
        await alice.send()
        agent.seen.clear()
        reply = await alice.call(operation, about, headers={"Hang-Up": "now"})

        assert (reply.status, reply.refusal, len(agent.seen)) == (502, "OUTCOME_UNKNOWN", 1), operation


async def test_bounded(stage, start, tls):
    """What a stranger can grow: a body, calls in flight, did:web lookups, and label sets."""
    answering = asyncio.Event()

    async def stalls(_):
        await answering.wait()
        raise web.HTTPNotFound

    host = await start(Stub(stalls, tls=tls))
    network = {"allow": ["127.0.0.0/8"], "ca_file": str(tls.ca_file)}
    limits = {"body": "64KiB", "connect": "1m"}
    settings = {"limits": limits, "network": network, "registry": {"timeout": "2m"}}
    scene = await stage(inbound=settings, outbound=False)

    def stranger(n):
        return scene.caller("mallory", did=f"did:web:localhost%3A{host.port}:{n}").send()

    async def series():
        lines = (await scene.inbound.admin("/metrics")).body.splitlines()
        return {line.rpartition(b" ")[0] for line in lines if line.startswith(b"a2a_proxy_call")}

    async def vary(n):
        await scene.caller(f"stranger {n}").send(skill=f"skill-{n}", context=f"context-{n}")
        await scene.caller().request(edit=lambda body: body.update(method=f"Method{n}")).send()
        await fetch(f"{scene.inbound.inbound_url}/agents/{n}", headers={"Host": f"host-{n}"})

    assert (await scene.caller().send("x" * 65_536)).refusal == "TOO_LARGE"

    await vary(0)
    known = await series()
    await asyncio.gather(*map(vary, range(1, 6)))
    assert await series() == known

    waiting = asyncio.gather(*map(stranger, range(MAX_FETCHES)))
    await eventually(lambda: len(host.seen) == MAX_FETCHES)
    assert (await asyncio.wait_for(stranger("one-more"), 20)).refusal == "OVERLOADED"
    assert (await scene.caller().send()).state == "completed"
    await scene.inbound.reload({"limits": {"calls": MAX_FETCHES}})
    assert (await scene.caller().send()).refusal == "OVERLOADED"
    answering.set()
    assert {reply.refusal for reply in await waiting} == {"DID_RESOLUTION_FAILED"}


async def test_for_whom(stage, start):
    issuer = await start(Issuer())
    callers = {"accept": ["proof", "jwt"], "jwt": issuer.settings | {"users": True}}
    scene = await stage(hotels={"callers": callers, "users": {"vouched_by": did("front")}}, outbound=False)
    true = chain_of("front", "alice", to=scene.did, scope=["read"])

    async def told(made=None, **headers):
        request = scene.caller(headers=headers).request()
        reply = await (carrying(request, made) if made else request).send()
        return reply.refusal or scene.agent.seen[-1].headers.get("Trust-User")

    def with_last_link(**claims):
        """alice signs whatever she likes, and her proof covers it."""
        last = jws.sign(identity("alice").key, chain.LINK, true.links[1].claims | claims)
        return replace(true, text=true.links[0].token + chain.SEPARATOR + last)

    assert await told(Authorization=f"Bearer {issuer.token()}") == f"jwt:{issuer.url}#ann"
    assert await told(true) == await told(with_last_link(scope="")) == ANN
    assert await told() is await told(**{"Trust-User": ANN}) is None
    assert await told(chain_of("alice", to=scene.did)) is None
    for false in (
        chain_of(identity("alice", did("front")), "alice", to=scene.did),
        with_last_link(sub=BEN),
        with_last_link(scope="read write"),
        with_last_link(exp=true.expires + 1),
    ):
        assert await told(false) == "USER_INVALID"
