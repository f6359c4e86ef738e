"""Masks the secrets that an agent has echoed in its answer. A mask is as long as the secret."""

from collections.abc import Callable

from a2a_proxy.pipeline.offload import offload
from a2a_proxy.wire.traffic import Event, Reply, Source

Mask = Callable[[bytes], bytes]


async def mask_reply(reply: Reply, mask: Mask) -> None:
    """Masks the body now, or each event as it is read."""
    if reply.source:
        reply.source = _MaskedSource(reply.source, mask)
    else:
        reply.body = await offload(len(reply.body), mask, reply.body)


def mask_events(events: list[Event], mask: Mask) -> list[Event]:
    for event in events:
        if (raw := mask(event.raw)) != event.raw:
            event.raw, event.data = raw, event.data and mask(event.data)
    return events


def mask_status(reply: Reply, mask: Mask) -> None:
    """Masks the headers, and a gRPC status with its trailers."""

    def masked(text: str) -> str:
        return mask(text.encode(errors="surrogateescape")).decode(errors="surrogateescape")

    headers = [(name, masked(value)) for name, value in reply.headers.items()]
    reply.headers.clear()
    reply.headers.extend(headers)
    reply.phrase = reply.phrase and masked(reply.phrase)
    reply.trailers = tuple(
        (name, mask(value) if isinstance(value, bytes) else masked(value)) for name, value in reply.trailers
    )


def mask_ending(ending: Reply, mask: Mask) -> None:
    """Masks the gRPC status with which a stream has ended."""
    mask_status(ending, mask)
    ending.body = mask(ending.body)


class _MaskedSource:
    __slots__ = ("_mask", "_source", "ending")

    def __init__(self, source: Source, mask: Mask) -> None:
        self._source = source
        self._mask = mask
        self.ending = source.ending

    async def read(self) -> list[Event]:
        events = mask_events(await self._source.read(), self._mask)
        self.ending = self._source.ending
        if not events:
            mask_ending(self.ending, self._mask)
        return events

    def close(self) -> None:
        self._source.close()
