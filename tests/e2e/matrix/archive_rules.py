"""What a receipt covers, and the bodies that are kept of it."""

from a2a_proxy.crypto.encoding import digest
from tests.archive.sample import archived, bodies, settings, written
from tests.e2e.matrix.table import NOT_A2A, row
from tests.e2e.matrix.websocket_rules import ONLY_HTTP
from tests.e2e.push.relays import LOOPBACK, RELAY, notify, update
from tests.support.caller import UNSIGNED
from tests.support.waiting import eventually
from tests.support.webhook import Webhook
from tests.support.websocket import WebSocketService, connect

BODIES = {"record": "bodies"}


async def recording(cell, rules=None, targets=None, **config):
    """Opens the cell with every agent keeping bodies, in an archive that its proxies share."""
    folder = cell.directory / "archive"
    await cell.open(BODIES | (rules or {}), targets, archive=settings(folder), **config)
    if cell.outbound:
        await cell.front.reload({"agents": {"alice": BODIES, "bob": BODIES}})
    return folder


async def kept(proxy, folder, **filters):
    """Returns each of a proxy's receipts, oldest first, with the bodies that it covers."""
    await written(proxy)
    return [(each, await bodies(folder, each)) for each in reversed(await proxy.receipts(**filters))]


@row("record: bodies keeps what each receipt covers, and nothing of a refused call")
async def record_bodies(cell):
    folder = await recording(cell, {"callers": {"min_trust": 50}})
    await cell.admits(text="in plain words")
    await cell.admits("stream", text="stream")
    await cell.refuses("TRUST_SCORE_BELOW_THRESHOLD", name="bob", text="never admitted")

    for proxy in cell.proxies:
        (_, whole), *_, (seal, streamed) = await kept(proxy, folder, outcome="ANSWERED")
        assert [kind for kind, data in whole if b"in plain words" in data] == ["request", "answer"]
        assert [kind for kind, _ in streamed] == ["request", *["event"] * seal["events"]]
        assert b"three" in b"".join(data for _, data in streamed)
        [refused] = await proxy.receipts(outcome="REFUSED")
        assert "request_hash" in refused and "bodies" not in refused
    assert not any(b"never admitted" in pack.read_bytes() for pack in folder.rglob("*.pack"))

    stored = [each for proxy in cell.proxies for each in await proxy.receipts()]

    async def is_archived():
        return sorted(map(repr, await archived(folder))) == sorted(map(repr, stored))

    await eventually(is_archived)


@row("request_hash is in the receipt of a call that nobody signed")
async def request_hash(cell):
    await cell.open({"callers": {"accept": ["anonymous"]}})
    request = cell.request(**await cell.signing(UNSIGNED))
    await request.send()

    for proxy in cell.proxies:
        assert [each["request_hash"] for each in await proxy.receipts()] == [digest(request.body)]


@row("record: bodies keeps a WebSocket's messages", ONLY_HTTP)
async def websocket(cell):
    cell._agent = lambda *_: WebSocketService()
    folder = await recording(cell)
    signed = cell.request("get", "room")
    async with connect(signed.url, signed.headers) as socket:
        for message in "hello", b"\xff":
            await socket.send(message)
            assert await socket.recv() == message
        await socket.close(reason="bye")

    for proxy in cell.proxies:
        await proxy.logged(event="websocket closed")
        _, (_, said) = await kept(proxy, folder)
        assert said[1:6] == [
            ("caller text", b"hello"),
            ("service text", b"hello"),
            ("caller binary", b"\xff"),
            ("service binary", b"\xff"),
            ("caller close", b"bye"),
        ]


@row("record: bodies keeps a relayed notification", NOT_A2A)
async def notification(cell):
    webhook = await cell.start(Webhook())
    more = {"targets": RELAY, "inbound": {}} if cell.outbound else {}
    folder = await recording(cell, RELAY, **more, **LOOPBACK)
    task = (await cell.admits(text="ask", webhook=webhook.url)).task
    [config] = await cell.agent._push_configs.get_info_for_dispatch(task)
    await notify(config.url, update(task_id=task))
    await webhook.until("completed")

    assert (await kept(cell.front, folder, outcome="ACCEPTED"))[-1][1] == [
        ("notification", webhook.taken[-1].body)
    ]
