"""The two ways to run the proxy. Each has `start`, `reload`, `stop` and `logs`."""

import asyncio
import json
import logging
import signal
import sys
from contextlib import suppress
from contextvars import ContextVar, copy_context

import aiohttp

from tests.support.waiting import eventually

_running = ContextVar("the proxy whose code is running")


class InLoop(logging.Handler):
    """In the test's own event loop."""

    def __init__(self, proxy):
        super().__init__()
        self.logs = []
        self._proxy = proxy
        self._server = None

    async def start(self):
        from a2a_proxy.config.loader import load
        from a2a_proxy.server.app import Server

        loaded = load(self._proxy.path)
        self.setLevel(loaded.config.log.level.upper())
        logging.getLogger("a2a_proxy").setLevel(logging.DEBUG)
        logging.getLogger("a2a_proxy").addHandler(self)
        self._server = Server(loaded)
        await self._as_proxy(self._server.start())

    async def reload(self):
        await self._as_proxy(self._server.reload())

    def drain(self):
        """Starts what SIGTERM starts, and returns its task."""
        return self._as_proxy(self._server.drain())

    async def stop(self):
        server, self._server = self._server, None
        try:
            if server:
                await self._as_proxy(server.stop())
        finally:
            logging.getLogger("a2a_proxy").removeHandler(self)

    def emit(self, record):
        if _running.get(self) is self:
            self.logs.append(
                {"event": record.msg, "level": record.levelname.lower(), **getattr(record, "fields", {})}
            )

    def _as_proxy(self, coroutine):
        """Proxies share one logger. What this one starts inherits a context that marks its lines."""
        context = copy_context()
        context.run(_running.set, self)
        return asyncio.create_task(coroutine, context=context)


class Process:
    """As `a2a-proxy serve`, for signals and crashes. `process` is asyncio's."""

    def __init__(self, proxy, environment=None):
        self.process = None
        self._environment = environment
        self._proxy = proxy
        self._stderr = proxy.directory / "stderr"

    @property
    def logs(self):
        """A line that is not JSON, such as a traceback's, has the event `stray`."""
        lines = self._stderr.read_text().split("\n")[:-1]
        return [
            json.loads(line) if line.startswith("{") else {"event": "stray", "text": line} for line in lines
        ]

    async def start(self):
        with self._stderr.open("ab") as stderr:
            command = sys.executable, "-m", "a2a_proxy", "serve", "-c", self._proxy.path
            self.process = await asyncio.create_subprocess_exec(
                *command, stderr=stderr, env=self._environment
            )
        await eventually(self._ready, timeout=60)

    async def reload(self):
        before = len(self.logs)
        self.process.send_signal(signal.SIGHUP)
        await eventually(lambda: any("reload" in line["event"] for line in self.logs[before:]))

    async def stop(self, how=signal.SIGTERM):
        if not self.process or self.process.returncode is not None:
            return
        self.process.send_signal(how)
        try:
            await asyncio.wait_for(self.process.wait(), 60)
        finally:
            if self.process.returncode is None:
                self.process.kill()

    async def _ready(self):
        assert self.process.returncode is None, f"the proxy exited:\n{self._stderr.read_text()}"
        with suppress(aiohttp.ClientError):
            return (await self._proxy.admin("/readyz")).status == 200
