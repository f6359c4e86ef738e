"""The inbound witness: counter-signs the answer to a signed call, and seals its stream."""

import time

from a2a_proxy.crypto import proof
from a2a_proxy.pipeline.witness import Fields, Witness
from a2a_proxy.wire.answers import Outcome
from a2a_proxy.wire.traffic import PROOF, SEAL, Event, Reply


class Signer(Witness):
    __slots__ = ("_last_seal",)
    action = "a2a_receive"

    async def attest(self, reply: Reply, body_hash: str | None) -> Fields:
        self._last_seal = ""
        fields: Fields = {"status": reply.status}
        if body_hash:
            fields["answer_hash"] = body_hash
        if self.call_id:
            claims = proof.answer_claims(self.call_id, reply.status, body_hash)
            if self.exchange.refusal:
                claims["refusal"] = self.exchange.outcome
            token = proof.sign_reply(self.agent.identity, proof.ANSWER, claims, time.time())
            fields["answer_proof"] = reply.trust[PROOF] = token
        return fields

    def seal(self, carrier: Event, claims: Fields) -> Fields:
        if not self.call_id:
            return {}
        carrier.seal = self._last_seal = proof.sign_reply(
            self.agent.identity, proof.SEAL, claims, time.time()
        )
        return {"seal_proof": carrier.seal}

    async def event(self, event: Event) -> list[Event]:
        event.seal = ""  # an agent's own would be taken for ours
        return await super().event(event)

    async def end(self, ending: Reply) -> list[Event]:
        last, ending.trust = Event(b"", None), ending.trust if self.exchange.refusal else {}
        if self.unsealed:
            await self.close_turn(last)
        if self._last_seal:
            ending.trust[SEAL] = self._last_seal
        return [last] if last.seal else []

    async def broken(self, error: list[Event], ending: Reply) -> list[Event]:
        """The chain may hold an event that was never released. Then the seal fails, as it should."""
        for event in error:
            await self.counted(event, Outcome(is_error=True), sealed=False)
        return error + await self.end(ending)
