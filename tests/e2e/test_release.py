"""The last release runs beside this code: as its caller, as its callee, and as a replica on one store."""

import asyncio
import json
import subprocess
import sys
from dataclasses import replace

import grpc
import pytest

from a2a_proxy.crypto import envelope
from tests.e2e.matrix.block_rules import without_waits
from tests.e2e.matrix.caller_rules import KEYS, PRICED
from tests.e2e.trust.audit import exported, receipts
from tests.e2e.wire.rpc import DONE, WORKING, Channel, GrpcStub
from tests.support import release
from tests.support.agent import Agent
from tests.support.caller import BOTH, UNSIGNED, Caller
from tests.support.client import Client, state
from tests.support.leaks import readable
from tests.support.names import PAIRS, did
from tests.support.proxy import Proxy
from tests.support.redis import RedisServer
from tests.support.wallet import Wallet

pytestmark = pytest.mark.skipif(not release.is_available(), reason="the release is in git's history")

ALICE = {"did": did("alice"), "trust_score": 90}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return release.unpack(tmp_path_factory.mktemp("release"))


async def released_command(released, *arguments):
    command = [sys.executable, "-m", "a2a_proxy", *map(str, arguments)]
    return await asyncio.to_thread(subprocess.check_output, command, env=released, text=True)


@pytest.mark.parametrize("old", ["caller", "callee"])
async def test_across_the_network(start, tmp_path, released, old):
    async def failing(context):
        await context.write(WORKING)
        await context.write(DONE)
        await context.abort(grpc.StatusCode.INTERNAL, "after the end")

    agent, rooms = await start(Agent()), await start(GrpcStub(failing))
    (key := tmp_path / "key").write_text("ann-s3cret")
    by_key = {"callers": {"accept": ["proof", "api_key"], "api_key": KEYS | {"in": "query"}}}
    served = {
        "hotels": {"url": agent.url},
        "keyed": {"url": agent.url, **by_key},
        "rooms": {"url": rooms.url},
    }

    def proxy(role, config, registry):
        environment = released if role == old else None
        return start(Proxy(tmp_path, config, registry=registry, grpc=True, environment=environment))

    callee = await proxy("callee", {"agents": served}, [ALICE])
    peers = [{"did": did(name), "url": callee.url(name), "capabilities": [name]} for name in served]
    in_query = {did("keyed"): {"api_key": {"file": str(key), "in": "query"}}}
    targets = {"require_proof": True, "credentials": in_query}
    caller = await proxy("caller", {"agents": {"alice": {"targets": targets}}}, peers)

    for pair in PAIRS:
        alice = await start(Client(caller.via("alice", "/capability/hotels/"), *pair))
        asked = [event async for event in alice.stream("ask")][-1].status_update
        assert state(await alice.send("done", task_id=asked.task_id)) == "completed", pair
        with pytest.raises(Exception, match="not found"):
            await alice.get("unknown")
    for binding in ("JSONRPC", "HTTP+JSON"):
        keyed = Caller("alice", caller.via("alice", f"/did/{did('keyed')}/"), binding=binding, sign=UNSIGNED)
        reply = await keyed.send()
        assert (reply.state, reply.info["responseVerified"]) == ("completed", True)
    channel = await start(Channel(caller, "outbound", metadata={"trust-target": f"/did/{did('rooms')}"}))
    ended = await channel.call("SendStreamingMessage")
    assert (ended.code, ended.details, ended.messages) == ("INTERNAL", "after the end", [WORKING, DONE])

    files = [(await exported(each))[0] for each in (caller, callee)]
    assert "s3cret" not in readable(files[old == "caller"].read_text())
    for file in files:
        await released_command(released, "receipts", "verify", file)
    steps = (await receipts("replay", *files, "--task", asked.task_id, "--json")).splitlines()
    assert steps and all(step["send"] and step["receive"] for step in map(json.loads, steps))


