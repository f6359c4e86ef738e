"""The format of a pack, which holds the bodies that one process collected over some seconds.

Each body is stored as a JSON line, the body's bytes, and a newline.

Packs are not signed, since the receipts have the hash of each body.
"""

import re
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Literal, NamedTuple

import msgspec
from nacl.exceptions import CryptoError
from nacl.secret import Aead

from a2a_proxy.archive import bucket as buckets
from a2a_proxy.archive.bucket import Bucket
from a2a_proxy.crypto.encoding import b64
from a2a_proxy.crypto.keys import Key
from a2a_proxy.receipts.bodies import Kind

VERSION = 1
FOLDER, SUFFIX = "bodies", ".pack"
HEADER_SIZE = 256  # No first line is longer.

_POINTER = re.compile(r"([0-9]{8}T[0-9]{6}Z-[0-9a-f]{12})/([0-9]{1,10})-([0-9]{1,10})/([0-9]{1,15})")


class Pointer(NamedTuple):
    """A receipt's `bodies`: the process that kept them, its packs that may have some, and its call."""

    writer: str
    first: int
    last: int
    call: int

    @classmethod
    def parse(cls, text: object) -> "Pointer":
        """Raises ValueError."""
        if not (found := _POINTER.fullmatch(text) if isinstance(text, str) else None):
            raise ValueError("its `bodies` is malformed")
        return cls(found[1], int(found[2]), int(found[3]), int(found[4]))

    def __str__(self) -> str:
        return f"{self.writer}/{self.first}-{self.last}/{self.call}"


class PackHeader(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    type: Literal["bodies"]
    v: int
    at: int  # when its last body was added
    key: str = ""  # This names the key that its bodies are encrypted with, by its public half.
    sum: str = ""  # It is the hash of the pack as it would be without this field.


class Item(NamedTuple):
    """A body, or what stands in its place. `erased` holds a JWS, and `dropped` nothing."""

    call: int
    kind: Kind | Literal["erased", "dropped"]
    data: bytes


class _ItemHeader(msgspec.Struct, forbid_unknown_fields=True):
    call: int
    kind: Literal[Kind, "erased", "dropped"]
    size: int


_ITEM_HEADER = msgspec.json.Decoder(_ItemHeader)


def name(writer: str, number: int) -> str:
    return buckets.numbered(f"{FOLDER}/{writer}", number, SUFFIX)


def numbers(bucket: Bucket, writer: str, after: int = 0) -> AsyncIterator[int]:
    return buckets.numbers(bucket, f"{FOLDER}/{writer}", SUFFIX, after)


def written(header: PackHeader, items: Iterable[Item]) -> bytes:
    pieces: list[bytes] = []
    for call, kind, data in items:
        pieces += b'{"call":%d,"kind":"%b","size":%d}\n' % (call, kind.encode(), len(data)), data, b"\n"
    return b"".join([_first_line(header, pieces), *pieces])


def is_intact(data: bytes) -> bool:
    """Checks a pack's checksum.

    Anybody can write a sum, so this shows only damage. It needs no key and no receipt.
    """
    try:
        return data.startswith(_first_line(header(data), [memoryview(data)[data.find(b"\n") + 1 :]]))
    except ValueError:
        return False


def header(data: bytes) -> PackHeader:
    """Reads the start of a pack. Raises ValueError."""
    try:
        said = msgspec.json.decode(data[:HEADER_SIZE].partition(b"\n")[0], type=PackHeader)
    except (msgspec.DecodeError, UnicodeError):
        raise ValueError("its first line was changed") from None
    if said.v != VERSION:
        raise ValueError(f"it has version {said.v}; this reads {VERSION}")
    return said


def items(data: bytes) -> Iterator[Item]:
    """Yields the items as they are stored. Raises ValueError."""
    start = data.find(b"\n") + 1
    while start < len(data):
        body = data.find(b"\n", start, start + HEADER_SIZE) + 1
        try:
            said = _ITEM_HEADER.decode(data[start:body])
        except (msgspec.DecodeError, UnicodeError):
            said = None
        if not said or said.size < 0 or data[body + said.size : body + said.size + 1] != b"\n":
            raise ValueError(f"it was changed or cut at or after byte {start}")
        yield Item(said.call, said.kind, data[body : body + said.size])
        start = body + said.size + 1


def encrypted(key: Key, plain: Sequence[Item]) -> Iterator[Item]:
    """Encrypts each body separately, so that one can be erased without the key."""
    cipher = _cipher(key)
    for call, kind, data in plain:
        yield Item(call, kind, data if kind == "dropped" else bytes(cipher.encrypt(data)))


def decrypted(key: Key, item: Item) -> bytes:
    """Raises ValueError."""
    try:
        return _cipher(key).decrypt(item.data)
    except (CryptoError, ValueError):
        raise ValueError(f"its {item.kind} was changed: it does not decrypt") from None


def _first_line(said: PackHeader, rest: Iterable[bytes | memoryview]) -> bytes:
    def stating(total: str) -> bytes:
        return msgspec.json.encode(msgspec.structs.replace(said, sum=total)) + b"\n"

    hashed = sha256(stating(""))
    for piece in rest:
        hashed.update(piece)
    return stating(b64(hashed.digest()))


def _cipher(key: Key) -> Aead:
    return Aead(key.derive("archived bodies"))
