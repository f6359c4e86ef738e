"""From a base URL to the peer that gets a call. `capability` has the route that chooses among several."""

from collections.abc import Sequence

from yarl import URL

from a2a_proxy.config.models import Agent, Targets
from a2a_proxy.crypto.did import is_did
from a2a_proxy.pipeline import credentials, peers
from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.pipeline.peers import Peer
from a2a_proxy.policy import targets as rules
from a2a_proxy.store.base import Step
from a2a_proxy.wire import edit, interfaces
from a2a_proxy.wire.answers import Outcome
from a2a_proxy.wire.bases import Base
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import V03, V10
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.registry import Record
from a2a_proxy.wire.traffic import Binding, Reply


class Route:
    """To the one agent that a DID or a URL names."""

    __slots__ = ("agent", "base", "exchange", "interface", "peer", "record", "targets")

    def __init__(self, exchange: Exchange, agent: Agent, base: Base) -> None:
        assert agent.targets
        self.exchange = exchange
        self.agent = agent
        self.targets: Targets = agent.targets
        self.base = base
        self.record: Record | None = None  # known before `peer`, and also of one that is refused
        self.peer: Peer | None = None
        self.interface: Interface | None = None

    async def any_peer(self) -> Peer:
        """The one whose card is served under the base."""
        registry, (kind, name) = self.exchange.runtime.registry, self.base
        if kind == "url" and not interfaces.web_url(name):
            raise Refusal(Reason.AGENT_NOT_FOUND, f"{quoted(name)} is not a URL; percent-encode its slashes")
        if kind == "url":
            record = await registry.at(name)
        elif not is_did(name):
            raise Refusal(Reason.AGENT_NOT_FOUND, f"{quoted(name)} is not a DID; check the base URL")
        elif objection := rules.listed(self.targets, name):
            self.exchange.notes["peer" if self.agent.gateway else "callee"] = name
            raise objection[1]
        else:
            record = await registry.agent(name)
        if not record:
            raise Refusal(Reason.AGENT_NOT_FOUND, f"{quoted(name)} is not in the registry; register it first")
        return await self.vet(record)

    async def understand(self, path: str) -> None:
        """Decodes the call. `path` is what follows the base."""
        exchange, call = self.exchange, self.exchange.call
        peer = await self.any_peer()
        if peer.record.protocol == "http" and call.binding is not Binding.GRPC:
            self.interface = interfaces.of_service(URL(peer.record.url or ""), peer.record.trusted)
            if call.request.method in ("GET", "HEAD") and path.removesuffix("/") in interfaces.PUBLIC_PATHS:
                self.peer = peer._replace(signs=False)  # its proxy gives these to anybody, unsigned
            await exchange.decode(Binding.HTTP, path)
        elif call.binding is not Binding.GRPC:
            for version in (call.version, V03 if call.version == V10 else V10):  # cards can vary by version
                known = (await self.vet(peer.record, version) if version != call.version else peer).described
                if found := interfaces.locate(
                    known.interfaces.values(), call.request.method, path, call.version
                ):
                    self.interface = found
                    await exchange.decode(found.binding, interfaces.remainder(found, path))
                    return
            if not await self.understand_plainly(path):
                raise Refusal(
                    Reason.AGENT_NOT_FOUND, "the peer has no such interface; call a URL of its card"
                )

    async def understand_plainly(self, path: str) -> bool:
        """At the suffixes that stand for any peer's."""
        call = self.exchange.call
        if found := interfaces.locate(interfaces.PLAIN, call.request.method, path, call.version):
            await self.exchange.decode(found.binding, interfaces.remainder(found, path))
        return found is not None

    async def choose(self, remembered: str = "") -> tuple[Peer, Interface]:
        """`remembered` is the DID that a scope last used under this base."""
        assert self.peer
        return self.peer, self.interface or self.speaking(self.peer)

    async def send(self, to: Interface, onward: credentials.Onward) -> Reply:
        """Gives the chosen peer its own tenant and credential."""
        assert self.record
        call, credential = self.exchange.call, self.targets.credentials.get(self.record.did)
        card_hid_tenant = self.base.kind == "capability" or call.binding is Binding.GRPC
        request = edit.for_tenant(call, to.tenant) if card_hid_tenant else call.request
        return await credentials.send(self.exchange, credential, request, onward)

    async def another(self) -> tuple[Peer, Interface] | None:
        """The next to try, when nothing could be sent to the last."""
        return None

    def learn(self, outcome: Outcome) -> Sequence[Step]:
        return ()

    async def vet(self, record: Record, version: str = "") -> Peer:
        exchange = self.exchange
        self.note(record, None)
        self.peer = await peers.vet(exchange.runtime, self.targets, record, version or exchange.call.version)
        return self.peer

    def note(self, record: Record | None, peer: Peer | None) -> None:
        self.record, self.peer = record, peer
        field = "peer" if self.agent.gateway else "callee"
        self.exchange.notes.pop(field, None)
        if record:
            self.exchange.notes[field] = record.did

    def speaking(self, peer: Peer) -> Interface:
        call = self.exchange.call
        if found := interfaces.speaking(peer.described.interfaces.values(), call.binding, call.version):
            return found
        advice = f"{peer.record.did} has no {call.binding} interface of A2A {call.version}; see its card"
        raise Refusal(Reason.AGENT_NOT_FOUND, advice)
