"""Ends the open streams that would not be admitted now, after a block, a reload or a registry change."""

import asyncio
import logging
import random
from collections import defaultdict
from contextlib import suppress

from a2a_proxy.pipeline import readmission
from a2a_proxy.pipeline.open_streams import OpenStream
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.refusal import Reason, Refusal

REVIEW_SECONDS = 0.1
LOOKUP_SECONDS = 1
LOOKUPS_AT_ONCE = 32  # This leaves most of the registry cache's fetches to new calls.
TURN = 100  # After this many streams, calls get a turn.


class StreamReviewer:
    """A stream is judged once it has opened, and again only when something that decides on it has changed."""

    def __init__(self) -> None:
        self._judged_by: object = None

    async def review(self, runtime: Runtime) -> None:
        """Ends the streams that would now be refused.

        It never waits for a registry, so a slow one delays no block.
        """
        streams, present = runtime.services.streams, (runtime, runtime.services.blocks.version)
        due = list(streams.due if present == self._judged_by else streams.all)
        self._judged_by = present
        streams.due.clear()
        for number, stream in enumerate(due, 1):
            refusal = await _objection(runtime, stream)
            if refusal and stream in streams.all:
                streams.discard(stream)
                await stream.end(refusal)
            if number % TURN == 0:
                await asyncio.sleep(0)


async def _objection(runtime: Runtime, stream: OpenStream) -> Refusal | None:
    """Returns why a stream must end, if it must. An internal error ends only this stream."""
    try:
        stream.asked = readmission.asked_of_http_registry(runtime, stream)
        return await readmission.objection(runtime, stream)
    except Exception as error:
        logs.log(logging.ERROR, "fault", error=logs.where(error))
        return Refusal(Reason.INTERNAL_ERROR, "the proxy has a fault; report this X-Request-Id")


async def ask_registry(runtime: Runtime) -> None:
    """Gives each stream the HTTP registry's records of its parties, and has it reviewed if one is new.

    Each worker stops at its first failure, so a registry that is down gets only a few requests. The order is
    random, so names that always fail hide no others for long.
    """
    if not (registry := runtime.registry.http):
        return
    streams, by_name = runtime.services.streams, defaultdict[str, list[OpenStream]](list)
    for stream in streams.all:
        for name in stream.asked:
            by_name[name].append(stream)
    names = iter(random.sample(list(by_name), len(by_name)))

    async def work() -> None:
        with suppress(Refusal):
            for name in names:
                record = await registry.agents.get(name)
                for stream in by_name[name]:
                    streams.note(stream, name, record)
                if registry.agents.failure(name):  # An old record stood in for the answer.
                    return

    await asyncio.gather(*(work() for _ in range(min(LOOKUPS_AT_ONCE, len(by_name)))))
