"""Counter-signs the answer to a signed call, and seals its stream."""

import time

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import proof
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.proofs import Release, StreamProofs, answer_evidence, seal_evidence
from a2a_proxy.receipts.model import AnswerEvidence
from a2a_proxy.wire import sse
from a2a_proxy.wire.codecs import Codec
from a2a_proxy.wire.outcome import Outcome
from a2a_proxy.wire.traffic import PROOF, SEAL, Event, Reply


class ResponseSigner:
    """For a call that was not signed it signs nothing, and gives only the hashes."""

    __slots__ = ("_call_id", "_codec", "_identity", "_redacted", "_refusal", "_tape", "_upgrade")

    def __init__(self, ctx: Context, agent: Agent, refusal: str = "") -> None:
        self._codec = ctx.codec
        self._call_id = ctx.record.evidence.get("call", "")
        self._redacted = ctx.record.evidence.get("redacted_proof")
        self._identity = agent.identity
        self._refusal = refusal
        self._tape = ctx.tape
        self._upgrade = "" if ctx.codec.is_a2a else ctx.call.request.upgrade

    @classmethod
    def for_refusal(cls, ctx: Context) -> "ResponseSigner | None":
        return cls(ctx, ctx.record.agent, ctx.record.outcome) if ctx.record.agent else None

    async def attest(self, reply: Reply) -> AnswerEvidence:
        evidence = await answer_evidence(reply, self._tape)
        if self._call_id:
            claims = proof.answer_claims(self._call_id, reply.status, evidence.get("answer_hash"))
            if (
                self._redacted
            ):  # A receipt lacks the call's own JWS then, and this ties the copy to the answer.
                claims["redacted"] = digest(self._redacted.encode())
            if self._refusal:
                claims["refusal"] = self._refusal
            if self._upgrade:
                claims["upgrade"] = self._upgrade
            token = proof.sign_reply(self._identity, proof.ANSWER, claims, time.time())
            evidence["answer_proof"] = reply.trust[PROOF] = token
        return evidence

    def for_stream(self) -> StreamProofs:
        return StreamSigner(self._codec, self._call_id, self._identity if self._call_id else None)


class StreamSigner(StreamProofs):
    """Puts each seal on an event, and the last on the ending too. A listener writes the one that it can."""

    __slots__ = ("_has_id", "_identity", "_last_token")

    def __init__(self, codec: Codec, call_id: str, identity: Identity | None) -> None:
        super().__init__(codec, call_id)
        self._identity = identity
        self._last_token = ""
        self._has_id = False

    def feed(self, event: Event, outcome: Outcome) -> Release:
        event.seal = ""  # An agent's own would be taken for the proxy's.
        self._has_id = self._has_id or sse.has_id(event.raw)
        if event.data is not None:
            self._add(event.data)
        # Nothing can follow an unterminated block, so it carries the last seal.
        return Release([event], self._seal(event) if outcome.needs_seal or event.unterminated else None)

    def finish(self, ending: Reply) -> Release:
        ending.trust = {}
        return self._end([], ending)

    def abort(self, errors: list[Event], outcome: Outcome, ending: Reply) -> Release:
        """Ends the stream with these errors.

        If the hash chain covers an event that was never released, the seal fails to verify, as it should.
        """
        for event in errors:
            self._add(event.data or b"")
        if outcome.needs_seal:  # The error of 0.3 on HTTP+JSON has a `message`, as the end of a turn may.
            return Release(errors, self._seal(errors[-1], ending))
        return self._end(errors, ending)

    def _end(self, events: list[Event], ending: Reply) -> Release:
        carrier = Event(b"", None, unterminated=self._has_id)  # A blank line would be an empty event.
        seal = self._seal(carrier, ending)
        if self._last_token:
            ending.trust[SEAL] = self._last_token
        return Release([*events, carrier] if carrier.seal else events, seal)

    def _seal(self, carrier: Event, ending: Reply | None = None) -> AnswerEvidence | None:
        if not (claims := self._next_seal(ending)):
            return None
        if self._identity:
            carrier.seal = self._last_token = proof.sign_reply(
                self._identity, proof.SEAL, claims, time.time()
            )
        return seal_evidence(claims, carrier.seal)
