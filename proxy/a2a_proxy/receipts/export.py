"""Writes the store's receipts as JSON Lines.

A chain is written from its checkpoint backwards. So every line can be checked against the one before it as it
is read, and pruning during an export only ends a chain sooner.
"""

import time
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress

from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts import lines, manifest
from a2a_proxy.receipts.manifest import Manifest, Range
from a2a_proxy.receipts.merge import Span, merged
from a2a_proxy.receipts.pruning import caps, size
from a2a_proxy.store.base import Chain, Store

HEADER = lines.dumps({"type": "export", "v": lines.VERSION})


async def export(
    store: Store, chains: list[Chain], signers: Iterable[Identity], max_age: float, max_receipts: int
) -> AsyncIterator[bytes]:
    """Yields lines without their ends. `chains` is the moment exported: later receipts are left out."""
    yield HEADER
    ranges = []
    for chain in sorted(chains, key=lambda chain: (chain.last, chain.id), reverse=True):
        first = None
        async for _, entry in merged(store, [Span(chain.id, chain.first, chain.last)], newest_first=True):
            if first is None:
                yield chain_line(chain.id, chain.checkpoint)
            first = entry.position.seq
            yield entry.line
        if first is not None:
            checkpoint = digest(chain.checkpoint)
            ranges.append(Range(chain=chain.id, first=first, last=chain.last.seq, checkpoint=checkpoint))
    full: list[str] = [
        lane for lane, cap in caps(max_receipts).items() if size(c for c in chains if c.lane == lane) >= cap
    ]
    now = int(time.time() * 1000)
    yield manifest.signed_line(Manifest(at=now, max_age=int(max_age), full=full, chains=ranges), signers)


def chain_line(chain: str, checkpoint: bytes) -> bytes:
    """A checkpoint, with its claims spelt out for readers. One that is damaged is for `verify` to report."""
    token = checkpoint.decode(errors="replace")
    line: dict[str, object] = {"type": "chain", "chain": chain}
    with suppress(ValueError):
        said = lines.Checkpoint.verified(token)
        line |= {"signer": said.signer.did, "key": said.signer.key, "lane": said.lane}
        line |= {"seq": said.seq, "at": said.at, "head": said.head}
    return lines.dumps(line | {"checkpoint": token})
