"""Decompresses an answer in small pieces, so that the size limits also stop a decompression bomb."""

import zlib
from collections import deque
from collections.abc import Iterable

PIECE = 32 * 1024  # One step takes in, and gives out, at most this much.

_UNDONE = ("gzip", "x-gzip", "deflate")
_OTHERS = ("br", "zstd", "compress", "x-compress", "dcb", "dcz")


class Undecodable(ValueError):
    """Its text is the cause, and begins with "its answer"."""


class Inflater:
    """Reads gzip, of one member or several, and deflate with zlib's header or without."""

    __slots__ = ("_input", "_is_full", "_zlib", "is_ended")

    def __init__(self) -> None:
        self._input: deque[bytes] = deque()
        self._zlib: zlib._Decompress | None = None
        self._is_full = False  # The last piece was as large as it may be, so zlib may hold more.
        self.is_ended = True  # Nothing that has begun is unfinished.

    @classmethod
    def of(cls, content_encoding: Iterable[str]) -> "Inflater | None":
        """Returns None for an answer that is not compressed. Raises Undecodable.

        As clients do, this ignores a word that names no compression, such as `utf-8`.
        """
        words = [word.strip() for word in ",".join(content_encoding).lower().split(",")]
        codings = [word for word in words if word in _UNDONE or word in _OTHERS]
        if len(codings) > 1 or (codings and codings[0] in _OTHERS):
            raise Undecodable(
                f"its answer is compressed with {' and '.join(codings[:3])}, against Accept-Encoding: "
                "identity, and only one gzip or deflate is undone"
            )
        return cls() if codings else None

    @property
    def has_more(self) -> bool:
        """Tells whether `step` has work without being fed."""
        return self._is_full or bool(self._input)

    def feed(self, data: bytes) -> None:
        self._input.extend(data[at : at + PIECE] for at in range(0, len(data), PIECE))

    def step(self) -> bytes:
        """Returns the next piece, which may be empty. Raises Undecodable."""
        data = self._input.popleft() if self._input else b""
        if self.is_ended:
            if not data or (self._zlib and data[0] != 0x1F):  # Clients ignore what trails the last member.
                return b""
            self._zlib = zlib.decompressobj(_window(data[0]))
        assert self._zlib
        try:
            piece = self._zlib.decompress(data, PIECE)
        except zlib.error:
            raise Undecodable("its answer is not the gzip or deflate that Content-Encoding says") from None
        self.is_ended = self._zlib.eof
        self._is_full = len(piece) == PIECE and not self.is_ended
        if rest := self._zlib.unused_data if self.is_ended else self._zlib.unconsumed_tail:
            self._input.appendleft(rest)
        return piece

    def finish(self) -> None:
        """Raises Undecodable unless the compressed data came whole."""
        if not self.is_ended:
            raise Undecodable("its answer ends in the middle of its compressed data")


def _window(first: int) -> int:
    """Returns zlib's `wbits`. Servers mislabel the three formats, so the first byte decides."""
    has_header = first == 0x1F or (first & 0x0F == zlib.DEFLATED and first < 0x80)
    return 32 + zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS
