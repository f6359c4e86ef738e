"""What one small call costs, beside other proxies."""

from functools import partial
from uuid import uuid4

from bench import load, others, plot
from bench.measure import SIGNED, VERIFIED, Contender, bar, cpu_per_call, table
from bench.rig import CALLER, HOTELS, cpu
from tests.support.release import RELEASE

_signed = partial(load.request, "/", CALLER, HOTELS.did)
_unsigned = partial(load.request, f"/did/{HOTELS.did}/")


def as_init_writes(rig):
    """With `targets.sign: auto`, a call between two proxies has a proof and no envelope."""
    outbound = rig.outbound(caller={"targets": {"sign": "auto"}})
    return [
        Contender("inbound", rig.inbound(), _signed, SIGNED),
        Contender("outbound", outbound, _unsigned, VERIFIED),
    ]


def with_defaults(rig, **options):
    """The last release can run these too."""
    sqlite = rig.inbound(store=f"sqlite:///{uuid4().hex}.db", **options)
    return [
        Contender("inbound, with an envelope", rig.inbound(**options), partial(_signed, both=True), SIGNED),
        Contender("outbound, with an envelope", rig.outbound(**options), _unsigned, VERIFIED),
        Contender("inbound, on SQLite", sqlite, _signed, SIGNED),
    ]


def released_and_ours(rig):
    """Returns pairs of the last release and this code, under one config."""

    def each(**options):
        return [Contender("inbound", rig.inbound(**options), _signed, SIGNED), *with_defaults(rig, **options)]

    return list(zip(each(environment=rig.released), each(), strict=True))


async def cost(rig, options):
    bare, usual = Contender("bare aiohttp", rig.bare(), load.request), as_init_writes(rig)
    own = [*usual, *with_defaults(rig)]
    heavy = others.litellm(rig, options.litellm)
    contenders = [*others.nginx(rig), bare, *own, *heavy]
    await cpu_per_call(contenders, options)
    rows = []
    for each in contenders:
        ratio = each.times(bare)
        verdict = bar(ratio, 2.5) if each in usual else f"{ratio:.2f}"
        rows.append([each.name, each.spread, verdict, "{:.2f} to {:.2f}".format(*each.times_interval(bare))])
    headings = ["Proxy", "µs: median (range)", "Times bare", "95% interval"]
    table("CPU for a 1 KB call, at 32 connections", headings, rows)

    redis = rig.redis.process.pid
    before = cpu(redis)
    await own[0].send(options.calls)
    print(f"\nRedis adds {(cpu(redis) - before) / options.calls * 1e6:.0f} µs to an inbound call.")
    for each in heavy:
        ratios = ", ".join(f"{each.times(other):.0f}" for other in own)
        print(f"{each.name} takes {ratios} times the CPU of ours, in that order. The aim is 25 or more.")
    plot.draw(contenders, own, options.plot)


async def against_release(rig, options):
    pairs = released_and_ours(rig)
    await cpu_per_call([each for pair in pairs for each in pair], options)
    release_table("CPU for a 1 KB call", pairs)


def release_table(title, pairs):
    rows = []
    for old, new in pairs:
        low, high = new.times_interval(old)
        verdict = "WORSE" if low > 1 else "better" if high < 1 else "the same"
        rows.append(
            [new.name, old.spread, new.spread, f"{new.times(old):.2f} ({low:.2f} to {high:.2f}): {verdict}"]
        )
    headings = ["Proxy", f"{RELEASE}, µs", "This code, µs", "Ratio (95% interval)"]
    table(f"{title}, beside the last release", headings, rows)
