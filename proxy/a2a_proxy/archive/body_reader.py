"""Reads the bodies that a receipt covers, and checks them against it."""

from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from cachetools import LRUCache

from a2a_proxy.archive import packs
from a2a_proxy.archive.bucket import Bucket
from a2a_proxy.archive.packs import Item, Pointer
from a2a_proxy.crypto.keys import Key
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.bodies import Body, BodyCheck
from a2a_proxy.receipts.lines import Signer

ERASURE = "trust-erasure+jwt"
CACHED = 16 << 20  # The packs that were read last are kept up to this size.

Absence = Literal["not recorded", "erased", "expired", "missing", "encrypted"]
_EXPLAINED: dict[Absence, str] = {
    "not recorded": "no bodies were recorded",
    "erased": "its bodies were erased",
    "expired": "its bodies have expired",
    "missing": "its bodies are not in the archive: they are on their way, have expired, or were lost",
    "encrypted": "its bodies are encrypted with a key that is not at hand",
}


class NoBodies(Exception):
    """A receipt's bodies cannot be read, for a reason that is no sign of tampering."""

    def __init__(self, absence: Absence, erased_by: Signer | None = None) -> None:
        super().__init__(_EXPLAINED[absence])
        self.absence = absence
        self.erased_by = erased_by  # Anybody can sign an erasure, so a verifier must know this one.


class FalseBodies(Exception):
    """A receipt's bodies are not those that it covers. The text names the pack."""


class _Pack(NamedTuple):
    key: str
    calls: Mapping[int, list[Item]]
    size: int


class BodyReader:
    """Each method raises NoBodies, FalseBodies or ArchiveError."""

    def __init__(self, bucket: Bucket, keys: Sequence[Key] = ()) -> None:
        self._bucket = bucket
        self._keys = {key.multibase: key for key in keys}
        self._packs: LRUCache[str, _Pack] = LRUCache(CACHED, lambda pack: min(pack.size, CACHED))
        self._oldest: dict[str, int | None] = {}  # This is the number of each writer's first pack.

    async def covered(self, receipt: Mapping[str, Any]) -> AsyncIterator[Body]:
        """Yields the bodies in their order. They are authentic only if it ends without raising.

        Each receipt of a stream covers the request, and each seal all the events before it.
        """
        if "bodies" not in receipt:
            raise NoBodies("not recorded")
        where = "the archive"
        try:
            pointer, check = Pointer.parse(receipt["bodies"]), BodyCheck(receipt)
            for number in range(pointer.first, pointer.last + 1):
                where = packs.name(pointer.writer, number)
                pack = await self._pack(pointer.writer, number)
                for item in pack.calls.get(pointer.call, ()):
                    if check.add(body := self._body(pointer, pack, item)):
                        yield body
            if pointer.first < pointer.last:
                where = f"{packs.name(pointer.writer, pointer.first)} to {where}"
            check.finish()
        except ValueError as error:
            raise FalseBodies(f"in {where}, {error}") from None

    def _body(self, pointer: Pointer, pack: _Pack, item: Item) -> Body:
        if item.kind == "dropped":
            raise NoBodies("missing")
        if item.kind == "erased":
            raise NoBodies("erased", _eraser(pointer, item))
        if pack.key and pack.key not in self._keys:
            raise NoBodies("encrypted")
        return Body(item.kind, packs.decrypted(self._keys[pack.key], item) if pack.key else item.data)

    async def _pack(self, writer: str, number: int) -> _Pack:
        name = packs.name(writer, number)
        if (pack := self._packs.get(name)) is None:
            data = await self._load(writer, number)
            key, calls = packs.header(data).key, defaultdict(list)
            for item in packs.items(data):
                calls[item.call].append(item)
            pack = self._packs[name] = _Pack(key, calls, len(data) + 256 * len(calls))
        return pack

    async def _load(self, writer: str, number: int) -> bytes:
        """Loads a pack.

        A process writes its packs in order, and they expire in order, so only a hole is tampering.
        """
        bucket, name = self._bucket, packs.name(writer, number)
        if writer not in self._oldest:
            self._oldest[writer] = await anext(packs.numbers(bucket, writer), None)
        if (oldest := self._oldest[writer]) is None or number < oldest:
            raise NoBodies("expired" if oldest else "missing")
        if (data := await bucket.get(name)) is not None:
            return data
        if not await anext(packs.numbers(bucket, writer, number), None):
            raise NoBodies("missing")
        if (data := await bucket.get(name)) is not None:  # It was written a moment ago.
            return data
        if await anext(packs.numbers(bucket, writer), number) >= number:
            raise NoBodies("expired")
        raise ValueError("the pack was removed, though those before and after it are there")


def _eraser(pointer: Pointer, item: Item) -> Signer:
    try:
        signer, claims = lines.verified(item.data.decode(errors="replace"), ERASURE)
    except ValueError as error:
        raise ValueError(f"the record of its erasure does not verify: {error}") from None
    if (claims.get("writer"), claims.get("call")) != (pointer.writer, pointer.call):
        raise ValueError("the record of its erasure is that of another call")
    return signer
