"""Writes operations in the form that script.lua reads."""

from collections.abc import Callable, Sequence
from hashlib import sha1
from importlib.resources import files
from typing import Any

import orjson
from msgspec import Struct

from a2a_proxy.store.base import (
    Absent,
    Count,
    Delete,
    Enlist,
    Keep,
    Key,
    Once,
    Own,
    Prepend,
    Put,
    PutFields,
    Rate,
    Refund,
    Segment,
    Spend,
    Step,
    Swap,
)
from a2a_proxy.store.base import milliseconds as ms
from a2a_proxy.store.redis.node import Command

SCRIPT = files(__package__).joinpath("script.lua").read_bytes()
SCRIPT_SHA = sha1(SCRIPT, usedforsecurity=False).hexdigest()

CHAIN_SHARDS = "0123456789abcdef"

# Lua's numbers are floats, so amounts and counts travel as text.
_STEPS: dict[type, Callable[[Any], tuple[object, ...]]] = {
    Once: lambda step: ("once", ms(step.ttl)),
    Absent: lambda step: ("absent",),
    Own: lambda step: ("own", step.value, ms(step.ttl), step.prefix),
    Swap: lambda step: ("swap", step.value, ms(step.ttl), False if step.prefix is None else step.prefix),
    Enlist: lambda step: ("enlist", step.member, str(step.until), ms(step.ttl), step.now, step.most),
    Rate: lambda step: ("rate", step.count, ms(step.period)),
    Spend: lambda step: ("spend", str(step.units), str(step.limit), ms(step.ttl)),
    Refund: lambda step: ("refund", str(step.units)),
    Keep: lambda step: ("keep", step.value, ms(step.ttl)),
    Put: lambda step: ("put", step.value) if step.ttl is None else ("put", step.value, ms(step.ttl)),
    Prepend: lambda step: ("prepend", step.text, step.most, ms(step.ttl)),
    PutFields: lambda step: ("put_fields", dict(step.fields), ms(step.ttl)),
    Count: lambda step: ("count", {name: str(n) for name, n in step.fields.items()}, ms(step.ttl)),
    Delete: lambda step: ("delete",),
}


class Job(Struct, frozen=True):
    """Operations that run atomically. Each takes its keys from `keys`, and its bytes from `blob`, in turn."""

    shard: str
    keys: list[str]
    operations: bytes
    blob: bytes
    forced: bool = False  # It runs past `maxmemory` too. Its last key is then one that never exists.
    awaited: bool = False  # A failover would lose something by it, so it waits for replicas.


class Jobs:
    """Builds jobs on the keys under one prefix. In a cluster, a job must stay within one shard."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def write(self, steps: Sequence[Step], segments: Sequence[Segment] = (), *, forced: bool = False) -> Job:
        keys, operations, blobs = [], [], []
        for step in steps:
            keys.append(self._name(step.key))
            operations.append(_STEPS[type(step)](step))
        for chain, lane, entries, checkpoint in segments:
            keys += self._chain_keys(chain)
            heads = [(at, seq, len(line), *labels) for (at, seq), line, labels in entries]
            operations.append(("append", chain, lane, len(checkpoint), heads))
            blobs += [checkpoint, *[entry.line for entry in entries]]
        shard = steps[0].key.shard if steps else chain_shard(segments[0].chain)
        if forced:
            keys.append(f"{self._prefix}:{{{shard}}}:nothing")
        return Job(shard, keys, orjson.dumps(operations), b"".join(blobs), forced, awaited=True)

    def on_keys(self, keys: Sequence[Key], *operation: object) -> Job:
        return Job(keys[0].shard, [*map(self._name, keys)], orjson.dumps([operation] * len(keys)), b"")

    def on_chain(self, chain: str, name: str, *arguments: object) -> Job:
        return Job(
            chain_shard(chain), self._chain_keys(chain), orjson.dumps([(name, chain, *arguments)]), b""
        )

    def on_shard(self, shard: str, *operation: object) -> Job:
        return Job(shard, self._shard_keys(shard), orjson.dumps([operation]), b"")

    def _name(self, key: Key) -> str:
        return f"{self._prefix}:{{{key.shard}}}:{key.name}"

    def _chain_keys(self, chain: str) -> list[str]:
        shard = chain_shard(chain)
        start = f"{self._prefix}:{{{shard}}}"
        return [f"{start}:receipts:{chain}", f"{start}:labels:{chain}", *self._shard_keys(shard)]

    def _shard_keys(self, shard: str) -> list[str]:
        start = f"{self._prefix}:{{{shard}}}"
        return [f"{start}:chains", f"{start}:index", f"{start}:indexed"]


def chain_shard(chain: str) -> str:
    """Each shard lists its own chains, so a chain and its listing change together."""
    return chain[:1].lower()


def command(jobs: Sequence[Job]) -> Command:
    keys, work, blobs = [], [], []
    for job in jobs:
        keys += job.keys
        work.append(b"[%d,%d,%b,%d]" % (len(job.keys), len(job.blob), job.operations, job.forced))
        blobs.append(job.blob)
    return ("EVALSHA", SCRIPT_SHA, len(keys), *keys, b"[%b]" % b",".join(work), b"".join(blobs))


def with_source(command: Command) -> Command:
    return ("EVAL", SCRIPT, *command[2:])
