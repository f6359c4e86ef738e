"""`/api/stats`, `/api/agents` and `DELETE /api/cache`."""

import redis

from tests.e2e.routing.market import chosen
from tests.support.names import did
from tests.support.waiting import eventually


async def test_stats_sum_all_replicas_and_expire(three, start, redis_url):
    first = await three.open({"min_trust": 60}, store=redis_url)
    second = await start(first.replica())
    for proxy, name in [
        (first, "best"),
        (first, "fair"),
        (second, "best"),
        (second, "best"),
        (second, "fair"),
    ]:
        await three.alice(name, proxy=proxy).send()

    async def whole():
        stats = (await first.admin("/api/stats")).json
        return stats["calls"] == 5 and stats

    stats, refusals = await eventually(whole), {"TRUST_SCORE_BELOW_THRESHOLD": 2}

    assert [(each["agent"], each["peer"], each["calls"], each["refusals"]) for each in stats["series"]] == [
        ("alice", did("best"), 3, {}),
        ("alice", did("fair"), 2, refusals),
    ]
    assert (stats["refusals"], sum(each["calls"] for each in stats["timeline"])) == (refusals, 5)
    assert 0 < stats["latencyMs"]["mean"] <= stats["latencyMs"]["p99"]
    with redis.from_url(redis_url) as store:
        lives = [store.ttl(key) for key in store.scan_iter(f"{first.config['store_prefix']}*stats*")]
    assert lives and all(0 < life <= 25 * 3600 for life in lives)


async def test_a_stopping_proxy_writes_its_last_counts(three):
    proxy = await three.open()
    await three.alice().send()
    await proxy.stop()
    await proxy.start()
    assert (await proxy.admin("/api/stats?minutes=5")).json["calls"] == 1


async def test_agents_lists_the_config_and_the_registry_whatever_the_policy(either):
    await either.agents["good"].stop()
    if either.registry:
        either.entries["good"]["isLive"] = False
    proxy = await either.open({"deny": ["*"]})

    listed = (await proxy.admin("/api/agents?limit=2")).json

    assert [(each["name"], each["isLive"]) for each in listed["items"]] == [("best", True), ("good", False)]
    assert (listed["total"], [each["did"] for each in listed["local"]]) == (3, [did("alice")])


async def test_agents_says_when_the_registry_is_down(remote):
    remote.registry.down = True
    listed = (await (await remote.open()).admin("/api/agents")).json
    assert listed["items"] == [] and listed["registryError"].startswith("REGISTRY_UNAVAILABLE")


async def test_the_cache_forgets_one_agent_or_all(remote):
    proxy = await remote.open(registry={"cache": "1h"})

    async def refusals():
        return [(await remote.alice(name).send()).refusal for name in ("best", "good")]

    await refusals()
    await remote.alice().send()
    for name in ("best", "good"):
        remote.entries[name]["status"] = "suspended"
    assert await refusals() == [None, None]

    await proxy.admin(f"/api/cache/{did('best')}", "DELETE")
    assert await refusals() == ["AGENT_NOT_ACTIVE", None]
    assert chosen(await remote.alice().send()) == "fair"
    await proxy.admin("/api/cache", "DELETE")
    assert await refusals() == ["AGENT_NOT_ACTIVE"] * 2


async def test_bad_parameters(three):
    proxy = await three.open()
    for path in ("stats?minutes=0", "stats?minutes=1441", "stats?minutes=x", "agents?limit=-1"):
        assert (await proxy.admin(f"/api/{path}")).refusal == "MALFORMED_REQUEST"
