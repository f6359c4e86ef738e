"""A reload or a change in the registry ends the streams whose calls it would refuse, and no others."""

import asyncio
from contextlib import AsyncExitStack, suppress
from hashlib import sha256

import pytest

from a2a_proxy.pipeline import readmission, review
from tests.e2e.matrix.block_rules import without_waits
from tests.e2e.policy.chains import carrying, chain_of
from tests.e2e.policy.issuer import Issuer
from tests.e2e.trust.audit import replayed
from tests.support.caller import UNSIGNED
from tests.support.names import did
from tests.support.registry import Registry
from tests.support.stub import Stub, event, stream
from tests.support.waiting import eventually

ALICE = did("alice")
NOT_ALICE = {"name": "not-alice", "when": f'caller.name == "{ALICE}"', "then": "deny"}
ON_TEXT = {"name": "on-text", "when": 'message.text == ""'}


@pytest.fixture(autouse=True)
def quickly():
    with without_waits():
        yield


async def ending(scene, request, change):
    """Returns the refusal with which `change` ends the request's stream, or None if that completes."""
    async with request.open() as opened:
        await opened.next_event()
        await change()
        finishing = asyncio.create_task(opened.finish())
        await reviewed(scene)
        await scene.agent.release()
        await finishing
    return opened.error["message"].partition(":")[0] if opened.error else None


async def reviewed(scene):
    """Waits for a review on each proxy that began after now: one that ends a blocked caller's stream."""
    for proxy, caller in ((scene.inbound, scene.caller), (scene.outbound, scene.local)):
        if not proxy:
            continue
        async with caller("bob").request("stream", text="hold").open() as other:
            await other.next_event()
            await proxy.admin("/api/blocks", "POST", json={"who": did("bob")})
            await other.finish()
        await proxy.admin("/api/blocks", "DELETE", json={"who": did("bob")})


def reloading(proxy, name, settings):
    return lambda: proxy.reload({"agents": {name: settings}})


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"callers": {"allow": [did("bob")]}}, "CALLER_DENIED"),
        ({"callers": {"deny": [did("front")]}}, "CALLER_DENIED"),
        ({"users": {"deny": ["jwt:*"]}}, "USER_DENIED"),
        ({"rules": [ON_TEXT | {"then": "deny"}, NOT_ALICE]}, "RULE_DENIED"),
        ({"rules": [ON_TEXT | {"then": "allow"}, NOT_ALICE]}, None),
        ({"mode": "audit", "callers": {"deny": [ALICE]}, "rules": [NOT_ALICE]}, None),
        ({"callers": {"rate": "1/h"}}, None),
    ],
)
async def test_a_reload_of_the_callees_rules(stage, settings, reason):
    scene = await stage(hotels={"users": {"vouched_by": [did("front")]}}, outbound=False)
    request = carrying(
        scene.caller().request("stream", text="hold"), chain_of("front", "alice", to=scene.did)
    )

    assert await ending(scene, request, reloading(scene.inbound, "hotels", settings)) == reason


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"deny": [did("hotels")]}, "TARGET_DENIED"),
        ({"min_trust": 99}, "TRUST_SCORE_BELOW_THRESHOLD"),
        ({"rules": [NOT_ALICE]}, "RULE_DENIED"),
        ({"min_trust": 95}, None),
    ],
)
async def test_a_reload_of_the_callers_targets(scene, settings, reason):
    request = scene.local().request("stream", text="hold")

    assert await ending(scene, request, reloading(scene.outbound, "alice", {"targets": settings})) == reason


async def test_a_caller_that_is_suspended_in_the_file_and_both_sides_receipts_agree(scene):
    scene.registry["alice"]["status"] = "suspended"  # The proxy learns of it at the reload.
    request = scene.local().request("stream", text="hold")

    assert await ending(scene, request, scene.inbound.reload) == "AGENT_NOT_ACTIVE"
    (last, *_) = await scene.inbound.receipts(caller=ALICE)
    step = (await replayed(scene, last["task"]))[-1]
    assert (step["receive"]["outcome"], step["differences"]) == ("AGENT_NOT_ACTIVE", []) and step["send"]


