"""The yardstick, an aiohttp and uvloop pass-through with no checks: `python -m bench.bare PORT URL`."""

import asyncio
import sys

import aiohttp
import uvloop
from aiohttp import web

PER_HOP = {"host", "connection", "content-length", "transfer-encoding"}


def passing(headers):
    return {name: value for name, value in headers.items() if name.lower() not in PER_HOP}


async def main(port, upstream):
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout())

    async def handle(request):
        body, headers = await request.read(), passing(request.headers)
        async with session.request(
            request.method, upstream + request.path, data=body, headers=headers
        ) as reply:
            if reply.content_type != "text/event-stream":
                return web.Response(
                    body=await reply.read(), status=reply.status, headers=passing(reply.headers)
                )
            response = web.StreamResponse(status=reply.status, headers=passing(reply.headers))
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response

    server = web.Server(handle, handler_cancellation=True, access_log=None)
    await asyncio.get_running_loop().create_server(server, "127.0.0.1", port, backlog=4096)
    await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), sys.argv[2]))
