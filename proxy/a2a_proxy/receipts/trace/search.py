"""Finds the receipts that may be in the wanted trees, holding no others.

A first pass finds those that match. Each further pass finds those that share a `txn` or a `call` with them.
Anybody can reuse a `txn`, so `tree` decides which of these belong together.
"""

from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from a2a_proxy.receipts.evidence import StatedKeys
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.receipts.reading import Line
from a2a_proxy.receipts.trace.sources import Export
from a2a_proxy.receipts.verifier import verify

MAX_RECEIPTS = 20_000
MAX_BYTES = 64 << 20
MAX_PASSES = 3  # for the matches, the rest of their trees, and the other sides of those that kept no `txn`


class TooMany(Exception):
    """The search found more than a trace holds."""


class Findings(NamedTuple):
    receipts: list[tuple[Signer, dict[str, Any]]]  # Each was signed as it is. Its proofs are unchecked.
    signers: list[Signer]  # of all the exports
    keys: StatedKeys


def search(exports: Sequence[Export], wanted: Filter) -> Findings:
    """Verifies the hash chains and the manifest of each export on the way."""
    finder = _Finder(wanted)
    for _ in range(MAX_PASSES):
        known = len(finder.ids)
        for export in exports:
            finder.read(export)
        if len(finder.ids) == known or not (wanted.user or wanted.caller or wanted.txn):
            break
    pinned = {name for export in exports for name in export.signers if "#" in name}
    keys: dict[str, set[bytes]] = {}
    for signer in (*finder.signers, *(Signer(*name.split("#", 1)) for name in pinned)):
        with suppress(ValueError):  # A mistyped --signer verifies nothing.
            keys.setdefault(signer.did, set()).add(signer.public)
    return Findings(list(finder.receipts.values()), list(finder.signers), keys)


class _Finder:
    def __init__(self, wanted: Filter) -> None:
        self._wanted = wanted
        self._size = 0
        self.ids: set[tuple[str, str]] = set()
        self.signers: dict[Signer, None] = {}
        self.receipts: dict[tuple[Signer, bytes], tuple[Signer, dict[str, Any]]] = {}

    def read(self, export: Export) -> None:
        with export.open() as file:
            report = verify(file, export.signers, visit=self._visit)
        self.signers |= dict.fromkeys(report.signers)

    def _visit(self, line: Line, signer: Signer) -> bool:
        """Returns False, since a false proof is shown in its tree and does not end the search."""
        receipt = line.record
        if receipt.get("action") == "trust_change":
            return False
        wanted = self._wanted
        ids = {(name, value) for name in ("txn", "call") if isinstance(value := receipt.get(name), str)}
        if wanted.since <= receipt["at"] <= wanted.until and (ids & self.ids or wanted.matches(receipt)):
            self.ids |= ids
            self._keep(receipt, signer)
        return False

    def _keep(self, receipt: dict[str, Any], signer: Signer) -> None:
        line = orjson.dumps(receipt)
        if (name := (signer, sha256(line).digest())) in self.receipts:
            return
        self.receipts[name] = signer, receipt
        self._size += len(line)
        if len(self.receipts) > MAX_RECEIPTS or self._size > MAX_BYTES:
            raise TooMany(f"A trace holds at most {MAX_RECEIPTS:,} receipts and {MAX_BYTES >> 20} MiB")
