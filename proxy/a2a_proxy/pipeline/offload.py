"""Keeps work on large bodies and on wallets' signatures off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

LARGE_BODY = 256 * 1024

# More threads would only take turns at the interpreter, each with its own copies of a body.
_worker = ThreadPoolExecutor(1, thread_name_prefix="bodies")
# Without coincurve a signature takes 7 ms of Python. With one thread, many of them cannot starve the loop.
_signatures = ThreadPoolExecutor(1, thread_name_prefix="wallets")


async def offload(size: int, function: Callable[..., T], *arguments: Any) -> T:
    """Runs a function whose cost grows with a body's size, in a thread if that body is large."""
    if size < LARGE_BODY:
        return function(*arguments)
    return await asyncio.get_running_loop().run_in_executor(_worker, function, *arguments)


async def offload_signature(function: Callable[..., T], *arguments: Any) -> T:
    """Runs a function that checks a wallet's signature, after those that wait already."""
    return await asyncio.get_running_loop().run_in_executor(_signatures, function, *arguments)
