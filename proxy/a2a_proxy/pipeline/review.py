"""Ends the open streams that would not be admitted now, after a block, a reload or a registry change."""

import asyncio
from contextlib import suppress

from a2a_proxy.pipeline import readmission
from a2a_proxy.pipeline.open_streams import OpenStreams
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.registry import Record

REVIEW_SECONDS = 0.25
LOOKUP_SECONDS = 0.25  # A slow registry delays a review by no more. Its answer is still cached for the next.
TURN = 100  # After this many streams, calls get a turn.


class StreamReviewer:
    """A stream is judged once it has opened, and again only when something that decides on it has changed."""

    def __init__(self, streams: OpenStreams) -> None:
        self._streams = streams
        self._judged_by: object = None
        self._records: dict[str, Record | None] = {}  # The HTTP registry gave these at the last review.

    async def review(self, runtime: Runtime) -> None:
        streams, present = self._streams, (runtime, runtime.services.blocks.version)
        due = set(streams.unreviewed if present == self._judged_by else streams.all)
        self._judged_by = present
        streams.unreviewed.clear()
        if runtime.registry.http:
            for stream in due:
                stream.asked = readmission.asked_of_http_registry(runtime, stream)
            changed = await self._look_up(runtime)
            due.update(each for each in streams.all if changed and not changed.isdisjoint(each.asked))
        for number, stream in enumerate(due, 1):
            refusal = await readmission.objection(runtime, stream, self._records)
            if refusal and stream in streams.all:
                streams.discard(stream)
                await stream.end(refusal)
            if number % TURN == 0:
                await asyncio.sleep(0)

    async def _look_up(self, runtime: Runtime) -> set[str]:
        """Returns the names whose records are new. One that cannot be had keeps its last, if it has one."""
        names, before = {name for each in self._streams.all for name in each.asked}, self._records
        self._records = {name: before[name] for name in names & before.keys()}

        async def look_up(name: str) -> None:
            with suppress(Refusal):
                self._records[name] = await runtime.registry.agent(name)

        with suppress(TimeoutError):
            async with asyncio.timeout(LOOKUP_SECONDS):
                await asyncio.gather(*map(look_up, names))
        return {name for name, record in self._records.items() if before.get(name, False) is not record}
