"""HTTP written by hand, for what no well-behaved client or server would send."""

import asyncio
import socket
from contextlib import asynccontextmanager

from aiohttp import web
from yarl import URL


@asynccontextmanager
async def connection(url):
    """A reader and a writer. The receive buffer is small, so that a reader that stops is soon felt."""
    sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    sock.connect((URL(url).host, URL(url).port))
    reader, writer = await asyncio.open_connection(sock=sock)
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


def head(request, *more, sized=True):
    """A `Request` up to its body, with more header lines."""
    url = URL(request.url, encoded=True)
    headers = {"Host": url.raw_authority, **request.headers}
    headers |= {"Content-Length": len(request.body)} if sized else {}
    lines = [f"{request.method} {url.raw_path_qs} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items())]
    return b"\r\n".join([*(line.encode() for line in lines), *more, b"", b""])


async def reply_head(reader):
    return await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 30)


async def answer_to(url, data):
    """The status line and headers with which these bytes are answered."""
    async with connection(url) as (reader, writer):
        writer.write(data)
        return await reply_head(reader)


def saying(data):
    """A stub's handler that writes these bytes and closes the connection."""

    def handler(request):
        request.transport.write(data)
        request.transport.close()
        return web.Response()

    return handler
