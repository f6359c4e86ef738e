"""What one small call costs, beside other proxies."""

import statistics
from functools import partial
from uuid import uuid4

from bench import load, others, plot
from bench.measure import SIGNED, VERIFIED, Contender, bar, cpu_per_call, table
from bench.rig import CALLER, HOTELS, cpu
from tests.support.release import RELEASE


def ours(rig, **options):
    inbound, signed = rig.inbound(**options), partial(load.request, "/", CALLER, HOTELS.did)
    sqlite = f"sqlite:///{uuid4().hex}.db"
    return [
        Contender("inbound, proof", inbound, signed, SIGNED),
        Contender("inbound, proof and envelope", inbound, partial(signed, both=True), SIGNED),
        Contender("inbound, proof, on SQLite", rig.inbound(store=sqlite, **options), signed, SIGNED),
        Contender(
            "outbound", rig.outbound(**options), partial(load.request, f"/did/{HOTELS.did}/"), VERIFIED
        ),
    ]


async def cost(rig, options):
    bare, own = Contender("bare aiohttp", rig.bare(), load.request), ours(rig)
    heavy = others.litellm(rig, options.litellm)
    contenders = [*others.nginx(rig), bare, *own, *heavy]
    await cpu_per_call(contenders, options)
    rows = []
    for each in contenders:
        ratio = each.times(bare)
        rows.append([each.name, each.spread, bar(ratio, 2.5) if each in own else f"{ratio:.2f}"])
    table("CPU for a 1 KB call, at 32 connections", ["Proxy", "µs: median (range)", "Times bare"], rows)

    redis = rig.redis.process.pid
    before = cpu(redis)
    await own[0].send(options.calls)
    print(f"\nRedis adds {(cpu(redis) - before) / options.calls * 1e6:.0f} µs to an inbound call.")
    for each in heavy:
        ratios = ", ".join(f"{each.times(other):.0f}" for other in own)
        print(f"{each.name} takes {ratios} times the CPU of ours, in that order. The aim is 25 or more.")
    plot.draw(contenders, own, options.plot)


async def against_release(rig, options):
    pairs = list(zip(ours(rig, environment=rig.released), ours(rig), strict=True))
    await cpu_per_call([each for pair in pairs for each in pair], options)
    rows = []
    for old, new in pairs:
        low, high = new.times_interval(old)
        verdict = "WORSE" if low > 1 else "better" if high < 1 else "the same"
        rows.append(
            [new.name, old.spread, new.spread, f"{new.times(old):.2f} ({low:.2f} to {high:.2f}): {verdict}"]
        )
    headings = ["Proxy", f"{RELEASE}, µs", "This code, µs", "Ratio (95% interval)"]
    table("CPU for a 1 KB call, beside the last release", headings, rows)


async def latency(rig, options):
    direct, bare = (
        Contender("direct", rig.agent, load.request),
        Contender("bare aiohttp", rig.bare(), load.request),
    )
    own = ours(rig)
    contenders = [direct, *others.nginx(rig), bare, *own]
    for turn in range(options.rounds + 1):
        for each in contenders:
            _, seconds = await each.send(options.calls // 5, connections=1)
            each.samples += [statistics.median(seconds) * 1e6] if turn else []
    rows = []
    for each in contenders:
        added = each.median - direct.median
        ratio = added / (bare.median - direct.median)
        verdict = bar(ratio, 3) if each in own else f"{ratio:.2f}"
        rows.append([each.name, each.spread, f"{added:,.0f}", verdict])
    table("Latency on one connection", ["Proxy", "µs: median (range)", "Added µs", "Times bare's"], rows)
