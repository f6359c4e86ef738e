"""The HTTP registry, alone and beside the file, as both listeners use it."""

import asyncio
import json
import time

import pytest

from a2a_proxy.directory import cache
from tests.support.caller import UNSIGNED, Caller
from tests.support.leaks import readable
from tests.support.names import did
from tests.support.registry import Registry
from tests.support.stub import Stub

DOWN = "REGISTRY_UNAVAILABLE"


@pytest.fixture
async def registry(start):
    return await start(Registry())


@pytest.fixture
def skip(monkeypatch):
    """`skip(seconds)` ages all that is cached."""
    skipped = []
    monkeypatch.setattr(cache, "monotonic", lambda: time.monotonic() + sum(skipped))
    return skipped.append


@pytest.fixture
def carol(stage, registry):
    """Only the HTTP registry knows her."""
    registry.add(did("carol"), trustScore=77.5)

    async def carol(**settings):
        inbound = {"registry": {"url": registry.url, "cache": "1h", "max_stale": "3h", **settings}}
        scene = await stage(hotels={"callers": {"min_trust": 50}}, inbound=inbound, outbound=False)
        return scene, scene.caller("carol")

    return carol


async def test_concurrent_misses_share_one_fetch_whose_answer_is_cached(carol, registry, skip):
    scene, caller = await carol()
    registry.slow = 0.1

    await asyncio.gather(*(each.send() for each in [caller, scene.caller("stranger")] * 10))
    registry.agents[did("carol")]["status"] = "suspended"
    await caller.send()

    assert [seen.headers["Trust-Score"] for seen in scene.agent.seen] == ["77.5"] * 11
    assert len(registry.seen) == 2
    skip(3600)
    assert (await caller.send()).refusal == "AGENT_NOT_ACTIVE"


async def test_an_outage_is_bridged_until_max_stale_and_recovered_from(carol, registry, skip):
    scene, caller = await carol()
    await caller.send()
    await registry.stop()

    skip(2 * 3600)
    assert [(await each.send()).refusal for each in (caller, scene.caller("stranger"))] == [None, DOWN]
    skip(3600)
    reply = await caller.send()
    assert (reply.status, reply.refusal, "Retry-After" in reply.headers) == (503, DOWN, True)
    await registry.start()
    skip(1)
    assert (await caller.send()).state == "completed"


async def test_an_agent_that_is_removed_is_not_kept_as_stale(carol, registry, skip):
    _, caller = await carol()
    await caller.send()
    registry.agents.clear()
    skip(3600)

    assert (await caller.send()).refusal == "TRUST_SCORE_BELOW_THRESHOLD"


async def test_junk_is_an_outage_and_never_a_score(carol, registry):
    scene, caller = await carol(cache="0s", max_stale="0s")
    good = registry.agents[did("carol")]
    records = [
        *(good | {"trustScore": score} for score in ("99", True, 101, -1, float("nan"), [99])),
        good | {"did": did("alice")},
        good | {"status": None},
        good | {"padding": "x" * 2**20},
        [good],
        None,
    ]

    for registry.junk in (
        b"",
        b"<html>",
        b"\xff",
        b"[" * 100_000,
        *(json.dumps(r).encode() for r in records),
    ):
        assert (await caller.send()).refusal == DOWN, registry.junk[:80]
    registry.junk = json.dumps(good | {"status": "banned\r\n"}).encode()
    assert ((await caller.send()).refusal, scene.agent.seen) == ("AGENT_NOT_ACTIVE", [])


async def test_a_slow_registry_is_given_up_on(carol, registry):
    _, caller = await carol(timeout="100ms")
    registry.slow = 3600

    assert (await caller.send()).refusal == DOWN


async def test_the_file_wins_and_a_forger_causes_no_lookup(carol, registry):
    scene, _ = await carol()
    registry.add(did("bob"), trustScore=99)

    assert (await scene.caller("bob").send()).refusal == "TRUST_SCORE_BELOW_THRESHOLD"
    assert (await scene.caller("mallory", did=did("carol")).send()).refusal == "SIGNATURE_INVALID"
    assert registry.seen == []


async def test_its_token_goes_to_the_registry_alone(carol, registry, tmp_path):
    token = "registry-token-0123456789abcdef0123456789"
    (tmp_path / "token").touch(0o600)
    (tmp_path / "token").write_text(token + "\n")
    scene, caller = await carol(token_file=str(tmp_path / "token"))

    await caller.send()

    assert registry.seen[0].headers["Authorization"] == f"Bearer {token}"
    assert token not in readable([scene.agent.seen, scene.agent.card_fetches, scene.inbound.logs])


@pytest.mark.parametrize(
    ("targets", "at_first", "later", "reasons"),
    [
        ({}, True, False, [None, None]),
        ({}, False, True, ["AGENT_NOT_LIVE"] * 2),
        ({"require_live": False}, False, False, [None, None]),
        ({"check_live_before_send": True}, True, False, [None, "AGENT_NOT_LIVE"]),
        ({"check_live_before_send": True}, False, True, ["AGENT_NOT_LIVE", None]),
    ],
)
async def test_a_peers_liveness(start, run_proxy, registry, targets, at_first, later, reasons):
    agent = await start(Stub())
    record = registry.add(did("hotels"), agent.url, trustScore=87.5, isBattleTested=True)
    config = {"registry": {"url": registry.url, "cache": "1h"}, "network": {"allow": ["127.0.0.1/32"]}}
    proxy = await run_proxy(config | {"agents": {"alice": {"targets": targets}}})
    alice = Caller("alice", proxy.via("alice", f"/did/{did('hotels')}/"), sign=UNSIGNED)

    for record["isLive"], reason in zip((at_first, later), reasons, strict=True):
        reply = await alice.send()
        assert (reply.refusal, reply.info["trustScore"], reply.info["isBattleTested"]) == (reason, 87.5, True)
        assert reply.info["isLive"] == (record["isLive"] if targets else at_first)
    assert len(agent.seen) == reasons.count(None)
