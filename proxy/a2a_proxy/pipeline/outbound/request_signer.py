"""Signs a local agent's call for one peer, sends it, and has the answer verified."""

import time
from functools import partial
from typing import TYPE_CHECKING

import orjson
from cachetools import LRUCache
from msgspec.structs import replace

from a2a_proxy.crypto import delegation, envelope, proof
from a2a_proxy.crypto.encoding import unb64
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline import audit
from a2a_proxy.pipeline.answer import Answer
from a2a_proxy.pipeline.context import REQUEST_ID, Context
from a2a_proxy.pipeline.dispatch import Sender
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.outbound import response_verifier
from a2a_proxy.pipeline.outbound.sessions import MAX_DELEGATION, Session
from a2a_proxy.pipeline.proofs import covered, envelope_evidence, proof_evidence
from a2a_proxy.pipeline.routing.peer_route import Entrance
from a2a_proxy.pipeline.routing.route import Upstream
from a2a_proxy.policy.facts import Caller, facts_of
from a2a_proxy.receipts.model import CallEvidence
from a2a_proxy.store import keyring, probe
from a2a_proxy.wire import answers, edit, extension_methods, strict_json
from a2a_proxy.wire.call import Call, Message
from a2a_proxy.wire.refusal import INVALID_REQUEST, Reason, Refusal, malformed
from a2a_proxy.wire.splice import Patch, literal
from a2a_proxy.wire.traffic import CHAIN, PROOF, Request, Trust

if TYPE_CHECKING:
    from a2a_proxy.pipeline.handles.parent import ParentCall
    from a2a_proxy.pipeline.outbound import behalf
else:
    behalf = LazyModule("a2a_proxy.pipeline.outbound.behalf")

_last_signed: LRUCache[str, int] = LRUCache(1024)  # by message id


