"""The outbound witness: checks a peer's answer and seals, and strips them."""

from contextlib import suppress

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import proof
from a2a_proxy.pipeline.exchange import Exchange, work
from a2a_proxy.pipeline.peers import Peer
from a2a_proxy.pipeline.witness import Fields, Witness
from a2a_proxy.receipts.model import ANSWERED
from a2a_proxy.wire import answers, errors, sse
from a2a_proxy.wire.answers import TERMINAL
from a2a_proxy.wire.refusal import Reason
from a2a_proxy.wire.traffic import PROOF, REFUSAL, SEAL, Binding, Event, Replayed, Reply

MAX_HELD = 16  # events after a terminal one on gRPC, which wait with it for the trailer


class Verifier(Witness):
    __slots__ = ("_after_error", "_held", "peer", "verified")
    action = "a2a_send"

    def __init__(self, exchange: Exchange, agent: Agent) -> None:
        super().__init__(exchange, agent)
        self.peer: Peer | None = None
        self.verified: bool | None = None  # None if the peer does not sign
        self._held: list[Event] = []
        self._after_error = False

    def sending(self, peer: Peer, call_id: str, evidence: Fields) -> None:
        self.peer, self.call_id, self.evidence, self.lane = peer, call_id, evidence, "admitted"
        self.verified = False if peer.signs and call_id else None
        self.exchange.outcome = ANSWERED

    @property
    def unreached(self) -> bool:
        """Whether the peer's own proxy signed that it could not connect to its agent."""
        exchange = self.exchange
        return bool(self.verified) and exchange.outcome == Reason.AGENT_UNREACHABLE and not exchange.opened

    async def attest(self, reply: Reply, body_hash: str | None) -> Fields:
        if self.exchange.refusal:
            self.verified = self.verified and False
            return {}
        assert self.peer
        fields: Fields = {"status": reply.status}
        if body_hash:
            fields["answer_hash"] = body_hash
        token, named = reply.trust.get(PROOF), reply.trust.get(REFUSAL)
        reply.trust = {}
        if token is not None and self.call_id and self.peer.keys:
            self.verified = False
            expected = proof.answer_claims(self.call_id, reply.status, body_hash)
            named = self._verify(token, proof.ANSWER, expected).get("refusal")
            self.verified, fields["answer_proof"] = True, token
        elif self.verified is None:
            named = None
        elif not await self._is_error(reply):
            raise proof.unverified(f"{self.peer.record.did} signs its answers, and this one is unsigned")
        if isinstance(named, str) and named in Reason.__members__:
            reply.trust[REFUSAL] = self.exchange.outcome = named
            if self.verified and errors.nothing_reached_the_agent(Reason[named]):
                self.lane = "refused"
        return fields

    def seal(self, carrier: Event, claims: Fields) -> Fields:
        token, carrier.seal = carrier.seal, ""
        if not self.verified:
            return {}
        if not token:
            raise proof.unverified("the stream lacks a seal where its turn ends")
        self._verify(token, proof.SEAL, claims)
        return {"seal_proof": token}

    async def event(self, event: Event) -> list[Event]:
        call = self.exchange.call
        if self.verified and call.binding is not Binding.GRPC:
            sse.make_plain(event)
        if event.data is None:
            if event.seal and self.verified and self.unsealed:
                await self.close_turn(event)
            event.seal = ""
            return [event] if event.raw else []
        outcome = await work(len(event.data), answers.of_event, call, event.data)
        self._after_error = outcome.is_error
        if call.binding is not Binding.GRPC or not self.verified:
            signed = bool(self.verified and (event.seal or outcome.needs_seal))
            sealed = outcome.ends_turn or event.unterminated or signed
            await self.counted(event, outcome, sealed)
            event.seal = ""
            return [event]
        # On gRPC the one seal is a trailer, so only an event that ends the stream can wait for it.
        await self.counted(event, outcome, sealed=False)
        if not (self._held or outcome.state in TERMINAL or (outcome.is_message and self.count == 1)):
            return [event]
        self._held.append(event)
        if len(self._held) > MAX_HELD:
            raise proof.unverified("the stream goes on after its terminal event")
        return []

    async def end(self, ending: Reply) -> list[Event]:
        trailer = Event(b"", None, ending.trust.get(SEAL, ""))
        ending.trust = {}
        if self.unsealed:
            await self.close_turn(trailer)
        return self._held

    async def broken(self, error: list[Event], ending: Reply) -> list[Event]:
        self.verified, told = self.verified and False, self._after_error
        await self.close_turn(Event(b"", None))
        return [] if told else error

    def _verify(self, token: str, typ: str, expected: Fields) -> Fields:
        assert self.peer
        return proof.verify_reply(token, typ, self.peer.record.did, self.peer.keys, expected)

    async def _is_error(self, reply: Reply) -> bool:
        """A stream counts as an error if it starts with one, and is then cut after it."""
        call = self.exchange.call
        if not reply.source:
            return answers.is_error(call, reply)
        while events := await reply.source.read():
            with suppress(StopIteration):
                first, data = next((event, event.data) for event in events if event.data is not None)
                reply.source = Replayed(first)
                return answers.of_event(call, data).is_error
        return False
