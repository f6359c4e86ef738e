"""Runs `rules` on the event loop, or in a thread if they would delay other calls."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from a2a_proxy.config.rules import ContentRule
from a2a_proxy.pipeline.offload import LARGE_BODY
from a2a_proxy.policy import rules
from a2a_proxy.policy.variables import CallVariables
from a2a_proxy.wire.refusal import Refusal

QUICK_COST = 300_000  # This takes a few milliseconds at most.

# The library lets other threads run while it evaluates. A large call waits only behind other large ones.
_for_small, _for_large = (ThreadPoolExecutor(1, thread_name_prefix="rules") for _ in range(2))


async def objection(listed: Sequence[ContentRule], call: CallVariables, key: str) -> Refusal | None:
    """Runs a list of rules, and returns its refusal. `key` is the list's name in the config."""
    size = len(call.call.request.body)
    if rules.EFFORT * size < LARGE_BODY:
        with suppress(rules.NotQuick):
            return rules.objection(listed, call, key, QUICK_COST)
    worker = _for_small if size < LARGE_BODY else _for_large
    return await asyncio.get_running_loop().run_in_executor(worker, rules.objection, listed, call, key)
