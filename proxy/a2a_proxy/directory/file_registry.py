"""The registry that is loaded from `registry.file`."""

import ctypes
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from a2a_proxy.directory.listing import NOTHING, Listing
from a2a_proxy.wire.registry import Record

Records = Iterable[Record]

# This hides an object from the garbage collector, which would hold up every call while it went through
# 100,000 records. They are in no cycle, so they are still freed with their last reference.
_untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))


class FileRegistry:
    def __init__(self, records: Records = (), paced: Callable[[Records], Iterator[Record]] = iter) -> None:
        """Each pass over the records goes through `paced`, which may pause it.

        A caller that has no DID is only in `records` and `by_did`, so no search finds it as a peer.
        """
        self.records = tuple(records)
        peers = tuple(record for record in paced(self.records) if record.did.startswith("did:"))
        self._all = Listing(self.records if len(peers) == len(self.records) else peers)
        self.by_did = {record.did: record for record in paced(self.records)}
        self.by_url = {each.url.rstrip("/"): each for each in paced(reversed(peers)) if each.url}
        in_order, by_trust = _by_capability(paced(peers)), _by_capability(paced(self._all.by_trust))
        self._able = {name: Listing(able, by_trust[name]) for name, able in in_order.items()}
        for listing in (self._all, *self._able.values()):
            _untrack(listing.records)
            _untrack(listing.by_trust)
        _untrack(self.records)
        for record in paced(self.records):
            _untrack(record)

    def having(self, capability: str) -> Listing:
        """Lists the agents that have a capability, or all agents if none is given."""
        return self._able.get(capability, NOTHING) if capability else self._all


def _by_capability(records: Records) -> dict[str, list[Record]]:
    able = defaultdict(list)
    for record in records:
        for capability in set(record.capabilities or ()):
            able[capability].append(record)
    return able
