"""How much a proxy delays a lone call, beside bare aiohttp and beside the last release."""

import statistics

from bench import calls, load, others
from bench.measure import Contender, bar, table

PAUSE = 0.02  # After this many seconds an outbound call must probe the store, and the cores have gone idle.
# Each has its pause before a call, its share of `--calls` for a round, and the most times bare's it may add.
CASES = {"back to back": (0, 0.2, 4.5), "to an idle proxy": (PAUSE, 0.015, 3)}


async def added(rig, options):
    direct = Contender("direct", rig.agent, load.request)
    bare, usual = Contender("bare aiohttp", rig.bare(), load.request), calls.as_init_writes(rig)
    contenders = [direct, *others.nginx(rig), bare, *usual, *calls.with_defaults(rig)]
    for title, (pause, share, most) in CASES.items():
        await _measure(contenders, options, pause, share)
        rows = []
        for each in contenders:
            delay = each.median - direct.median
            ratio = delay / (bare.median - direct.median)
            verdict = bar(ratio, most) if each in usual else f"{ratio:.2f}"
            rows.append([each.name, each.spread, f"{delay:,.0f}", verdict])
        headings = ["Proxy", "µs: median (range)", "Added µs", "Times bare's"]
        table(f"Latency on one connection, {title}", headings, rows)


async def against_release(rig, options):
    pairs = calls.released_and_ours(rig)
    for title, (pause, share, _) in CASES.items():
        await _measure([each for pair in pairs for each in pair], options, pause, share)
        calls.release_table(f"Latency on one connection, {title}", pairs)


async def _measure(contenders, options, pause, share):
    """A sample is the median of a round, in µs. The first round only warms up."""
    for each in contenders:
        each.samples.clear()
    for turn in range(options.rounds + 1):
        for each in reversed(contenders) if turn % 2 else contenders:
            requests = await each.requests(max(3, int(options.calls * share)))
            seconds = await load.send(each.running.port, requests, 1, each.expect, pause)
            each.samples += [statistics.median(seconds) * 1e6] if turn else []
