"""Interleaved rounds, and how their figures are printed."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from bench import load
from bench.rig import Running

SIGNED, VERIFIED = b"Trust-Proof", b'"responseVerified":true'


@dataclass
class Contender:
    name: str
    running: Running
    request: Callable[[], bytes]
    expect: bytes = b""
    share: float = 1  # of a round's calls, for one that is slow
    samples: list[float] = field(default_factory=list)

    @property
    def median(self):
        return statistics.median(self.samples)

    @property
    def spread(self):
        return f"{self.median:,.0f} ({min(self.samples):,.0f} to {max(self.samples):,.0f})"

    def times(self, other):
        """The median of each round's ratio, since a shared machine's speed drifts between rounds."""
        return statistics.median(a / b for a, b in zip(self.samples, other.samples, strict=True))

    def times_interval(self, other):
        """The 95% confidence interval of that median, from the ranks of the rounds' ratios."""
        ratios = sorted(a / b for a, b in zip(self.samples, other.samples, strict=True))
        rank = max(0, int(len(ratios) / 2 - 0.98 * len(ratios) ** 0.5))
        return ratios[rank], ratios[-1 - rank]

    async def requests(self, count):
        return [self.request() for _ in range(count)]

    async def send(self, calls, connections=load.CONNECTIONS):
        """Returns the process's CPU for each call in µs, and each call's seconds."""
        requests = await self.requests(max(1, int(calls * self.share)))
        before = self.running.cpu()
        seconds = await load.send(self.running.port, requests, connections, self.expect)
        return (self.running.cpu() - before) / len(requests) * 1e6, seconds


async def cpu_per_call(contenders, options):
    for contender in contenders:
        await contender.send(options.calls)
    for turn in range(options.rounds):
        for contender in reversed(contenders) if turn % 2 else contenders:  # No place is always the better.
            contender.samples.append((await contender.send(options.calls))[0])


def ratio_table(title, pairs, most=None):
    """Each pair is a plain contender, and one that should take at most `most` times its CPU."""
    rows = []
    for plain, other in pairs:
        interval = "{:.2f} to {:.2f}".format(*other.times_interval(plain))
        ratio = bar(other.times(plain), most) if most else f"{other.times(plain):.2f}"
        rows.append([other.name, plain.spread, other.spread, ratio, interval])
    table(title, ["Call", "Without, µs", "With, µs", "Ratio", "95% interval"], rows)


def table(title, headings, rows):
    print(f"\n## {title}\n")
    for cells in (headings, ["---"] * len(headings), *rows):
        row(cells)


def row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def bar(value, most, unit="", digits=2):
    """A figure beside the most that it should be."""
    return f"{value:,.{digits}f}{unit} ({'within' if value <= most else 'MISSES'} {most:g}{unit})"
