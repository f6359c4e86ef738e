"""Serves the messages of a task or a context. No other route shows bodies, so each read is logged."""

import logging
from typing import Any

from a2a_proxy.receipts import query
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.server.admin.parameters import Asked
from a2a_proxy.server.state import ServerState
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.refusal import Reason, Refusal


async def read(state: ServerState, asked: Asked, reader: str | None) -> dict[str, Any]:
    """`reader` is the address that asks. Raises ValueError for a bad parameter."""
    from a2a_proxy.archive.bucket import ArchiveError
    from a2a_proxy.archive.conversation import conversation
    from a2a_proxy.archive.verified import FalseReceipts
    from a2a_proxy.receipts.conversation.holding import TooLong

    runtime, wanted = state.runtime, Filter.parse(asked)
    if not (wanted.label or wanted.request) or asked.keys() - {"task", "context", "request"}:
        raise ValueError("name a `task`, a `context` or a `request`, and nothing else")
    config, wanted = runtime.config, await query.as_meant(runtime.store, wanted)
    named = {name: getattr(wanted, name)[:200] for name, value in asked.items() if value}
    logs.log(logging.INFO, "conversation read", **named, client=reader)
    try:
        async with state.reading_bodies:
            items = await conversation(config, runtime.store, runtime.services.archive, wanted)
    except TooLong as error:
        raise Refusal(
            Reason.TOO_LARGE, f"the conversation is too long: {error}; use `receipts show`"
        ) from None
    except FalseReceipts as error:
        raise Refusal(Reason.STORE_UNAVAILABLE, f"the receipts do not verify: {error}") from None
    except ArchiveError as error:
        raise Refusal(Reason.STORE_UNAVAILABLE, f"the archive cannot be read: {error}") from None
    return {"items": items, "kept": any(agent.record == "bodies" for agent in config.agents.values())}