@pytest.mark.parametrize(("down", "reason"), [(False, "AGENT_NOT_ACTIVE"), (True, None)])
async def test_a_caller_that_an_http_registry_suspends(stage, start, down, reason):
    registry = await start(Registry())
    record = registry.add(did("zoe"))
    scene = await stage(inbound={"registry": {"url": registry.url}}, outbound=False)

    async def suspend():
        record["status"], registry.down = "suspended", down
        await scene.inbound.admin("/api/cache", "DELETE")
        await eventually(lambda: len(registry.seen) > 1)

    assert await ending(scene, scene.caller("zoe").request("stream", text="hold"), suspend) == reason


async def test_a_slow_registry_whose_answers_are_not_cached_is_heard(stage, start, monkeypatch):
    monkeypatch.setattr("a2a_proxy.server.app.REVIEW_SECONDS", review.REVIEW_SECONDS)
    registry = await start(Registry())
    record = registry.add(did("zoe"))
    scene = await stage(inbound={"registry": {"url": registry.url, "cache": "0s"}}, outbound=False)

    async with scene.caller("zoe").request("stream", text="hold").open() as opened:
        await opened.next_event()
        record["status"], registry.slow = "suspended", 0.3
        await asyncio.wait_for(opened.finish(), 10)

    assert opened.error["message"].startswith("AGENT_NOT_ACTIVE")


async def test_a_rule_on_the_score_ends_nothing_while_the_registry_is_down(stage, start):
    class AnswersOnce(Registry):
        async def handle(self, request):
            self.down = bool(self.seen)
            return await super().handle(request)

    registry = await start(AnswersOnce())
    registry.add(did("zoe"), trustScore=70)
    rule = {"name": "top", "when": "caller.score > 90", "then": "deny"}
    settings = {"registry": {"url": registry.url, "cache": "0s", "max_stale": "0s"}}
    scene = await stage(hotels={"rules": [rule]}, inbound=settings, outbound=False)
    request = scene.caller("zoe").request("stream", text="hold")

    assert await ending(scene, request, lambda: eventually(lambda: registry.down)) is None


async def test_a_registry_that_is_down_is_not_asked_about_every_open_stream(stage, start, monkeypatch):
    monkeypatch.setattr(review, "LOOKUPS_AT_ONCE", 2)
    monkeypatch.setattr("a2a_proxy.server.app.LOOKUP_SECONDS", 3600)
    registry = await start(Registry())
    scene = await stage(inbound={"registry": {"url": registry.url}}, outbound=False)
    runtime = scene.inbound.runner._server.state.runtime

    async with AsyncExitStack() as streams:
        for number in range(5):
            request = scene.caller(f"caller{number}").request("stream", text="hold")
            await (await streams.enter_async_context(request.open())).next_event()
        await reviewed(scene)
        await scene.inbound.admin("/api/cache", "DELETE")
        registry.seen, registry.down = [], True
        await review.ask_registry(runtime)

    assert len(registry.seen) == 2


async def test_a_fault_in_judging_one_stream_spares_no_other(stage, monkeypatch):
    async def faulty(runtime, stream, usual=readmission.objection):
        if runtime.config.agents["hotels"].callers.deny.patterns and not faults:
            faults.append(stream)
            raise KeyError
        return await usual(runtime, stream)

    faults, scene = [], await stage(outbound=False)
    monkeypatch.setattr(readmission, "objection", faulty)
    requests = [scene.caller().request("stream", text="hold") for _ in range(2)]

    async with requests[0].open() as first, requests[1].open() as second:
        await asyncio.gather(first.next_event(), second.next_event())
        await scene.inbound.reload({"agents": {"hotels": {"callers": {"deny": [ALICE]}}}})
        await asyncio.wait_for(asyncio.gather(first.finish(), second.finish()), 10)

    reasons = {each.error["message"].partition(":")[0] for each in (first, second)}
    assert reasons == {"CALLER_DENIED", "INTERNAL_ERROR"} and await scene.inbound.logged(event="fault")


