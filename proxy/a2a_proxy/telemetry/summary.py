"""Sums the counters of some minutes, as `/api/stats` gives them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from a2a_proxy.receipts.model import ANSWERED, CALLER_LEFT

BOUNDS_MS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 30_000, 60_000, 300_000)
SUM = "us"  # beside the latency buckets' numbers: the sum of the microseconds
ERROR = "error"  # This is the remark on an agent's error. Any other is the reason of a waived refusal.


class Minute(NamedTuple):
    """The fields of a minute's two maps in the store. A name may come more than once."""

    calls: list[tuple[str, int | str]]
    remarks: list[tuple[str, int | str]]  # One whose name has two parts gives the DID of an agent.


@dataclass(slots=True)
class _Tally:
    counts: Counter[str] = field(default_factory=Counter)  # by outcome
    remarks: Counter[str] = field(default_factory=Counter)
    latency: Counter[int] = field(default_factory=Counter)
    microseconds: int = 0

    def add(self, outcome: str, bucket: int | str, count: int) -> None:
        if isinstance(bucket, str):
            self.microseconds += count
        else:
            self.counts[outcome] += count
            self.latency[bucket] += count

    def to_json(self) -> dict[str, Any]:
        timed = self.latency.total()
        refusals = {name: n for name, n in self.counts.most_common() if name not in (ANSWERED, CALLER_LEFT)}
        latency = {"mean": round(self.microseconds / timed / 1000, 3) if timed else None}
        latency |= {f"p{share}": self._percentile(share) for share in (50, 95, 99)}
        return {
            "calls": self.counts.total(),
            "refused": sum(refusals.values()),
            "refusals": refusals,
            "errors": self.remarks[ERROR],
            "wouldRefuse": {name: n for name, n in self.remarks.most_common() if name != ERROR},
            "latencyMs": latency,
        }

    def _percentile(self, share: int) -> int | None:
        """The upper bound of the bucket that holds it."""
        left = self.latency.total() * share / 100
        for bucket in sorted(self.latency):
            if (left := left - self.latency[bucket]) <= 0:
                return BOUNDS_MS[min(bucket, len(BOUNDS_MS) - 1)]
        return None


class _Twins:
    """Finds the calls between two agents of one store, which each of the two sides counts."""

    def __init__(self, local: Mapping[str, str]) -> None:
        self._local, self._dids = local, set(local.values())
        self._sent: Counter[tuple[str, str, str]] = Counter()
        self._received: Counter[tuple[str, str, str]] = Counter()

    def add(self, side: str, agent: str, peer: str, name: str, count: int) -> None:
        if peer in self._dids and (own := self._local.get(agent)):
            if side == "inbound":
                self._received[peer, own, name] += count
            else:
                self._sent[own, peer, name] += count

    def take(self) -> Counter[str]:
        """Counts the pairs by name. An arrival may pair with a later minute, since its sender ends last."""
        pairs, found = self._sent & self._received, Counter[str]()
        self._sent.clear()
        self._received -= pairs
        for (_, _, name), count in pairs.items():
            found[name] += count
        return found


def _agents(minutes: Mapping[int, Minute]) -> dict[str, str]:
    """Returns the DIDs of the agents that were counted, but for a name that several of them have."""
    dids: defaultdict[str, set[str]] = defaultdict(set)
    for parts in map(orjson.loads, {name for minute in minutes.values() for name, _ in minute.remarks}):
        if len(parts) == 2:
            dids[parts[0]].add(parts[1])
    return {name: found.pop() for name, found in dids.items() if len(found) == 1}


def summed(minutes: Mapping[int, Minute], local: Mapping[str, str]) -> dict[str, Any]:
    total, timeline = _Tally(), {minute: _Tally() for minute in minutes}
    series: dict[tuple[str, str, str], _Tally] = defaultdict(_Tally)
    agents = {**_agents(minutes), **local}
    twin_calls, twin_remarks = _Twins(agents), _Twins(agents)
    for minute, (calls, remarks) in minutes.items():
        for name, count in calls:
            side, agent, peer, outcome, bucket = orjson.loads(name)
            for tally in (total, timeline[minute], series[side, agent, peer]):
                tally.add(outcome, bucket, int(count))
            if bucket != SUM:
                twin_calls.add(side, agent, peer, outcome, int(count))
        for name, count in remarks:
            if len(parts := orjson.loads(name)) == 2:
                continue
            side, agent, peer, remark = parts
            for tally in (total, timeline[minute], series[side, agent, peer]):
                tally.remarks[remark] += int(count)
            twin_remarks.add(side, agent, peer, remark, int(count))
        doubled_calls, doubled_remarks = twin_calls.take(), twin_remarks.take()
        for tally in (total, timeline[minute]):
            tally.counts -= doubled_calls
            tally.remarks -= doubled_remarks
    busiest = sorted(series.items(), key=lambda item: -item[1].counts.total())
    return {
        "minutes": len(minutes),
        **total.to_json(),
        "series": [
            {"side": s, "agent": a, "peer": p or None, **tally.to_json()} for (s, a, p), tally in busiest
        ],
        "timeline": [{"at": minute * 60_000, **tally.to_json()} for minute, tally in timeline.items()],
    }
