"""Distinguishes a missing archive from an empty one, by what the store records about it."""

from a2a_proxy.archive import segments
from a2a_proxy.archive.bucket import ArchiveError, Bucket
from a2a_proxy.archive.progress import ArchiveProgress

RESTORE = "Restore it, or give `archive.url` a new place"


async def has_segments(bucket: Bucket, after: int = 0) -> bool:
    return await anext(segments.numbers(bucket, after), None) is not None


async def require(bucket: Bucket, done: ArchiveProgress) -> None:
    """Raises ArchiveError unless the archive has the segment that the store wrote last, or a later one."""
    if done.number and not await has_segments(bucket, done.number - 1):
        name = segments.name(done.number)
        raise ArchiveError(f"the archive ends before {name}, which was written to it. {RESTORE}")


async def require_in_use(bucket: Bucket, done: ArchiveProgress, url: str) -> None:
    """Raises ArchiveError for a place that no proxy has started with, as after a typo in its URL."""
    is_known = done.is_in_use or done.complete or done.failure or done.number
    if not is_known and not await has_segments(bucket):
        raise ArchiveError(f"there is no archive at {url}, and no proxy has used it yet. Check `archive.url`")
