"""WebSockets."""

from tests.e2e.matrix.table import BINDINGS, Gap, row
from tests.support.egress import EgressProxy
from tests.support.names import did
from tests.support.websocket import WebSocketService, connect, refused

ONLY_HTTP = Gap("only `protocol: http` carries WebSockets", bindings=tuple(set(BINDINGS) - {"HTTP"}))


@row(
    "WebSockets: a handshake meets the rules and the egress proxy, and its socket counts as a call", ONLY_HTTP
)
async def websocket(cell):
    def handshake(name):
        signed = cell.request("get", "room", name=name)
        return signed.url, signed.headers

    egress = await cell.start(EgressProxy("ann:s3cret"))
    cell._agent = lambda *_: WebSocketService()
    await cell.open({"callers": {"min_trust": 50, "max_calls": 1}}, network={"proxy": egress.url})

    assert (await refused(*handshake("bob"))).headers["Trust-Refusal"] == "TRUST_SCORE_BELOW_THRESHOLD"
    egress.asked.clear()
    async with connect(*handshake("alice")) as socket:
        await socket.send("hello")
        assert await socket.recv() == "hello"
        assert (await refused(*handshake("alice"))).headers["Trust-Refusal"] == "OVERLOADED"

    assert [each.headers["Trust-Caller"] for each in cell.agent.requests] == [did("alice")]
    assert ("CONNECT" in dict(egress.asked)) == (cell.outbound or cell.gateway)
    for proxy in cell.proxies:
        await proxy.logged(event="websocket closed")
        assert [each["part"] for each in await proxy.receipts(outcome="ANSWERED")] == ["close", "open"]
