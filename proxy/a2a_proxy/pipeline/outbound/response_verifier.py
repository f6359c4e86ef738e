"""Checks a peer's answer and its stream's seals, and strips them."""

from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from a2a_proxy.crypto import jws, proof
from a2a_proxy.crypto.did import MAX_KEYS
from a2a_proxy.directory.dids import Keys, Resolver
from a2a_proxy.pipeline.answer import Answer
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.proofs import Claims, Release, StreamProofs, answer_evidence, seal_evidence
from a2a_proxy.pipeline.routing.peers import Peer
from a2a_proxy.receipts.model import AnswerEvidence
from a2a_proxy.wire import answers
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs import Codec
from a2a_proxy.wire.outcome import Outcome
from a2a_proxy.wire.refusal import AFTER_FORWARDING, Reason
from a2a_proxy.wire.traffic import PROOF, REFUSAL, SEAL, SWITCHING, Event, Replayed, Reply

MAX_HELD = 16  # This many events may wait for a stream's last seal.


class CheckedResponse(Struct, frozen=True):
    """The proofs of a reply that `verify` has passed."""

    codec: Codec
    call_id: str
    evidence: AnswerEvidence
    signer: Peer | None = None  # None if the reply is unsigned
    dids: Resolver | None = None

    @classmethod
    def for_refusal(cls, ctx: Context) -> "CheckedResponse":
        return cls(ctx.codec, ctx.record.evidence.get("call", ""), {})

    async def attest(self, reply: Reply) -> AnswerEvidence:
        """The evidence is of the reply as it arrived, before `dispatch` rewrote any card in it."""
        return self.evidence

    def for_stream(self) -> StreamProofs:
        return StreamVerifier(self.codec, self.call_id, self.signer, self.dids)


async def verify(ctx: Context, peer: Peer, call_id: str, reply: Reply) -> Answer:
    """Raises RESPONSE_NOT_VERIFIED for a false signature, or an unsigned success of a peer that signs."""
    source, token, reason = reply.source, reply.trust.get(PROOF), reply.trust.get(REFUSAL)
    reply.trust, signer, dids = {}, None, ctx.runtime.directory.dids
    try:
        evidence = await answer_evidence(reply, ctx.tape)
        if token is not None and call_id and peer.keys:
            ctx.record.response_verified = False
            expected = proof.answer_claims(call_id, reply.status, evidence.get("answer_hash"))
            check = partial(_verified_answer, token, peer, expected)
            claims, peer = await dids.verify_from(peer.entry.did, peer.keys, check, registered=True)
            if (copy := ctx.record.evidence.get("redacted_proof")) and not proof.answers_copy(claims, copy):
                del ctx.record.evidence["redacted_proof"]  # Nothing would tie it to this answer.
            reason = claims.get("refusal")
            if ctx.call.request.upgrade and not (
                ctx.codec.is_a2a or reply.status == SWITCHING or reason or "upgrade" in claims
            ):
                raise answers.invalid("its proxy is too old for WebSockets, and sent it a plain GET")
            ctx.record.response_verified, evidence["answer_proof"], signer = True, token, peer
        elif not (peer.signs and call_id):
            reason = None
        elif not await _is_error(ctx.sent, reply):
            raise proof.unverified(f"{peer.entry.did} signs its answers, and this one is unsigned")
    except BaseException:
        if source:
            source.close()
        raise
    proofs = CheckedResponse(ctx.sent_codec, call_id, evidence, signer, dids)
    if not (isinstance(reason, str) and reason in Reason.__members__):
        return Answer(reply, proofs)
    reply.trust[REFUSAL] = reason
    return Answer(
        reply, proofs, (), reason, undelivered=signer is not None and reason not in AFTER_FORWARDING
    )


def _verified_answer(token: str, peer: Peer, expected: Claims, keys: Keys) -> tuple[Claims, Peer]:
    """Returns the answer's claims, and the peer with the keys that they verified under."""
    claims = proof.verify_reply(token, proof.ANSWER, peer.entry.did, keys, expected)
    return claims, peer if keys is peer.keys else replace(peer, keys=keys)


async def _is_error(call: Call, reply: Reply) -> bool:
    """A stream counts as an error if it starts with one, and is then cut after it."""
    if not (source := reply.source):
        return answers.is_error(call, reply)
    while events := await source.read():
        for event in events:
            if event.data is not None:
                source.close()
                reply.source = Replayed(event)
                return answers.is_only_an_error(call, event.data)
    return False


class StreamVerifier(StreamProofs):
    """Holds the event that ends a turn until its seal verifies. Without a `signer` it only hashes."""

    __slots__ = ("_after_error", "_dids", "_held", "_signer")

    def __init__(self, codec: Codec, call_id: str, signer: Peer | None, dids: Resolver | None = None) -> None:
        super().__init__(codec, call_id)
        self._signer = signer
        self._dids = dids
        self._held: list[Event] = []
        self._after_error = False

    async def find_key(self, seal: str) -> None:
        """The keys that the stream opened with count to its end, even once they are retired."""
        if not (self._dids and (signer := self._signer) and signer.entry.did.startswith("did:web:")):
            return
        with suppress(ValueError):  # `_check` says what is wrong with it.
            if not jws.parse(seal, proof.SEAL).signed_by(signer.keys):
                newer = await self._dids.newer_keys(signer.entry.did, signer.keys, registered=True)
                self._signer = replace(signer, keys=tuple(dict.fromkeys(newer + signer.keys))[: 2 * MAX_KEYS])

    def feed(self, event: Event, outcome: Outcome) -> Release:
        codec, signed = self._codec, self._signer is not None
        if signed:
            codec.strip_unsealed(event)
        is_due = codec.must_carry_seal(event, outcome) if signed else outcome.ends_turn or event.unterminated
        token, event.seal = event.seal, ""
        if event.data is not None:
            self._add(event.data)
            self._after_error = False
        if signed and (self._held or codec.awaits_last_seal(outcome, self.count)):
            self._held.append(event)
            if len(self._held) > MAX_HELD:
                raise proof.unverified("the stream goes on after its terminal event")
            return Release([])
        seal = self._check(token) if is_due else None
        self._after_error |= outcome.is_error  # An error whose seal fails never reaches the caller.
        return Release([event] if event.raw or event.data is not None else [], seal)

    def finish(self, ending: Reply) -> Release:
        token, ending.trust = ending.trust.get(SEAL, ""), {}
        return Release(self._held, self._check(token, ending))

    def abort(self, errors: list[Event], outcome: Outcome, ending: Reply) -> Release:
        """The caller is not given a second error straight after the peer's own."""
        return Release([] if self._after_error else errors, self.unsigned_seal())

    def _check(self, token: str, ending: Reply | None = None) -> AnswerEvidence | None:
        if not (claims := self._next_seal(ending)):
            return None
        if not (signer := self._signer):
            return seal_evidence(claims, "")
        if not token:
            raise proof.unverified("the stream lacks a seal where its turn ends")
        return seal_evidence(proof.verify_seal(token, signer.entry.did, signer.keys, claims), token)
