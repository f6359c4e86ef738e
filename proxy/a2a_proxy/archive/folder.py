"""An archive in a folder. It needs hard links, which ensure that each name is created only once."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from a2a_proxy.archive.bucket import ArchiveError, Bucket, StoredObject

T = TypeVar("T")

TIMEOUT = 60  # seconds
THREADS = 8
DRAFTS = ".drafts"  # A file is written in this folder, and then given its name.


class FolderBucket(Bucket):
    def __init__(self, root: Path) -> None:
        self._root = root
        # A mount that hangs keeps its threads. So calls share none of them, and no work queues up for them.
        self._threads = ThreadPoolExecutor(THREADS, "archive")
        self._free = asyncio.Semaphore(THREADS)

    async def prepare(self) -> None:
        """Creates the folder. Nothing else does, so a lost volume is an outage and not a new archive."""
        await self._run(lambda: self._root.mkdir(0o750, parents=True, exist_ok=True))

    async def discard_drafts(self) -> None:
        for name, _ in await self._run(self._list, DRAFTS, ""):
            await self.delete(name)

    async def get(self, name: str, start: int = 0, size: int | None = None) -> bytes | None:
        return await self._run(self._read, name, start, size)

    async def create(self, name: str, data: bytes) -> bool:
        return await self._run(self._write, name, data, os.link)

    async def replace(self, name: str, data: bytes) -> None:
        await self._run(self._write, name, data, os.replace)

    async def delete(self, name: str) -> None:
        await self._run(self._delete, name)

    async def objects(self, folder: str, after: str = "") -> AsyncIterator[StoredObject]:
        for each in await self._run(self._list, folder, after):
            if each.name.endswith("/"):
                async for below in self.objects(each.name[:-1], after):
                    yield below
            else:
                yield each

    async def folders(self, folder: str) -> list[str]:
        listed = await self._run(self._list, folder, "")
        return [name.split("/")[-2] for name, _ in listed if name.endswith("/")]

    async def _run(self, work: Callable[..., T], *arguments: Any) -> T:
        try:
            async with asyncio.timeout(TIMEOUT):
                await self._free.acquire()
                return await asyncio.shield(self._start(work, *arguments))
        except OSError as error:
            cause = error.strerror or f"it did not answer within {TIMEOUT} s"
            raise ArchiveError(f"the archive {self._root} cannot be used: {cause}") from None

    def _start(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        running = asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)
        running.add_done_callback(lambda _: self._free.release())
        return running

    def _read(self, name: str, start: int, size: int | None) -> bytes | None:
        with suppress(FileNotFoundError), (self._root / name).open("rb") as file:
            file.seek(start)
            return file.read(size)
        return None

    def _write(self, name: str, data: bytes, publish: Callable[[Path, Path], None]) -> bool:
        path, draft = self._root / name, self._root / DRAFTS / secrets.token_hex(8)
        draft.parent.mkdir(exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            for folder in reversed(Path(name).parents[:-1]):
                with suppress(FileExistsError):
                    (self._root / folder).mkdir()
                    _sync((self._root / folder).parent)
            publish(draft, path)
        except FileExistsError:
            return False
        except FileNotFoundError:
            if draft.exists() or not draft.parent.exists():
                raise
            return self._write(name, data, publish)  # Another process has just discarded the drafts.
        finally:
            draft.unlink(missing_ok=True)
        _sync(path.parent)
        return True

    def _delete(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)
        with suppress(OSError):  # This ends at the first folder that is not empty.
            for folder in Path(name).parents[:-2]:
                (self._root / folder).rmdir()

    def _list(self, folder: str, after: str) -> list[StoredObject]:
        """Lists a folder. A folder's name ends with `/` here, so that it sorts as the names in it do."""
        found = []
        with suppress(FileNotFoundError), os.scandir(self._root / folder) as entries:
            for entry in entries:
                name = f"{folder}/{entry.name}{'/' if entry.is_dir() else ''}"
                if name > after or (entry.is_dir() and after.startswith(name)):
                    with suppress(FileNotFoundError):
                        found.append(StoredObject(name, entry.stat().st_size))
        return sorted(found)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
