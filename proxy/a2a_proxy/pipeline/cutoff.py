"""Ends a stream from another task, between two events if possible."""

import asyncio
from typing import Any

from a2a_proxy.pipeline.open_streams import CUT_SECONDS
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Event, Source


class Cutoff:
    """Inside its context, `end` makes the stream raise a refusal.

    A wait for the agent ends at once. A write, or a receipt that is being stored, gets a moment to finish.
    """

    __slots__ = ("_deadline", "_is_reading", "_refusal")

    def __init__(self) -> None:
        self._deadline = asyncio.timeout(None)
        self._is_reading = False
        self._refusal: Refusal | None = None

    @property
    def broke_a_write(self) -> bool:
        """Tells whether the cutoff interrupted a write. Nothing can follow half an event."""
        return self._deadline.expired() and not self._is_reading

    async def __aenter__(self) -> None:
        await self._deadline.__aenter__()

    async def __aexit__(self, *ending: Any) -> None:
        try:
            await self._deadline.__aexit__(*ending)
        except TimeoutError:
            self._raise_if_ended()

    async def read(self, source: Source) -> list[Event]:
        self._raise_if_ended()
        self._is_reading = True
        events = await source.read()
        self._is_reading = False
        self._raise_if_ended()
        return events

    async def end(self, refusal: Refusal) -> None:
        self._refusal = refusal
        wait = 0 if self._is_reading else CUT_SECONDS
        self._deadline.reschedule(asyncio.get_running_loop().time() + wait)

    def _raise_if_ended(self) -> None:
        if refusal := self._refusal:
            advice = f"{refusal.advice.removesuffix('.')}. The stream ends here, and its task may go on"
            raise Refusal(refusal.reason, advice).by(refusal.rule).under(*refusal.setting) from None
