"""An archive in an S3 bucket. The server must honour `If-None-Match: *`, so that a name is taken once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from a2a_proxy.archive import s3_client, s3_errors
from a2a_proxy.archive.bucket import PROBE, ArchiveError, Bucket, StoredObject
from a2a_proxy.config.archive import ArchiveSettings
from a2a_proxy.config.network import Network

TIMEOUT = 60  # This is in seconds, and includes retries and getting credentials.
PAGE = 1000  # S3 lists this many objects in one answer.


class S3Bucket(Bucket):
    def __init__(self, settings: ArchiveSettings, network: Network) -> None:
        self._settings, self._network = settings, network

    async def prepare(self) -> None:
        """Checks that the server supports conditional writes.

        A server that ignores the condition would let one replica overwrite the segments of another.
        """
        text = b"a2a-proxy writes this twice, to see that the server refuses the second write.\n"
        if await self.create(PROBE, text) and await self.create(PROBE, text):
            raise self._error(s3_errors.UNCONDITIONAL)

    async def get(self, name: str, start: int = 0, size: int | None = None) -> bytes | None:
        async with self._request() as store:
            try:
                if size is None:
                    answer = await store.get_async(
                        name, options={"range": {"offset": start}} if start else {}
                    )
                    return bytes(await answer.bytes_async())
                # HTTP has no range of no bytes.
                return bytes(await store.get_range_async(name, start=start, length=size or 1))[:size]
            except (BaseError, FileNotFoundError) as error:
                if s3_errors.is_absent(error):
                    return None
                if s3_errors.status(error) == 416:  # The range starts at the object's end, or after it.
                    return b""
                raise

    async def create(self, name: str, data: bytes) -> bool:
        async with self._request() as store:
            try:
                await store.put_async(name, data, mode="create", use_multipart=False)
            except AlreadyExistsError as error:
                if s3_errors.status(error) == 409:  # Another write is under way, and may yet fail.
                    raise
                return False
        return True

    async def replace(self, name: str, data: bytes) -> None:
        async with self._request() as store:
            await store.put_async(name, data, use_multipart=False)

    async def delete(self, name: str) -> None:
        async with self._request() as store:
            try:
                await store.delete_async(name)
            except FileNotFoundError as error:
                if not s3_errors.is_absent(error):
                    raise

    async def objects(self, folder: str, after: str = "") -> AsyncIterator[StoredObject]:
        async with self._request() as store:
            pages = store.list(folder, offset=after or None, chunk_size=PAGE)
        while True:
            async with self._request():
                if not (page := await anext(pages, None)):
                    return
            for each in page:
                yield StoredObject(each["path"], each["size"])

    async def folders(self, folder: str) -> list[str]:
        async with self._request() as store:
            listed = await store.list_with_delimiter_async(folder)
        return sorted(path.rpartition("/")[2] for path in listed["common_prefixes"])

    @cached_property
    def _store(self) -> S3Store:
        try:
            return s3_client.configured(self._settings, self._network)
        except ValueError as error:
            raise self._error(str(error)) from None

    @asynccontextmanager
    async def _request(self) -> AsyncIterator[S3Store]:
        try:
            async with asyncio.timeout(TIMEOUT):
                yield self._store
        except TimeoutError:
            raise self._error(s3_errors.SILENT) from None
        except (BaseError, OSError) as error:
            raise self._error(s3_errors.explained(error)) from None

    def _error(self, cause: str) -> ArchiveError:
        return ArchiveError(f"the archive {self._settings.url} cannot be used: {cause}")
