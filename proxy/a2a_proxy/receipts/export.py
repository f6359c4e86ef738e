"""Writes the store's receipts as JSON Lines.

A chain is written from its checkpoint backwards. So every line can be checked against the one before it as it
is read, and pruning during an export only ends a chain sooner.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Protocol

from a2a_proxy.config.models import Retention
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.manifest import MANIFEST, Manifest, Range
from a2a_proxy.receipts.merge import Span, one_by_one
from a2a_proxy.receipts.pruning import caps, is_at_cap, size
from a2a_proxy.store import clock, keyring
from a2a_proxy.store.base import Chain, Lane, Store, Usage

HEADER = lines.dumps({"type": "export", "v": lines.VERSION})


class Older(Protocol):
    """The receipts in an archive."""

    since: int  # This is when it began.

    @property
    def chains(self) -> Sequence[Chain]: ...

    def before(self, chain: str, seq: int) -> AsyncIterator[tuple[int, bytes]]: ...


async def export(
    store: Store,
    chains: list[Chain],
    signers: Sequence[Identity],
    retention: Retention,
    older: Older | None = None,
) -> AsyncIterator[bytes]:
    """Yields lines without their ends. `chains` is the moment exported: later receipts are left out."""
    yield HEADER
    # A store that was restored from a backup may end a chain sooner than the archive does.
    known = sorted((*(older.chains if older else ()), *chains), key=lambda chain: chain.last)
    every = {chain.id: chain for chain in known}
    newest_first = sorted(every.values(), key=lambda chain: (chain.last, chain.id), reverse=True)
    indexed = await store.usage()
    firsts: dict[str, int] = {}
    room = dict.fromkeys(indexed, 0)
    async for chain, seq, line in _receipts(store, newest_first, older, room):
        if chain.id not in firsts:
            yield chain_line(chain.id, chain.checkpoint)
        firsts[chain.id] = seq
        yield line
    ranges = [
        Range(
            chain=chain.id, first=firsts[chain.id], last=chain.last.seq, checkpoint=digest(chain.checkpoint)
        )
        for chain in newest_first
        if chain.id in firsts
    ]
    # The index may lack what an older release wrote, and the export what was pruned while it ran.
    full: list[str] = [
        lane
        for lane, cap in caps(retention).items()
        if is_at_cap(indexed[lane], cap)
        or is_at_cap(Usage(size(chain for chain in chains if chain.lane == lane), room[lane]), cap)
    ]
    now = int(clock.of(store).read().latest * 1000)
    max_age = int(retention.receipts + (max(0, now - older.since) / 1000 if older else 0))
    links = await key_links(store, signers)
    yield MANIFEST.sign(Manifest(at=now, max_age=max_age, full=full, chains=ranges, key_links=links), signers)


async def key_links(store: Store, signers: Sequence[Identity]) -> list[str]:
    links = await asyncio.gather(*(keyring.links(store, did) for did in {each.did for each in signers}))
    return sorted(token for of_did in links for token in of_did)


async def _receipts(
    store: Store, chains: list[Chain], older: Older | None, room: dict[Lane, int]
) -> AsyncIterator[tuple[Chain, int, bytes]]:
    """Yields each chain's receipts from the store, which it adds up in `room`, and then from the archive."""
    stored = one_by_one(store, [Span.of(chain) for chain in chains if chain.first <= chain.last])
    found = await anext(stored, None)
    for chain in chains:
        seq = chain.last.seq + 1
        while found and found[0].chain == chain.id:
            if older and found[0].seq < seq - 1:  # The store has lost these, and the archive may have them.
                async for each in older.before(chain.id, seq):
                    if each[0] <= found[0].seq:
                        break
                    yield chain, *each
            seq, entry = found[0].seq, found[1]
            room[chain.lane] += store.room_of(entry)
            yield chain, seq, entry.line
            found = await anext(stored, None)
        if older and seq > 1:
            async for each in older.before(chain.id, seq):
                yield chain, *each


def chain_line(chain: str, checkpoint: bytes) -> bytes:
    """Returns a checkpoint's line, with its claims spelled out. `verify` reports one that is damaged."""
    token = checkpoint.decode(errors="replace")
    line: dict[str, object] = {"type": "chain", "chain": chain}
    with suppress(ValueError):
        said = lines.Checkpoint.verified(token)
        line |= {"signer": said.signer.did, "key": said.signer.key, "lane": said.lane}
        line |= {"seq": said.seq, "at": said.at, "head": said.head}
    return lines.dumps(line | {"checkpoint": token})
