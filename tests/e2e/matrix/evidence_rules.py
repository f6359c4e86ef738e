"""What `receipts show` makes of a call."""

from tests.e2e.evidence.shown import items, said, settled, shown
from tests.e2e.matrix.archive_rules import recording
from tests.e2e.matrix.table import row
from tests.e2e.matrix.websocket_rules import ONLY_HTTP
from tests.support.names import did
from tests.support.websocket import WebSocketService, connect

HOTELS = f"--signer={did('hotels')}"  # The cell's proxies share one archive.


@row("receipts show prints what was said, signed by both sides, and so does the task's file")
async def what_was_said(cell):
    await recording(cell)
    reply = await cell.admits(text="in plain words")
    await settled(*cell.proxies)
    file = cell.directory / "call.jsonl"

    found = await shown(cell.front, "--request", reply.headers["X-Request-Id"], "--out", file, HOTELS)

    assert [each["role"] for each in found if "in plain words" in str(each.get("parts"))] == [
        "caller",
        "agent",
    ]
    assert {each["verdict"] for each in found} == {"signed"}
    assert said(await items(file)) == said(found)


@row("receipts show prints a WebSocket's messages, on its recorder's word", ONLY_HTTP)
async def websocket(cell):
    cell._agent = lambda *_: WebSocketService()
    await recording(cell)
    signed = cell.request("get", "room")
    async with connect(signed.url, signed.headers) as socket:
        for message in "hello", b"\xff":
            await socket.send(message)
            await socket.recv()
    await cell.front.logged(event="websocket closed")

    found = await shown(cell.front, "--request", socket.response.headers["X-Request-Id"])

    assert [(each["role"], each["title"], each["verdict"], each.get("parts")) for each in found[:5]] == [
        ("caller", "WebSocket", "signed", None),
        *(
            (role, "WebSocket text", "word", [{"kind": "text", "text": "hello"}])
            for role in ("caller", "agent")
        ),
        *((role, "WebSocket binary", "word", [{"kind": "file", "size": 1}]) for role in ("caller", "agent")),
    ]