async def test_a_token_that_no_longer_names_a_user(stage, start):
    issuer = await start(Issuer())
    callers = {"accept": ["proof", "jwt"], "jwt": issuer.settings | {"users": True}}
    scene = await stage(hotels={"callers": callers}, outbound=False)
    caller = scene.caller(headers={"Authorization": f"Bearer {issuer.token()}"})
    users = {"required": True, "vouched_by": [did("front")]}
    change = reloading(scene.inbound, "hotels", {"callers": {"jwt": {"users": False}}, "users": users})

    async with caller.request("stream", text="hold").open() as opened:
        await opened.next_event()
        await change()
        assert (await caller.send()).refusal == "USER_REQUIRED"
        await asyncio.wait_for(opened.finish(), 10)

    assert opened.error["message"].startswith("USER_REQUIRED")


async def test_a_stream_that_opens_after_its_block_passes_no_event(stage, start):
    async def late(request):
        await blocked.wait()
        return await stream(request, await event(request, {"task": {"id": "s3cret", "status": {}}}))

    blocked = asyncio.Event()
    scene = await stage(agent=(agent := await start(Stub(late))), outbound=False)
    reply = asyncio.create_task(scene.caller().request("stream").send())
    await eventually(lambda: agent.seen)
    await scene.inbound.admin("/api/blocks", "POST", json={"who": ALICE})
    await scene.inbound.logged(event="blocks loaded")
    blocked.set()

    assert (await reply).error["message"].startswith("BLOCKED") and b"s3cret" not in (await reply).body


@pytest.mark.parametrize(
    ("credential", "callers", "reason"),
    [
        ("key", {"api_key": {"keys": {"acme": f"sha256:{'0' * 64}"}}}, "CREDENTIAL_INVALID"),
        ("key", {"api_key": {"keys": {"globex": f"sha256:{'0' * 64}"}}}, None),
        ("token", {"jwt": {"issuer": "https://other.example"}}, "CREDENTIAL_INVALID"),
        ("token", {"jwt": {"scopes": ["admin"]}}, "CREDENTIAL_INVALID"),
        ("token", {"jwt": {"audience": "other"}}, "CREDENTIAL_INVALID"),
        ("token", {"jwt": {"audience": ["other", "hotels"]}}, None),
    ],
)
async def test_a_credential_that_a_reload_withdraws(stage, start, credential, callers, reason):
    issuer, key = await start(Issuer()), {"acme": f"sha256:{sha256(b'k' * 32).hexdigest()}"}
    accepted = {"accept": ["proof", "jwt", "api_key"], "jwt": issuer.settings, "api_key": {"keys": key}}
    scene = await stage(hotels={"callers": accepted}, outbound=False)
    headers = {"key": {"X-API-Key": "k" * 32}, "token": {"Authorization": f"Bearer {issuer.token()}"}}
    request = scene.caller(sign=UNSIGNED, headers=headers[credential]).request("stream", text="hold")

    assert await ending(scene, request, reloading(scene.inbound, "hotels", {"callers": callers})) == reason


async def test_a_caller_that_reads_nothing_is_cut_off(stage, start):
    async def flood(request):
        large = await event(request, {"task": {"id": "t1", "status": {}, "metadata": {"x": "x" * 100_000}}})
        response = await stream(request)
        with suppress(TimeoutError):
            while True:
                await asyncio.wait_for(response.write(large), 0.2)
        stalled.set()
        await asyncio.Event().wait()

    stalled = asyncio.Event()
    scene = await stage(agent=await start(Stub(flood)), outbound=False)

    async with scene.caller().request("stream").open():
        await stalled.wait()
        await scene.inbound.admin("/api/blocks", "POST", json={"who": ALICE})
        await scene.inbound.logged(event="call", outcome="BLOCKED")

    assert (await scene.inbound.receipts(outcome="BLOCKED"))[0]["part"] == "seal"
