"""Runs a proxy as a process, with its event loop and its signal handlers."""

import asyncio
import gc
import logging
import resource
import signal
from contextlib import suppress

import uvloop

from a2a_proxy.config.loader import Loaded
from a2a_proxy.server.app import Server
from a2a_proxy.server.resident import tune_allocator
from a2a_proxy.telemetry import logs


def _is_news(record: logging.LogRecord) -> bool:
    """Filters out one useless warning.

    uvloop warns of each write to a TLS connection that has broken, before it lets the writer know.
    """
    return record.msg != "SSL connection is closed"


def run(loaded: Loaded) -> None:
    logs.install()
    logging.getLogger("asyncio").addFilter(_is_news)
    with suppress(ValueError, OSError):  # each stream takes two descriptors
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    tune_allocator()
    try:
        uvloop.run(_serve(loaded))
    finally:
        logging.shutdown()


async def _serve(loaded: Loaded) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    gc.set_threshold(20_000, 20, 20)  # A call leaves almost no cycles, and nor does reading a registry.
    server = Server(loaded)
    try:
        await server.start()
        gc.freeze()
        while (received := await signals.get()) == signal.SIGHUP:
            await server.reload()
        draining = asyncio.create_task(server.drain(hurry=received == signal.SIGINT))
        interrupted = asyncio.create_task(_next_interrupt(signals))
        await asyncio.wait([draining, interrupted], return_when=asyncio.FIRST_COMPLETED)
        draining.cancel()
        interrupted.cancel()
    finally:
        await server.stop()
    logs.log(logging.INFO, "stopped")


async def _next_interrupt(signals: asyncio.Queue[int]) -> None:
    while await signals.get() != signal.SIGINT:
        pass
