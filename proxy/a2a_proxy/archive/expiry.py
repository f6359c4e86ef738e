"""Applies `archive.retention`, by deleting whole packs of bodies."""

import time
from contextlib import suppress
from datetime import UTC, datetime

from a2a_proxy.archive import packs
from a2a_proxy.archive.bucket import Bucket

AHEAD = 3600  # A pack that is dated more seconds ahead than this was dated by a clock that had stepped.


async def expire(bucket: Bucket, before: float) -> int:
    """Deletes the packs whose newest body is older than a Unix time, and returns their count."""
    deleted, latest_start = 0, f"{datetime.fromtimestamp(max(0, before), UTC):%Y%m%dT%H%M%SZ}~"
    await bucket.discard_drafts()
    for writer in await bucket.folders(packs.FOLDER):
        if writer < latest_start:  # A writer's name starts with the time at which it started.
            deleted += await _expire_writer(bucket, writer, before)
    return deleted


async def _expire_writer(bucket: Bucket, writer: str, before: float) -> int:
    """Deletes one writer's expired packs.

    A pack whose time cannot be read or believed goes with the next that is due.
    """
    deleted, due = 0, []
    async for number in packs.numbers(bucket, writer):
        due.append(packs.name(writer, number))
        with suppress(ValueError):
            at = packs.header(await bucket.get(due[-1], size=packs.HEADER_SIZE) or b"").at / 1000
            if at > time.time() + AHEAD:
                continue
            if at >= before:
                break
            for name in due:
                await bucket.delete(name)
            deleted, due = deleted + len(due), []
    return deleted
