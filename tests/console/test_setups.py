"""The console with JWT callers, a gateway, gRPC, and two replicas of the proxy."""

import pytest
from a2a.utils.errors import A2AError

from tests.console.console import AGENTS, FIRST_TASK, RECEIPTS, REFUSALS, TOTALS, filter_by, look
from tests.e2e.policy.issuer import Issuer
from tests.support.caller import UNSIGNED, Caller
from tests.support.names import did


async def test_jwt_callers(browser, stage, start):
    issuer = await start(Issuer())
    scene = await stage(hotels={"callers": {"accept": ["jwt"], "jwt": issuer.settings}}, outbound=False)
    for claims in ({"sub": "ann"}, {"sub": "ben"}, {"sub": "ben", "exp": 1}):
        headers = {"Authorization": f"Bearer {issuer.token(**claims)}"}
        await scene.caller("app", sign=UNSIGNED, headers=headers).send()
    await browser.open(scene.inbound.admin_url)

    await browser.shows(RECEIPTS, "ben hotels SendMessage completed", "ann hotels SendMessage completed")
    await browser.shows(REFUSALS, "ben unverified hotels CREDENTIAL_INVALID")
    await look(browser, "jwt")
    await filter_by(browser, party="Ann")
    await browser.shows(RECEIPTS, "ann")
    await browser.click(f"{RECEIPTS} a")
    await browser.shows("#detail [data-key=Caller] dd", f"jwt:{issuer.url}#ann")
    assert await browser.complaints() == []


async def test_a_gateway(browser, agent, run_proxy):
    registry = [{"did": did(name), "name": name, "url": agent.url} for name in ("hotels", "rail")]
    gate = {"gateway": True, "targets": {"deny": [did("rail")]}}
    proxy = await run_proxy(
        {"agents": {"gate": gate}}, registry=[*registry, {"did": did("ann"), "name": "ann"}]
    )
    for peer in ("hotels", "rail"):
        await Caller("ann", f"{proxy.url('gate')}/did/{did(peer)}/", did("gate")).send()
    await browser.open(proxy.admin_url)

    await browser.shows(RECEIPTS, "ann hotels SendMessage completed")
    await browser.shows(REFUSALS, "ann unverified rail TARGET_DENIED")
    await browser.shows(f"{AGENTS}:first-child", "gate gateway")
    await browser.shows(TOTALS, "Calls 2", "Refused 1")
    await filter_by(browser, party="hotels")
    await browser.shows(RECEIPTS, "ann hotels")
    assert await browser.complaints() == []


async def test_grpc(browser, stage):
    scene = await stage(hotels={"callers": {"min_trust": 50}}, grpc=True)
    alice, bob = [await scene.client(name, binding="GRPC") for name in ("alice", "bob")]
    events = [event async for event in alice.stream("stream")]
    for refused in (bob.send("hello"), alice.cancel(events[0].task.id)):
        with pytest.raises(A2AError):
            await refused
    await browser.open(scene.inbound.admin_url)

    await browser.shows(REFUSALS, "bob hotels TRUST_SCORE_BELOW_THRESHOLD")
    await browser.click(FIRST_TASK)
    await browser.shows(".steps li", "stream open", "stream seal completed", "CancelTask agent error gRPC")
    await browser.shows(".steps li", *["GRPC · 1.0"] * 3)
    await look(browser, "grpc")
    assert await browser.complaints() == []


async def test_either_of_two_replicas_shows_the_calls_of_both(browser, stage, start, redis_url):
    scene = await stage(hotels={"callers": {"min_trust": 50}}, store=redis_url, outbound=False)
    proxies = scene.inbound, await start(scene.inbound.replica())
    for proxy, name in zip(proxies, ("alice", "bob"), strict=True):
        await Caller(name, proxy.url("hotels"), scene.did).send()
    await scene.caller("nobody", sign=UNSIGNED).send()

    for proxy in proxies:
        await browser.open(proxy.admin_url)
        await browser.shows(TOTALS, "Calls 3", "Refused 2")
        await browser.shows(REFUSALS, "anonymous hotels SIGNATURE_REQUIRED", "bob hotels TRUST_SCORE")
        await browser.shows(RECEIPTS, "bob", "alice")
        await browser.shows("#about", (await proxy.admin("/api/status")).json["replica"])