class RequestSigner(Sender):
    """Signs each attempt afresh. Raises Refusal for a bad `Trust-Timeout` or `Trust-Delegation`."""

    __slots__ = (
        *("_adds_envelope", "_adds_proof", "_call", "_ctx", "_delegation", "_entrance", "_identity"),
        *("_needs_guard", "_parent", "_parts_digest", "_session", "_timeout", "_wants_envelope"),
        *("_probing", "facts", "signs"),
    )

    def __init__(
        self,
        ctx: Context,
        entrance: Entrance,
        caller: Caller,
        parent: "ParentCall | None",
        session: Session | None,
        probing: probe.Probing | None,
    ) -> None:
        self._ctx = ctx
        self._call = call = ctx.call
        self._entrance = entrance
        self._parent = parent
        self._session = session
        self._probing = probing
        user, wallet = (parent.user, parent.wallet) if parent else (None, "")
        skill = call.message.skill if call.message else ""
        self.facts = facts_of(call.operation, caller, skill=skill, user=user, wallet=wallet, is_outgoing=True)
        self._identity = entrance.agent.identity
        self._timeout = _timeout(call.request.trust, ctx.runtime.config.limits.response)
        self._delegation = _given_delegation(call.request.trust)
        self._parts_digest = ""
        # An extension's method that this agent does not list goes only to a proxy, which has its own list.
        self._needs_guard = bool(call.method) and call.method not in entrance.agent.extension_methods
        self._wants_envelope = "aletheia" in entrance.targets.signatures
        self._adds_proof = "proof" in entrance.targets.signatures

    async def prepare_form(self, sent: Call, upstream: Upstream) -> None:
        self._adds_envelope = (
            self._wants_envelope and not upstream.skips_envelope and self._ctx.can_carry_envelope
        )
        self.signs = self._adds_proof or self._adds_envelope
        if self._adds_envelope and (message := sent.message):
            self._parts_digest = await offload(len(sent.request.body), envelope.parts_digest, message.parts)

    async def send(self, upstream: Upstream, request: Request) -> Answer:
        ctx, call, session, peer = self._ctx, self._call, self._session, upstream.peer
        assert peer, "every outbound route leads to a peer"
        if self._needs_guard and not peer.signs:
            raise extension_methods.not_listed(call.method)
        record, did = ctx.record, peer.entry.did
        ids = session.ids_for(call, did) if session else {}
        request, trust, evidence = await self._signed(request, upstream, ids)
        if self._probing:
            await probe.require_success(self._probing)
        await ctx.note_request(evidence, request.body)
        if request.body is not ctx.sent.request.body:
            ctx.permit.memory.set_request(ctx.request_size + len(request.body))
        if peer.signs:  # Both proxies then log one id.
            request.headers.setdefault(REQUEST_ID, record.request_id)

        call_id = evidence.get("call", "")
        record.sending(evidence, ids, expects_proof=peer.signs and bool(call_id))
        reply = await ctx.runtime.transport.send(
            upstream.interface, request, trust, self._timeout, ctx.flight
        )
        answer = await response_verifier.verify(ctx, peer, call_id, reply)
        if self.facts.user and answer.peer_refusal == Reason.USER_REQUIRED and CHAIN not in trust:
            record.hint = "this call has a user, and the peer got no chain; list it in targets.pass_user"
        if session:
            return replace(answer, hooks=(partial(session.update, call, did, ids, answer.peer_refusal),))
        return answer

    async def discard(self, answer: Answer) -> None:
        """Each sending that was answered has a receipt. It is made from a copy, since the call goes on."""
        record = replace(self._ctx.record)
        self._ctx.record.begin_attempt(self._call, record.peer)
        if answer.peer_refusal:
            record.refused_by_peer(answer.peer_refusal, answer.undelivered)
        else:
            record.agent_erred(answers.error_status(self._ctx.sent, answer.reply.status))
        evidence = await answer.proofs.attest(answer.reply) if answer.proofs else {}
        await audit.store_receipt(replace(self._ctx, record=record), "answer", evidence)

    async def _signed(
        self, request: Request, upstream: Upstream, ids: dict[str, str]
    ) -> tuple[Request, Trust, CallEvidence]:
        call, codec, peer, now = self._ctx.sent, self._ctx.sent_codec, upstream.peer_did, time.time()
        evidence: CallEvidence = {}
        if message := call.message:
            metadata, evidence = self._metadata(message, peer, now)
            if ids or metadata:
                call = call if request is call.request else replace(call, request=request)
                request = await offload(len(request.body), edit.with_message, call, ids, metadata)
        if not self._adds_proof:
            return request, {}, evidence
        claims, txn = await covered(codec, request), self._ctx.record.txn
        sub = await self._sub(peer) if self._session or self.facts.user else ""
        chain = behalf.chain_for(self._entrance, self._parent, peer, now) if self._parent else None
        named, key = chain.hash if chain else "", upstream.credential.api_key if upstream.credential else None
        redact = codec.may_hold_secret(request, key.location if key else None)
        token = proof.sign_call(self._identity, peer, claims, now, sub, redact, txn=txn, chain=named)
        trust, evidence = {PROOF: token}, proof_evidence(token, claims, redact)
        if chain:
            trust[CHAIN] = evidence["user_chain"] = chain.text
        return request, trust, evidence

    async def _sub(self, peer: str) -> str:
        session = self._session
        if user := self.facts.user:
            secrets = await keyring.secrets(self._ctx.runtime.store, self._identity)
            return behalf.pseudonym(secrets, user, peer, session.name if session else "")
        return session.sub if session else ""

    def _metadata(self, message: Message, peer: str, now: float) -> tuple[Patch, CallEvidence]:
        """Returns the envelope and a delegation, with evidence if no proof goes with them.

        An envelope that the local agent wrote is replaced or removed.
        """
        metadata: Patch = {}
        evidence: CallEvidence = {}
        if self._adds_envelope:
            parts, milliseconds = self._parts_digest, int(now * 1000)
            timestamp = milliseconds + 0.5 if self._adds_proof else _unused(message.id, milliseconds)
            signed = envelope.sign(self._identity, message.id, parts, timestamp)
            metadata[envelope.KEY] = orjson.dumps(envelope.to_json(signed))
            if not self._adds_proof:
                evidence = envelope_evidence(signed, signed.signed_text(parts))
        elif envelope.KEY in message.metadata:
            metadata[envelope.KEY] = None
        stored = (
            self._session and delegation.KEY not in message.metadata and self._session.delegation_for(peer)
        )
        if attached := self._delegation or stored:
            metadata[delegation.KEY] = attached
        return metadata, evidence


def _unused(message_id: str, milliseconds: int) -> int:
    """A retry within the same millisecond would repeat the signed text, and be taken for a replay."""
    _last_signed[message_id] = timestamp = max(milliseconds, _last_signed.get(message_id, 0) + 1)
    return timestamp


def _timeout(trust: Trust, longest: float) -> float:
    if (text := trust.get("Trust-Timeout")) is None:
        return longest
    if not (text.isascii() and text.isdigit() and len(text) < 16 and int(text)):
        raise malformed("Trust-Timeout must be a whole number of milliseconds, above 0", INVALID_REQUEST)
    return min(int(text) / 1000, longest)


def _given_delegation(trust: Trust) -> bytes | None:
    """Only its shape is checked. The receiver judges it."""
    if (text := trust.get("Trust-Delegation")) is None:
        return None
    try:
        value = strict_json.parse(unb64(text.rstrip("=")), 8, 1000) if len(text) <= MAX_DELEGATION else None
    except (ValueError, Refusal):
        value = None
    if not (isinstance(value, dict) and isinstance(value.get("delegation"), dict) and "signature" in value):
        advice = "Trust-Delegation must be base64url JSON with `delegation` and `signature`"
        raise Refusal(Reason.DELEGATION_INVALID, advice)
    return literal(value)
