"""Whether a call costs more with more callers, agents, history, routing or policy."""

import itertools
import os
from functools import partial

from a2a_proxy.crypto import delegation
from a2a_proxy.crypto.keys import Identity, Key
from bench import load
from bench.measure import SIGNED, VERIFIED, Contender, bar, cpu_per_call, table
from bench.rig import CALLER, HOTELS
from tests.support import names
from tests.support.redis import RedisServer
from tests.support.registry import Registry
from tests.support.wallet import Wallet

HEADINGS = ["Case", "µs: median (range)", "Against the first"]
STRANGERS = 1_000_000
BATCH = 5000


def _compare(title, pairs, most):
    rows = []
    for base, other in pairs:
        change = bar((other.times(base) - 1) * 100, most, "%", 0)
        rows += [[base.name, base.spread, ""], [other.name, other.spread, change]]
    table(title, HEADINGS, rows)


async def tenfold(rig, options):
    def case(name, callers=100, agents=10, **config):
        senders = [names.identity(f"caller{n}") for n in range(callers)]
        places = [(f"/agents/other{n}/", names.did(f"other{n}")) for n in range(agents)]
        turns = zip(itertools.cycle(senders), itertools.cycle(places))

        def request():
            sender, (path, audience) = next(turns)
            return load.request(path, sender, audience)

        return Contender(name, rig.inbound(callers=senders, others=agents, **config), request, SIGNED)

    def with_history(count):
        store = rig.enter_context(RedisServer(rig.folder)).url
        return case(f"{count:,} tasks and receipts", store=store)

    halfway = options.calls * (1 + options.rounds // 2)  # what the rounds themselves have left by then
    pairs = [
        (case("1,000 callers", callers=1000), case("10,000 callers", callers=10_000)),
        (case("10 agents"), case("100 agents", agents=100)),
        (with_history(halfway), with_history(10 * halfway)),
    ]
    for _ in range(9 * halfway // options.calls):
        await pairs[-1][1].send(options.calls)
    await cpu_per_call([each for pair in pairs for each in pair], options)
    _compare("Ten times as much, inbound", pairs, 15)


async def routing(rig, options):
    pairs, registries = [], []
    for count in (100, 10_000):
        registries.append(registry := Registry())
        await registry.start()
        for n in range(1, count):
            registry.add(
                f"other{n}", url=f"{rig.agent.url}/agents/other{n}", trustScore=60, capabilities=["hotels"]
            )
        registry.add(HOTELS.did, url=rig.signer, trustScore=95, capabilities=["hotels"])
        proxy = rig.outbound(
            registry={"url": registry.url, "cache": "1h", "max_stale": "1h"},
            network={"allow": ["127.0.0.1/32"]},
        )
        ways = {"DID": f"/did/{HOTELS.did}/", "capability": "/capability/hotels/"}
        pairs.append(
            [
                Contender(f"by {way}, {count:,} agents", proxy, partial(load.request, path), VERIFIED)
                for way, path in ways.items()
            ]
        )
    contenders = [each for pair in pairs for each in pair]
    for each in contenders:
        await each.send(1)
    asked = sum(len(registry.seen) for registry in registries)
    await cpu_per_call(contenders, options)
    _compare("Outbound, with an HTTP registry", pairs, 10)
    print(f"\nRegistry requests during the warm calls: {sum(len(each.seen) for each in registries) - asked}.")
    for registry in registries:
        await registry.stop()


async def policy(rig, options):
    skills = {"book": {"delegation": {"scope": "book", "price": "0.01 USD"}}}
    strict = rig.inbound({"skills": skills, "callers": {"min_trust": 50, "rate": "1000000/s"}})
    metadata = {
        "skillId": "book",
        delegation.KEY: Wallet("user").delegate(CALLER.did, "book", limit="1000000 USD"),
    }
    signed = partial(load.request, "/", CALLER, HOTELS.did, both=True)
    pair = [
        Contender("plain", rig.inbound(), signed, SIGNED),
        Contender("known delegation, price and rate", strict, partial(signed, metadata=metadata), SIGNED),
    ]
    await cpu_per_call(pair, options)
    _compare("Consent and limits, inbound", [pair], 25)


async def strangers(rig, _):
    def request():
        key = Key(os.urandom(32))
        return load.request("/", Identity(key.did, key), HOTELS.did)

    proxy = rig.inbound({"callers": {"rate": "100/s"}}, retention={"owners": "1m", "max_receipts": 100_000})
    contender, rows = Contender("", proxy, request, SIGNED), []
    for sent in range(BATCH, STRANGERS + 1, BATCH):
        await contender.send(BATCH)
        if sent == 2 * BATCH or not sent % (STRANGERS // 5):
            rows.append([f"{sent:,}", f"{proxy.memory() / 1e6:.1f} MB"])
    table("Each call from a new DID", ["Calls", "Resident memory"], rows)
