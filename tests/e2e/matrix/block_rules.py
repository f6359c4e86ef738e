"""Blocks, and the streams that a block or a reload ends."""

import asyncio
from contextlib import contextmanager
from unittest.mock import patch

from tests.e2e.matrix.table import row
from tests.e2e.matrix.websocket_rules import ONLY_HTTP
from tests.support.names import did
from tests.support.waiting import eventually
from tests.support.websocket import WebSocketService, closed, connect, refused


@contextmanager
def without_waits():
    """With no lease, each call reads the blocks. tests/e2e/fleet/test_blocks.py keeps the real times."""
    with (
        patch("a2a_proxy.incidents.blocks.LEASE_SECONDS", 0),
        patch("a2a_proxy.incidents.block_list.LEASE_SECONDS", 0),
        patch("a2a_proxy.incidents.block_list.POLL_SECONDS", 0.02),
        patch("a2a_proxy.server.app.REVIEW_SECONDS", 0.01),
        patch("a2a_proxy.server.app.LOOKUP_SECONDS", 0.01),
    ):
        yield


async def change(proxy, method, name):
    assert (await proxy.admin("/api/blocks", method, json={"who": did(name)})).status == 200


async def open_stream(cell):
    streaming = await cell.holding(operation="stream")
    await eventually(lambda: cell.front.metric("a2a_proxy_streams_open"))
    return streaming


async def ending(streaming):
    return (await asyncio.wait_for(streaming, 30)).error["message"].partition(":")[0]


@row("Blocks: of a caller and of a peer, and a reload, refuse calls and end streams")
async def blocks(cell):
    with without_waits():
        await cell.open({"mode": "audit"})
        streaming = await open_stream(cell)
        await change(cell.guard, "POST", "alice")
        assert await ending(streaming) == "BLOCKED"
        await cell.refuses("BLOCKED")
        await cell.admits(name="bob")
        await change(cell.guard, "DELETE", "alice")

        if cell.outbound or cell.gateway:
            streaming = await open_stream(cell)
            await change(cell.front, "POST", "hotels")
            assert await ending(streaming) == "BLOCKED"
            await cell.refuses_peer("BLOCKED", "a block")
            await change(cell.front, "DELETE", "hotels")

        streaming = await open_stream(cell)
        await cell.reload({"mode": "enforce", "callers": {"deny": [did("alice")]}})
        assert await ending(streaming) == "CALLER_DENIED"


@row("Blocks: a WebSocket is closed", ONLY_HTTP)
async def websocket(cell):
    def handshake():
        signed = cell.request("get", "room")
        return signed.url, signed.headers

    with without_waits():
        cell._agent = lambda *_: WebSocketService()
        await cell.open()
        async with connect(*handshake()) as socket:
            await change(cell.guard, "POST", "alice")
            code, reason = await closed(socket)

        assert (code, reason.partition(":")[0]) == (1008, "BLOCKED")
        assert (await refused(*handshake())).headers["Trust-Refusal"] == "BLOCKED"
        await cell.guard.logged(event="websocket closed", outcome="BLOCKED")
