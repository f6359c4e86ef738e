"""Masks the handles that `users.in_metadata` gave an agent, where a task's history repeats them."""

from a2a_proxy.pipeline.masking import mask_reply
from a2a_proxy.wire import handles
from a2a_proxy.wire.traffic import Reply


async def mask_handles(reply: Reply) -> None:
    await mask_reply(reply, handles.masked_in_metadata)
