"""Revocations of users' grants. Each has its own store key, which calls check, and one map lists them all."""

import json
import time
from collections.abc import Sequence
from itertools import compress
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from a2a_proxy.incidents.trail import Trail
from a2a_proxy.receipts.lines import iso
from a2a_proxy.receipts.model import ChangeFields
from a2a_proxy.store import keys
from a2a_proxy.store.base import LONGEST_TTL, Delete, Key, Put, PutFields, Step, Store

_VERSION = "1."


class Revocation(NamedTuple):
    user: str
    nonce: str | None  # It is None for all the user's grants.

    @property
    def key(self) -> Key:
        return keys.revocation(self.user, self.nonce)

    async def make(self, trail: Trail) -> None:
        """An operator's revocation lasts until it is undone."""
        entry = _VERSION + json.dumps(self._asdict() | {"since": int(time.time() * 1000)})
        await trail.record(self._change("revoke"), [Put(self.key, "1", None), self._listing(entry)])

    async def make_own(self, trail: Trail, seconds: float, steps: Sequence[Step]) -> None:
        """A user's own ends with the grant. It is not listed, since any user could then fill the list."""
        await trail.record(self._change("revoke"), [Put(self.key, "1", seconds), *steps])

    async def undo(self, trail: Trail) -> None:
        await trail.record(self._change("unrevoke"), [Delete(self.key), self._listing(None)])

    def _listing(self, entry: str | None) -> PutFields:
        return PutFields(keys.REVOCATIONS, {self.key.name: entry}, LONGEST_TTL)

    def _change(self, operation: Literal["revoke", "unrevoke"]) -> ChangeFields:
        change: ChangeFields = {"operation": operation, "user": self.user}
        if self.nonce is not None:
            change["grant"] = self.nonce
        return change


async def listed(store: Store) -> list[dict[str, Any]]:
    """Returns the operators' revocations, oldest first. An older release undoes one and leaves it listed."""
    values = (await store.fields(keys.REVOCATIONS)).values()
    entries = [json.loads(each.removeprefix(_VERSION)) for each in values if each.startswith(_VERSION)]
    wanted = [Revocation(each["user"], each["nonce"]).key for each in entries]
    standing = compress(entries, await store.get(wanted) if wanted else ())
    return [each | {"since": iso(each["since"])} for each in sorted(standing, key=itemgetter("since"))]
