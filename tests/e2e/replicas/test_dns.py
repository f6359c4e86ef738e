"""With `dns+`, each address of a name is a replica."""

import socket
from ipaddress import ip_address

import pytest
import redis
from cryptography import x509

from a2a_proxy.pipeline.replicas import members
from a2a_proxy.server import replica_monitor
from tests.support.agent import Agent
from tests.support.client import Client, state
from tests.support.ports import free_port
from tests.support.replicas import NAME, Dns, Pod, holder, states
from tests.support.tls import Tls
from tests.support.tls_agent import TlsAgent
from tests.support.waiting import eventually

ADDRESSES = ("127.0.0.2", "127.0.0.3", "127.0.0.4")


@pytest.fixture(autouse=True)
def quick_lookups(monkeypatch):
    monkeypatch.setattr(replica_monitor, "TICK_SECONDS", 0.02)
    monkeypatch.setattr(members.ReplicaSet.refresh, "__defaults__", (0,))


@pytest.fixture
def dns(monkeypatch):
    return Dns(monkeypatch, *ADDRESSES)


async def in_pods(start, agents, scheme="http"):
    """Puts each agent at an address of its own. Their cards name a Service and a gRPC port on localhost."""
    port, grpc_port = free_port(), free_port()
    for address, agent in zip(ADDRESSES, agents, strict=False):
        plain = agent.port, int(agent.grpc_address.rpartition(":")[2])
        inner = (agent.tls_port, agent.grpc_tls_port) if scheme == "https" else plain
        await start(Pod(address, dict(zip((port, grpc_port), inner, strict=True))))
        for each in agent.card.supported_interfaces:
            is_grpc = each.protocol_binding == "GRPC"
            each.url = f"localhost:{grpc_port}" if is_grpc else each.url.replace(agent.url, "http://hotels")
    return f"dns+{scheme}://{NAME}:{port}"


async def knows(proxy, *addresses):
    async def matches():
        return {name.partition(":")[0] for name in await states(proxy)} == set(addresses)

    await eventually(matches)


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_calls_reach_each_address_under_the_name(stage, start, dns, tmp_path, scheme):
    tls = Tls(tmp_path, [x509.DNSName(NAME)])
    agents = [await start(TlsAgent(tls) if scheme == "https" else Agent()) for _ in range(2)]
    del dns.addresses[2]
    hotels = {"url": await in_pods(start, agents, scheme), "callers": {"accept": ["anonymous"]}}
    trusting = {"network": {"ca_file": str(tls.ca_file)}}
    scene = await stage(agent=agents[0], hotels=hotels, inbound=trusting, outbound=False, grpc=True)

    for binding, method in (("JSONRPC", "POST"), ("GRPC", "GRPC")):
        client = await start(Client(scene.url, "1.0", binding))
        for _ in range(40):
            task = await client.send("ask")
            assert state(await client.send("done", task_id=task.id)) == "completed"
            if is_spread := all(any(each.method == method for each in agent.seen) for agent in agents):
                break
        assert is_spread
    requests = [each for each in (*agents[0].seen, *agents[0].card_fetches) if each.method != "GRPC"]
    assert {each.headers["Host"] for each in requests} == {hotels["url"].partition("://")[2]}


async def test_a_certificate_for_the_address_and_not_the_name_is_refused(stage, start, dns, tmp_path):
    tls = Tls(tmp_path, [x509.IPAddress(ip_address(ADDRESSES[0]))])
    agent, dns.addresses = await start(TlsAgent(tls)), ADDRESSES[:1]
    hotels, trusting = (
        {"url": await in_pods(start, [agent], "https")},
        {"network": {"ca_file": str(tls.ca_file)}},
    )
    scene = await stage(agent=agent, hotels=hotels, inbound=trusting, outbound=False)

    reply = await scene.caller().send()

    assert reply.refusal == "AGENT_UNREACHABLE" and "certificate" in reply.error["message"]
    assert not agent.card_fetches


async def test_pods_come_and_go_and_a_failed_lookup_keeps_the_last(
    replicated, agents, start, dns, monkeypatch
):
    dns.addresses = []
    scene = await replicated({"url": await in_pods(start, agents)})
    alice, proxy = scene.caller(), scene.inbound
    assert "has no address" in (await alice.send()).error["message"]

    dns.addresses = ADDRESSES[:1]
    await knows(proxy, ADDRESSES[0])
    begun = await alice.send("ask")
    dns.addresses = ADDRESSES[1:2]
    await knows(proxy, ADDRESSES[1])
    assert holder(agents, await alice.send()) is agents[1]
    assert (await alice.send("more", task=begun.task)).state == "input-required"  # The pod is stopping.

    proxy.logs.clear()
    dns.addresses = []
    await proxy.logged(event="replica lookup failed", agent="hotels")
    assert holder(agents, last := await alice.send("ask")) is agents[1]

    monkeypatch.setattr(members, "GRACE_SECONDS", 0)
    dns.addresses = ADDRESSES[2:]
    await knows(proxy, ADDRESSES[2])
    assert "no longer one of the agent's" in (await alice.call("get", last.task)).error["message"]


async def test_an_address_that_has_left_is_not_kept_in_use_by_its_own_new_tasks(
    replicated, agents, start, dns, monkeypatch
):
    monkeypatch.setattr(members, "GRACE_SECONDS", 1.2)
    dns.addresses = ADDRESSES[:1]
    scene = await replicated({"url": await in_pods(start, agents)})
    last = await scene.caller().send()
    dns.addresses = ADDRESSES[1:2]

    async def is_refused():
        nonlocal last
        last = await scene.caller().send(referenceTaskIds=[last.task])
        return last.refusal

    await eventually(is_refused)
    assert "no longer one of the agent's" in last.error["message"]


@pytest.mark.parametrize("errno", [socket.EAI_NONAME, socket.EAI_AGAIN])
async def test_addresses_outlast_their_grace_only_if_the_lookup_gets_no_answer(
    replicated, agents, start, dns, monkeypatch, errno
):
    scene = await replicated({"url": await in_pods(start, agents)})
    await knows(scene.inbound, *ADDRESSES)
    monkeypatch.setattr(members, "GRACE_SECONDS", 0)
    dns.addresses, dns.errno = [], errno
    await scene.inbound.logged(event="replica lookup failed")

    reply = await scene.caller().send()

    assert reply.refusal == ("AGENT_UNREACHABLE" if errno == socket.EAI_NONAME else None)


@pytest.mark.parametrize("is_forged", [False, True])
async def test_a_proxy_whose_dns_lags_takes_only_another_proxys_word_for_an_address(
    replicated, agents, start, dns, redis_url, is_forged
):
    dns.addresses = ADDRESSES[:1]
    scene = await replicated({"url": await in_pods(start, agents)}, store=redis_url)
    task = (await scene.caller().send("ask")).task
    await scene.inbound.stop()
    if is_forged:
        with redis.Redis.from_url(redis_url, protocol=2) as client:
            for key in client.keys(f"{scene.inbound.config['store_prefix']}:*:replica:*"):
                client.set(key, client.get(key).replace(b"127.0.0.2", b"127.0.0.4"))
    dns.addresses = ADDRESSES[1:2]
    await scene.inbound.start()

    reply = await scene.caller().call("get", task)

    assert reply.refusal == ("AGENT_UNREACHABLE" if is_forged else None)
    assert [len(agent.seen) for agent in agents] == [1 if is_forged else 2, 0, 0]
    assert not agents[2].card_fetches
