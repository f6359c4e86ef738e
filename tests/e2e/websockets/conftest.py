import json
from dataclasses import dataclass

import pytest

from tests.e2e.trust.audit import exported, receipts
from tests.support.names import did
from tests.support.proxy import Proxy, merged
from tests.support.websocket import FrameRelay, WebSocketService


@dataclass
class Line:
    """alice's client, her proxy, perhaps a relay, the proxy of the service `chat`, and that service."""

    service: WebSocketService
    inbound: Proxy
    outbound: Proxy
    relay: FrameRelay | None

    @property
    def url(self):
        return self.outbound.via("alice", f"/did/{did('chat')}/ws")

    @property
    def direct(self):
        return self.inbound.url("chat") + "/ws"

    async def ended(self, socket, sides=("outbound", "inbound")):
        """Returns each proxy's log line of the socket's close, once its call has ended."""
        lines, known_by = [], {"request_id": socket.response.headers["X-Request-Id"]}
        for proxy in (getattr(self, side) for side in sides):
            await proxy.logged(event="call", **known_by)
            lines.append(await proxy.logged(event="websocket closed", **known_by))
        return lines

    async def replayed(self, socket, code=0):
        """Returns the last step of `receipts replay` on both exports, which verify."""
        await self.ended(socket)
        files = [(await exported(proxy))[0] for proxy in (self.outbound, self.inbound)]
        request = socket.response.headers["X-Request-Id"]
        text = await receipts("replay", *files, "--request", request, "--json", code=code)
        return json.loads(text.splitlines()[-1])


@pytest.fixture
def line(start, tmp_path):
    async def line(
        service=None,
        *,
        chat=None,
        relay=False,
        inbound=None,
        outbound=None,
        environments=(None, None),
        **both,
    ):
        """`both` is more config for each proxy. `environments` make processes of them, outbound first."""
        service = await start(service or WebSocketService())
        agent = {"url": service.url, "protocol": "http", "callers": {"accept": ["proof", "anonymous"]}}
        config = merged({"agents": {"chat": merged(agent, chat or {})}, **both}, inbound or {})
        receiver = await start(Proxy(tmp_path, config, environment=environments[1]))
        url = receiver.url("chat")
        if relay := relay and await start(FrameRelay()):
            relay.to = int(receiver.inbound_url.rpartition(":")[2])
            url = url.replace(receiver.inbound_url, relay.url)
        registry = [{"did": did("chat"), "url": url, "protocol": "http"}]
        config = merged({"agents": {"alice": {"targets": {}}}, **both}, outbound or {})
        sender = await start(Proxy(tmp_path, config, registry=registry, environment=environments[0]))
        return Line(service, receiver, sender, relay)

    return line
