"""Keeps a conversation's bodies in bounded memory. Polls repeat a task, so equal blocks are kept once."""

from typing import NamedTuple

from a2a_proxy.receipts.bodies import Kind

MAX_RECEIPTS = 5000
MAX_HELD = 28 << 20  # of receipts and distinct blocks
MAX_READ = 256 << 20  # of bodies, with their repeats
BLOCK = 4096
BODY_OVERHEAD = 200

Blocks = tuple[bytes, ...]


class TooLong(Exception):
    """A conversation is past a limit. The text names it."""


class HeldBody(NamedTuple):
    kind: Kind
    blocks: Blocks

    @property
    def data(self) -> bytes:
        return b"".join(self.blocks)


class Holding:
    """Its methods raise TooLong."""

    def __init__(self) -> None:
        self._blocks: dict[bytes, bytes] = {}
        self._receipts = self._held = self._read = 0

    def receipt(self, line: bytes) -> None:
        self._receipts += 1
        if self._receipts > MAX_RECEIPTS:
            raise TooLong(f"it has more than {MAX_RECEIPTS:,} receipts")
        self._take(2 * len(line))  # It is held as it was written, and parsed.

    def blocks(self, data: bytes) -> Blocks:
        return tuple(self._once(data[start : start + BLOCK]) for start in range(0, len(data), BLOCK))

    def body(self, kind: Kind, blocks: Blocks) -> HeldBody:
        """Counts a body for each receipt that covers it."""
        size = sum(map(len, blocks))
        self._read += size
        if self._read > MAX_READ or size > MAX_HELD:
            raise TooLong(
                f"its bodies have more than {MAX_READ >> 20} MiB, or one more than {MAX_HELD >> 20}"
            )
        self._take(BODY_OVERHEAD)
        return HeldBody(kind, blocks)

    def _once(self, block: bytes) -> bytes:
        self._take(8 if block in self._blocks else len(block))
        return self._blocks.setdefault(block, block)

    def _take(self, size: int) -> None:
        self._held += size
        if self._held > MAX_HELD:
            raise TooLong(f"its receipts and bodies take more than {MAX_HELD >> 20} MiB")
