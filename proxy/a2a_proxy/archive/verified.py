"""Reads receipts from the store, an archive or a segment, and verifies their hash chains and signatures.

The proofs inside them are left to the caller. Only `verification` can show that no receipt is missing.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from a2a_proxy.archive import catalog, presence, progress, segments
from a2a_proxy.archive.bucket import Bucket
from a2a_proxy.archive.progress import ArchiveProgress
from a2a_proxy.archive.signers import SignerPolicy
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.receipts import query
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.lines import MAX_NUMBER, Checkpoint, Signer
from a2a_proxy.receipts.merge import Span, one_by_one
from a2a_proxy.receipts.reading import Broken
from a2a_proxy.store import keyring
from a2a_proxy.store.base import Chain, Place, Store

STORE = "the store"
AHEAD = 2  # This many segments are loaded while one is read.


class Verified(NamedTuple):
    receipt: dict[str, Any]
    line: bytes
    signer: Signer  # of its chain
    source: str  # It is a file, a segment or `STORE`.
    number: int = 0  # of its line there
    witnesses: Sequence[Signer] = ()  # They are as in `Archived`, and `SignerPolicy` has accepted one.

    @property
    def where(self) -> str:
        return f"{self.source}, line {self.number}" if self.number else f"in {self.source}"


Keep = Callable[[Verified], bool]  # It gets each receipt that is read, and tells whether that one is wanted.


class FalseReceipts(Exception):
    """What was read does not verify. The text says where and why."""


async def learn_links(store: Store, policy: SignerPolicy) -> None:
    """Loads the key links from the store. Only the store has all the links to the config's earlier keys."""
    for did in {signer.did for signer in policy.own}:
        policy.add_links(await keyring.links(store, did))


async def read_own(
    store: Store, archive: tuple[Bucket, str] | None, near: Sequence[Filter], keep: Keep, policy: SignerPolicy
) -> None:
    """Reads at least what matches one of `near`, in a store and in its archive, which has this URL.

    The store is read first, since what it prunes meanwhile is then in the archive. A receipt may come twice.
    """
    done = await progress.load(store, archive[1]) if archive else ArchiveProgress()
    if archive:
        await presence.require(archive[0], done)
    if not all(wanted.label for wanted in near):  # The store has no index for these.
        since = min(wanted.since for wanted in near)
        await _read_store(store, lambda chain: done.through(chain).seq + 1, since, keep, policy)
        if archive:
            await read_archive(archive[0], near, keep, policy)
        return
    lacking = {_place(each) for wanted in near async for each in query.matching(store, wanted)}

    def tick_off(found: Verified) -> bool:
        lacking.discard(_place(found.receipt))
        return keep(found)

    async def read_back_to(places: Iterable[Place]) -> None:
        if oldest := {place.chain: place.seq for place in sorted(places, reverse=True)}:
            await _read_store(store, lambda chain: oldest.get(chain, MAX_NUMBER), 0, tick_off, policy)

    await read_back_to(place for place in lacking if not done.has(place))
    if archive:
        await read_archive(archive[0], near, tick_off, policy)
        await read_back_to(lacking)


async def read_archive(bucket: Bucket, near: Sequence[Filter], keep: Keep, policy: SignerPolicy) -> None:
    """Reads the segments that the index gives for one of `near`."""
    numbers = [each.number for each in await catalog.find(bucket, *near)]
    async with aclosing(loading(bucket, numbers)) as loads:
        async for number, load in loads:
            read_segment(await load, segments.name(number), keep, policy, number)


def read_segment(data: bytes, name: str, keep: Keep, policy: SignerPolicy, number: int | None = None) -> None:
    try:
        opened = segments.opening(data, number)
        policy.add_links(opened.header.key_links)
        for each in segments.receipts(data, opened):
            found = Verified(each.receipt, each.line, each.signer, name, each.number, each.witnesses)
            if segments.is_receipt(each.receipt) and keep(found):
                policy.admit_segment(opened.signers)
                policy.admit(each.receipt["chain"], each.signer, each.witnesses)
    except Broken as broken:
        raise FalseReceipts(f"{name}, {broken}") from None
    except ValueError as error:
        raise FalseReceipts(f"{name}, line 1: {error}") from None


async def loading(bucket: Bucket, numbers: Iterable[int]) -> AsyncGenerator[tuple[int, asyncio.Task[bytes]]]:
    """Yields each number with the task that loads its segment, which it has started ahead of its turn."""
    loads: deque[tuple[int, asyncio.Task[bytes]]] = deque()
    try:
        for number in numbers:
            loads.append((number, asyncio.create_task(segments.load(bucket, number))))
            await asyncio.sleep(0)  # The reader may never yield to the event loop.
            if len(loads) > AHEAD:
                yield loads.popleft()
        while loads:
            yield loads.popleft()
    finally:
        await asyncio.gather(
            *(load for _, load in loads if load.cancel() or load.done()), return_exceptions=True
        )


async def stored(store: Store, chain: Chain, oldest: int) -> AsyncIterator[Verified]:
    """Yields a chain from its checkpoint back to this `seq`, unless it ends sooner. Raises ValueError."""
    said = checkpoint_of(chain)
    seq, expected = said.seq, said.head
    async for place, entry in one_by_one(store, [Span.of(chain)]):
        receipt = segments.parsed(entry.line)
        if digest(entry.line) != expected or not segments.is_receipt(receipt):
            cause = "was changed: its hash is not the signed one" if place.seq == seq else "is missing"
            raise ValueError(f"receipt {seq} of chain {chain.id} {cause}")
        yield Verified(receipt, entry.line, said.signer, STORE)
        if seq <= oldest:
            return
        seq, expected = seq - 1, str(receipt.get("prev"))


def checkpoint_of(chain: Chain) -> Checkpoint:
    """Raises ValueError."""
    try:
        said = Checkpoint.verified(chain.checkpoint.decode(errors="replace"))
        if said.chain != chain.id:
            raise ValueError("it is another chain's")
    except ValueError as error:
        raise ValueError(f"the checkpoint of chain {chain.id} is false: {error}") from None
    return said


async def _read_store(
    store: Store, oldest: Callable[[str], int], since: int, keep: Keep, policy: SignerPolicy
) -> None:
    """Follows each chain back from its checkpoint, as far as its `oldest` seq or the time `since`."""
    for chain in await store.chains():
        if chain.last.seq >= oldest(chain.id) and chain.last.at >= since:
            try:
                await _read_chain(store, chain, oldest(chain.id), since, keep, policy)
            except ValueError as error:
                raise FalseReceipts(f"in {STORE}, {error}") from None


async def _read_chain(
    store: Store, chain: Chain, oldest: int, since: int, keep: Keep, policy: SignerPolicy
) -> None:
    async for found in stored(store, chain, oldest):
        if found.receipt["at"] < since:
            return
        if keep(found):
            policy.admit(chain.id, found.signer)


def _place(receipt: Mapping[str, Any]) -> Place:
    return Place(receipt["at"], receipt["chain"], receipt["seq"])
