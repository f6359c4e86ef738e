"""Finds the receipts that may be in the wanted trees, holding no others.

A first pass finds those that match. Each further pass finds those that share a `txn` or a `call` with them.
Anybody can reuse a `txn`, so `tree` decides which of these belong together.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import Any

from a2a_proxy.receipts import evidence
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.lines import Signer

MAX_RECEIPTS = 20_000
MAX_BYTES = 64 << 20
MAX_PASSES = 3  # for the matches, the rest of their trees, and the other sides of those that kept no `txn`
NEARBY = 60_000  # The two sides of a call that has no id are sought within this many milliseconds.


class TooMany(Exception):
    """The search found more than a trace holds."""


class TreeSearch:
    def __init__(self, wanted: Filter) -> None:
        self._wanted = wanted
        self._size = 0
        self._texts: dict[str, str] = {}  # Both sides of a call keep the same proofs, which are held once.
        self._ids: set[tuple[str, str]] = set()
        self._leads: set[Filter] = set()
        self._kept: dict[tuple[Signer, bytes], tuple[Signer, dict[str, Any]]] = {}

    def finish(self) -> list[tuple[Signer, dict[str, Any]]]:
        """Returns the receipts, whose proofs are unchecked, and lets go of all else."""
        receipts = list(self._kept.values())
        self._ids, self._leads, self._kept, self._texts = set(), set(), {}, {}
        return receipts

    def passes(self) -> Iterator[Sequence[Filter]]:
        """Yields what an index should be asked for. Whatever is read for that goes to `offer`."""
        asked: set[Filter] = set()
        self._leads.add(self._wanted)
        for _ in range(MAX_PASSES):
            known, new = len(self._ids), self._leads - asked
            asked |= new
            yield list(new)
            if len(self._ids) == known:
                break

    def offer(self, signer: Signer, receipt: dict[str, Any], line: bytes) -> bool:
        """Tells whether it keeps the receipt. Raises TooMany."""
        wanted = self._wanted
        if receipt.get("action") == "trust_change" or not wanted.since <= receipt["at"] <= wanted.until:
            return False
        ids = {(name, value) for name in ("txn", "call") if isinstance(value := receipt.get(name), str)}
        if self._ids.isdisjoint(ids) and not wanted.matches(receipt):
            return False
        if (name := (signer, sha256(line).digest())) not in self._kept:
            self._kept[name] = signer, receipt
            texts = self._texts
            receipt.update(
                {key: texts.setdefault(each, each) for key, each in receipt.items() if type(each) is str}
            )
            if wanted.user or wanted.caller or wanted.txn:  # Otherwise the whole of each tree matches.
                self._ids |= ids
                self._leads.update(_leads(receipt, Filter(since=wanted.since, until=wanted.until)))
            self._size += len(line)
        if len(self._kept) > MAX_RECEIPTS or self._size > MAX_BYTES:
            raise TooMany(f"A trace holds at most {MAX_RECEIPTS:,} receipts and {MAX_BYTES >> 20} MiB")
        return True


def _leads(receipt: dict[str, Any], period: Filter) -> Iterator[Filter]:
    """Yields filters for the rest of a receipt's tree, and for the other side of its call.

    No index has `call`. The other side has the same `txn` if the proof carried it, and else the same ids.
    """
    txn, task, context, caller = (
        value if isinstance(value := receipt.get(name), str) else ""
        for name in ("txn", "task", "context", "caller")
    )
    if txn:
        yield replace(period, txn=txn)
    with suppress(ValueError):
        if "call" not in receipt or "txn" in evidence.call_claims(receipt):
            return
    if task or context:
        yield replace(period, task=task) if task else replace(period, context=context)
    elif caller:
        yield Filter(caller=caller, since=receipt["at"] - NEARBY, until=receipt["at"] + NEARBY)
