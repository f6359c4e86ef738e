"""The interface to the archive's folder or bucket. A name is a path with `/`, below the archive's URL."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import NamedTuple

from a2a_proxy.config.errors import WordedError

PROBE = "probe"  # This object is written only to see how the archive takes a write.


class ArchiveError(WordedError):
    """The archive cannot be reached, or does not hold what it should. The text is for its operator."""


class StoredObject(NamedTuple):
    name: str
    size: int


class Bucket(ABC):
    """Each method raises ArchiveError in bounded time, and none blocks the event loop.

    An object is written whole or not at all, and is durable when its write returns.
    """

    async def prepare(self) -> None:  # noqa: B027
        """Comes before a process's first write."""

    async def discard_drafts(self) -> None:  # noqa: B027
        """Removes what writes that were cut short have left behind, which may hold bodies."""

    @abstractmethod
    async def get(self, name: str, start: int = 0, size: int | None = None) -> bytes | None:
        """Returns None if there is no such object. A range that runs past its end is cut short."""

    @abstractmethod
    async def create(self, name: str, data: bytes) -> bool:
        """Returns False, and changes nothing, if the name is taken."""

    @abstractmethod
    async def replace(self, name: str, data: bytes) -> None: ...

    @abstractmethod
    async def delete(self, name: str) -> None:
        """Deletes an object, if it exists."""

    @abstractmethod
    def objects(self, folder: str, after: str = "") -> AsyncIterator[StoredObject]:
        """Yields all that is below a folder and has a name above `after`, in order, as it is asked for."""

    @abstractmethod
    async def folders(self, folder: str) -> list[str]:
        """Returns the last part of the name of each folder in a folder, in order."""


def numbered(folder: str, number: int, suffix: str) -> str:
    """Names sort as their numbers do, and no folder holds more than a thousand."""
    return f"{folder}/{number // 1000:07}/{number:010}{suffix}"


async def numbers(bucket: Bucket, folder: str, suffix: str, after: int = 0) -> AsyncIterator[int]:
    """Yields the numbers of what `numbered` has named, and passes over any other file."""
    async for name, _ in bucket.objects(folder, numbered(folder, after, suffix)):
        digits = name.removesuffix(suffix)[-10:]
        if digits.isdecimal() and name == numbered(folder, int(digits), suffix):
            yield int(digits)
