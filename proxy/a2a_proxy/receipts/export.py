"""Writes the store's receipts as JSON Lines.

A chain is written from its checkpoint backwards. So every line can be checked against the one before it as it
is read, and pruning during an export only ends a chain sooner.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from a2a_proxy.config.models import Retention
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.manifest import MANIFEST, Manifest, Range
from a2a_proxy.receipts.merge import Span, one_by_one
from a2a_proxy.receipts.pruning import caps, is_at_cap, size
from a2a_proxy.store import clock, keyring
from a2a_proxy.store.base import Chain, Store, Usage

HEADER = lines.dumps({"type": "export", "v": lines.VERSION})


async def export(
    store: Store, chains: list[Chain], signers: Sequence[Identity], retention: Retention
) -> AsyncIterator[bytes]:
    """Yields lines without their ends. `chains` is the moment exported: later receipts are left out."""
    yield HEADER
    newest_first = {c.id: c for c in sorted(chains, key=lambda chain: (chain.last, chain.id), reverse=True)}
    indexed = await store.usage()
    firsts: dict[str, int] = {}
    room = dict.fromkeys(indexed, 0)
    async for place, entry in one_by_one(store, map(Span.of, newest_first.values())):
        chain = newest_first[place.chain]
        if chain.id not in firsts:
            yield chain_line(chain.id, chain.checkpoint)
        firsts[chain.id] = place.seq
        room[chain.lane] += store.room_of(entry)
        yield entry.line
    ranges = [
        Range(
            chain=chain.id, first=firsts[chain.id], last=chain.last.seq, checkpoint=digest(chain.checkpoint)
        )
        for chain in newest_first.values()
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
    links = await asyncio.gather(*(keyring.links(store, did) for did in {each.did for each in signers}))
    tokens = sorted(token for of_did in links for token in of_did)
    yield MANIFEST.sign(
        Manifest(at=now, max_age=int(retention.receipts), full=full, chains=ranges, key_links=tokens), signers
    )


def chain_line(chain: str, checkpoint: bytes) -> bytes:
    """A checkpoint, with its claims spelt out for readers. One that is damaged is for `verify` to report."""
    token = checkpoint.decode(errors="replace")
    line: dict[str, object] = {"type": "chain", "chain": chain}
    with suppress(ValueError):
        said = lines.Checkpoint.verified(token)
        line |= {"signer": said.signer.did, "key": said.signer.key, "lane": said.lane}
        line |= {"seq": said.seq, "at": said.at, "head": said.head}
    return lines.dumps(line | {"checkpoint": token})