@pytest.mark.slow
async def test_sign_auto_gives_the_release_an_envelope(start, tmp_path, released):
    agent = await start(Agent())
    callee = await start(Proxy(tmp_path, {"agents": {"hotels": {"url": agent.url}}}, environment=released))
    config = {"agents": {"alice": {"targets": {"sign": "auto", "require_proof": True}}}}
    caller = await start(
        Proxy(tmp_path, config, registry=[{"did": did("hotels"), "url": callee.url("hotels")}])
    )

    reply = await Caller("alice", caller.via("alice", f"/did/{did('hotels')}/"), sign=UNSIGNED).send()

    assert (reply.state, reply.info["responseVerified"]) == ("completed", True)
    assert envelope.KEY in agent.seen[0].json["params"]["message"]["metadata"]


@pytest.mark.parametrize("store", ["sqlite", "redis"])
async def test_as_replicas_on_one_store(start, tmp_path, released, store):
    """Redis has the released ACL. Each proxy is both a gateway and an outbound listener."""
    hotels, spare = await start(Agent()), await start(Agent("spare"))
    peers = [
        {"did": did(name), "url": agent.url, "capabilities": ["booking"], "trust_score": score}
        for name, agent, score in (("hotels", hotels, 90), ("spare", spare, 50))
    ]
    agents = {"gate": {"gateway": True, **PRICED}, "alice": {"targets": {}}}
    with RedisServer(tmp_path) as redis:
        redis.add_documented_user(release.file("docs/storage.md"))
        urls = {
            "redis": f"redis://a2a-proxy:PASSWORD@{redis.address}",
            "sqlite": f"sqlite:///{tmp_path}/shared.db",
        }
        config = {"agents": agents, "store": urls[store], "store_prefix": "a2a"}
        new = await start(Proxy(tmp_path, config, registry=peers))
        old = await start(Proxy(tmp_path, config, registry=peers, environment=released))

        def outside(proxy, name="alice"):
            return Caller(name, proxy.url("gate") + "/capability/booking/", did("gate"), sign=BOTH)

        def inside(proxy, scope):
            base = proxy.via("alice", "/capability/booking/")
            return Caller("alice", base, sign=UNSIGNED, headers={"Trust-Scope": scope})

        for first, second in ((old, new), (new, old)):
            grant, scope = Wallet().delegate(did("alice"), limit="1 USD"), first.inbound_url
            request = outside(first).request(text="ask", delegation=grant)
            task, scoped = (await request.send()).task, await inside(first, scope).send("ask")
            await set_scores(peers, (old, new), spare=99)

            copy = replace(request, url=request.url.replace(first.inbound_url, second.inbound_url))
            assert (await copy.send()).refusal == "REPLAYED"
            assert (await outside(second).call("get", task)).state == "input-required"
            assert (await outside(second, "bob").call("get", task)).refusal == "TASK_NOT_FOUND"
            assert (await outside(second).send(delegation=grant)).refusal == "SPEND_LIMIT_EXCEEDED"
            assert (await inside(second, scope).send("done")).task == scoped.task
            await set_scores(peers, (old, new), spare=50)

        assert spare.seen == []
        with without_waits():
            await new.admin("/api/blocks", "POST", json={"who": "key:acme"})
        revocation = {"user": Wallet("ann").address}
        await new.admin("/api/revocations", "POST", json=revocation)
        grant = Wallet("ann").delegate(did("alice"), limit="1 USD")
        assert (await outside(old).send(delegation=grant)).refusal == "DELEGATION_REVOKED"

        file, by_new = await exported(new)
        file.write_text(await released_command(released, "receipts", "export", "-c", old.path))
        await released_command(released, "receipts", "verify", file)
        assert file.read_text().count('"type":"receipt"') == len(by_new) == 17
        for proxy in (old, new):
            await proxy.stop()


async def set_scores(peers, proxies, spare):
    """With the better score, the spare agent would get any call that is not tied to the other."""
    peers[1]["trust_score"] = spare
    for proxy in proxies:
        await proxy.reload()
