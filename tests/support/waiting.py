"""Tests wait for conditions, never for a fixed time."""

import asyncio
import inspect
import time


async def eventually(check, timeout=30):
    """Calls `check`, which may be async, until it gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while True:
        result = check()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        await asyncio.sleep(0.02)
