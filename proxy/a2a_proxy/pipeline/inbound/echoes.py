"""Masks the handles in an agent's answer, since a task's history repeats the metadata of each of its turns.

A mask is as long as its handle, so JSON and protobuf both stay valid without being parsed.
"""

import re

from a2a_proxy.pipeline.offload import offload
from a2a_proxy.wire import handles
from a2a_proxy.wire.traffic import Event, Reply, Source

_HANDLE = re.compile(handles.FORM.pattern.encode())


async def mask_handles(reply: Reply) -> None:
    if reply.source:
        reply.source = _MaskedSource(reply.source)
    else:
        reply.body = await offload(len(reply.body), _masked, reply.body)


class _MaskedSource:
    __slots__ = ("_source", "ending")

    def __init__(self, source: Source) -> None:
        self._source = source
        self.ending = source.ending

    async def read(self) -> list[Event]:
        events = await self._source.read()
        for event in events:
            if _HANDLE.search(event.raw):
                event.raw, event.data = _masked(event.raw), event.data and _masked(event.data)
        self.ending = self._source.ending
        return events

    def close(self) -> None:
        self._source.close()


def _masked(text: bytes) -> bytes:
    return _HANDLE.sub(lambda found: b"*" * len(found[0]), text)
