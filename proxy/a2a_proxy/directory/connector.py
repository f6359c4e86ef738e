"""Makes aiohttp's client tolerate the same malformed response heads as the connection pool for calls."""

import asyncio
from functools import partial
from typing import Any

from aiohttp import TCPConnector
from aiohttp.client_proto import ResponseHandler

from a2a_proxy.wire.http_head import HeadTidier


class TidyingConnector(TCPConnector):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        handler: type[ResponseHandler] = _TidyingHandler
        self._factory = partial(handler, loop=asyncio.get_running_loop())


class _TidyingHandler(ResponseHandler):
    _tidier: HeadTidier | None = None

    def set_response_params(self, **options: Any) -> None:
        """aiohttp calls this once for each request."""
        self._tidier = HeadTidier()
        super().set_response_params(**options)

    def data_received(self, data: bytes) -> None:
        if self._tidier and data:
            if not (data := self._tidier.feed(data)):
                return
            if self._tidier.has_changed:
                self.force_close()
        super().data_received(data)
        error = self.exception()
        while error:  # Its frames would keep the data, in a cycle.
            error.__traceback__, error = None, error.__cause__
