"""WebSockets from the `websockets` library: a service, a client, and a relay that changes what passes."""

import asyncio
from contextlib import suppress

from websockets.asyncio.client import connect as _connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame
from websockets.streams import StreamReader

from tests.support.ports import free_port
from tests.support.service import Service


def connect(url, headers=None, **options):
    """The stock client, for a URL that starts with http."""
    usual = {"proxy": None, "max_size": None, "ping_interval": None, "open_timeout": 30}
    return _connect("ws" + url.removeprefix("http"), additional_headers=headers, **usual | options)


async def refused(url, headers=None, **options):
    """Returns the response to a handshake that must fail."""
    try:
        async with connect(url, headers, **options):
            raise AssertionError("the socket opened")
    except InvalidStatus as error:
        return error.response


async def closed(socket):
    """Returns the code and the reason of the close frame that came."""
    await socket.wait_closed()
    return socket.close_code, socket.close_reason


async def echo(socket):
    async for message in socket:
        await socket.send(message)


class WebSocketService(Service):
    """The stock server. `handler` may be replaced, and `sockets` lists those that it was given."""

    def __init__(self, handler=echo, tls=None, **options):
        self.port, self.handler, self.sockets, self.requests = free_port(), handler, [], []
        self.url = f"https://localhost:{self.port}" if tls else f"http://127.0.0.1:{self.port}"
        self._options = {"max_size": None, "ping_interval": None, "close_timeout": 1, "ssl": tls, **options}

    async def start(self):
        self._server = await serve(
            self._serve, "127.0.0.1", self.port, process_request=self._answer, **self._options
        )

    async def stop(self):
        for socket in self.sockets:
            socket.transport.abort()
        self._server.close()
        await self._server.wait_closed()

    def _answer(self, socket, request):
        path = request.path.partition("?")[0]
        if path != "/health":  # That gets the library's 426, like any plain request.
            self.requests.append(request)
        return socket.respond(403, "members only") if path == "/private" else None

    async def _serve(self, socket):
        self.sockets.append(socket)
        with suppress(ConnectionClosed):
            await self.handler(socket)


class FrameRelay(Service):
    """Forwards connections to the local port `to`.

    `on_head(bytes)` returns the head of a request to send in its place. After a 101, `of_caller(Frame)` and
    `of_service(Frame)` return the frames to send in the place of one, or None to cut the connection.
    """

    def __init__(self):
        self.port, self.to, self._writers = free_port(), None, []
        self.url = f"http://127.0.0.1:{self.port}"
        self.on_head = lambda head: head
        self.of_caller = self.of_service = lambda frame: [frame]

    async def start(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port)

    async def stop(self):
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, reader, writer):
        theirs, onward = await asyncio.open_connection("127.0.0.1", self.to)
        self._writers += writer, onward
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                onward.write(self.on_head(await reader.readuntil(b"\r\n\r\n")))
                writer.write(head := await theirs.readuntil(b"\r\n\r\n"))
                if head.startswith(b"HTTP/1.1 101"):
                    await asyncio.gather(
                        _frames(reader, onward, lambda frame: self.of_caller(frame), mask=True),
                        _frames(theirs, writer, lambda frame: self.of_service(frame), mask=False),
                    )
                    break
                length = head.lower().partition(b"content-length: ")[2].partition(b"\r")[0]
                writer.write(await theirs.readexactly(int(length or 0)))
        writer.close()
        onward.close()


async def _frames(reader, writer, change, mask):
    stream = StreamReader()
    with suppress(asyncio.IncompleteReadError, OSError):
        while True:
            parsing = Frame.parse(stream.read_exact, mask=mask)
            try:
                while True:
                    next(parsing)
                    stream.feed_data(await reader.read(1 << 16) or await reader.readexactly(1))
            except StopIteration as parsed:
                if (frames := change(parsed.value)) is None:
                    break
            writer.writelines([frame.serialize(mask=mask) for frame in frames])
            await writer.drain()
    writer.close()
