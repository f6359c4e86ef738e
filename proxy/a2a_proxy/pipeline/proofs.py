"""The proof handling that both directions share. Inbound signs answers, and outbound verifies them."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from a2a_proxy.crypto import proof
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.envelope import Envelope
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.receipts.model import AnswerEvidence, CallEvidence
from a2a_proxy.wire import headers
from a2a_proxy.wire.codecs import Codec
from a2a_proxy.wire.outcome import Outcome
from a2a_proxy.wire.traffic import Event, Reply, Request

if TYPE_CHECKING:
    from a2a_proxy.archive.body_writer import Tape

Claims = dict[str, Any]


class Release(Struct, frozen=True):
    """Events that may go to the caller, once the receipt of their seal is stored, if they have one."""

    events: list[Event]
    seal: AnswerEvidence | None = None


class StreamProofs(ABC):
    """Hashes a stream's events into a chain, and makes or checks its seals. Only `find_key` does I/O."""

    __slots__ = ("_chain", "_codec", "_sealed", "tape")

    def __init__(self, codec: Codec, call_id: str) -> None:
        self._codec = codec
        self._chain = proof.EventChain(call_id)
        self._sealed: Claims | None = None
        self.tape: Tape | None = None  # It gets each event that is hashed.

    @property
    def count(self) -> int:
        return self._chain.count

    def unsigned_seal(self) -> AnswerEvidence:
        """Returns what a receipt says of the events so far, where nobody signs for them."""
        return seal_evidence(self._chain.claims(), "")

    async def find_key(self, seal: str) -> None:
        """Takes a seal before `feed` or `finish` does, so that a verifier can look up a key that is new."""
        return

    @abstractmethod
    def feed(self, event: Event, outcome: Outcome) -> Release:
        """Takes the next event, or a block with no data. Raises Refusal for a seal that fails."""

    @abstractmethod
    def finish(self, ending: Reply) -> Release:
        """Takes the end of a stream that its source has closed. Raises Refusal for a seal that fails."""

    @abstractmethod
    def abort(self, errors: list[Event], outcome: Outcome, ending: Reply) -> Release:
        """Takes the end of a stream that the proxy breaks off with `errors`, and what the last says."""

    def _add(self, data: bytes) -> None:
        self._chain.add(data)
        if self.tape:
            self.tape.add("event", data)

    def _next_seal(self, ending: Reply | None = None) -> Claims | None:
        """Returns the claims of a seal at this point, unless the last seal has said just that.

        A seal at the end of a turn is one for a stream that goes on to end well.
        """
        claims = self._chain.claims()
        if self._codec.ends_with_status:
            claims |= (
                proof.status_claims(ending.status, ending.body) if ending else proof.status_claims(0, b"")
            )
        if claims == self._sealed:
            return None
        self._sealed = claims
        return claims


class ResponseProofs(Protocol):
    async def attest(self, reply: Reply) -> AnswerEvidence:
        """Returns what the receipt says of a whole reply, or of a stream's opening. A signer signs it now."""

    def for_stream(self) -> StreamProofs: ...


async def covered(codec: Codec, request: Request) -> proof.Covered:
    """Returns the claims that tie a call's proof to this request."""
    claims: proof.Covered = {
        "target": codec.proof_target(request),
        "ver": headers.stated_version(request),
        "ext": headers.extensions(request),
        "body": await offload(len(request.body), digest, request.body),
    }
    if not codec.is_a2a:
        claims["upgrade"] = request.upgrade
    return claims


def proof_evidence(token: str, claims: proof.Covered, may_hold_secret: bool) -> CallEvidence:
    """Returns the receipt's fields for a call proof.

    A proof repeats the query, so where that may hold a secret, only its redacted copy is kept.
    """
    evidence: CallEvidence = {"call": digest(token.encode()), "request_hash": claims["body"]}
    if upgrade := claims.get("upgrade"):
        evidence["upgrade"] = upgrade
    if not may_hold_secret:
        evidence["call_proof"] = token
    elif copy := proof.redacted_copy(token):
        evidence["redacted_proof"] = copy
    return evidence


def envelope_evidence(envelope: Envelope, signed_text: bytes) -> CallEvidence:
    return {
        "call": digest(signed_text),
        "envelope_text": signed_text.decode(),
        "envelope_signature": envelope.signature,
    }


async def answer_evidence(reply: Reply, tape: "Tape | None") -> AnswerEvidence:
    """Returns the reply's status, and the hash of its body unless it opens a stream."""
    if reply.source:
        return {"status": reply.status}
    answer_hash = await offload(len(reply.body), digest, reply.body)
    if tape:
        tape.offer_answer(answer_hash, reply.body)
    return {"status": reply.status, "answer_hash": answer_hash}


def seal_evidence(claims: Claims, token: str) -> AnswerEvidence:
    """Returns the receipt's fields for a stream's seal. `token` is empty if the stream is unsigned."""
    evidence: AnswerEvidence = {"events": claims["count"], "events_hash": claims["events"]}
    if claims.get("status"):
        evidence["final_status"] = claims["status"]
    if token:
        evidence["seal_proof"] = token
    return evidence
