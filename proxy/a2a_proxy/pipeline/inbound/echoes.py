"""Masks the handles that `users.in_metadata` gave an agent, where a task's history repeats them.

A mask is as long as its handle, so JSON and protobuf both stay valid without being parsed.
"""

import re

from a2a_proxy.pipeline.offload import offload
from a2a_proxy.wire import handles
from a2a_proxy.wire.traffic import Event, Reply, Source

# This is the member `context` up to its text: in JSON, and as an entry of a protobuf Struct.
_MEMBER = rb'"context" *: *"|\x07context\x12.\x1a.'
_HANDLE = re.compile(b"(%b)(%b)" % (_MEMBER, handles.FORM.pattern.encode()))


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
    return _HANDLE.sub(lambda found: found[1] + b"*" * len(found[2]), text)
