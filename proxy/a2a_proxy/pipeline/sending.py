"""Signs a local agent's call for one peer, and sends it."""

import time
from dataclasses import replace

import orjson
from cachetools import LRUCache

from a2a_proxy.crypto import delegation, envelope, proof
from a2a_proxy.crypto.encoding import digest, unb64
from a2a_proxy.pipeline.authn.proof import covered
from a2a_proxy.pipeline.exchange import REQUEST_ID, work
from a2a_proxy.pipeline.peers import Peer
from a2a_proxy.pipeline.scopes import MAX_DELEGATION, Scope
from a2a_proxy.pipeline.verifying import Verifier
from a2a_proxy.wire import edit, strict_json
from a2a_proxy.wire.call import Call, Message
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.refusal import INVALID_REQUEST, Reason, Refusal, malformed
from a2a_proxy.wire.splice import Patch
from a2a_proxy.wire.traffic import PROOF, Binding, Reply, Request, Trust

_last_signed: LRUCache[str, int] = LRUCache(1024)  # by message id


class Sender:
    __slots__ = ("_delegation", "_parts_digest", "_scope", "_timeout", "_witness")

    def __init__(self, witness: Verifier, scope: Scope | None) -> None:
        exchange = witness.exchange
        self._witness = witness
        self._scope = scope
        self._parts_digest = ""
        self._timeout = _timeout(exchange.call.request.trust, exchange.runtime.config.limits.response)
        self._delegation = _given_delegation(exchange.call.request.trust)

    async def send(self, peer: Peer, to: Interface, request: Request) -> Reply:
        """Each sending is signed afresh."""
        witness, scope, did = self._witness, self._scope, peer.record.did
        exchange, agent = witness.exchange, witness.agent
        assert agent.targets
        call, now = exchange.call, time.time()
        ids = scope.ids_for(call, did) if scope else {}
        evidence: dict[str, str] = {}
        if call.message:
            exchange.note(context=ids.get("contextId"), task=ids.get("taskId"))
            call = call if request is call.request else replace(call, request=request)
            request = await work(len(request.body), self._injected, call, ids, did, now, evidence)
        trust: Trust = {}
        if "proof" in agent.targets.sign:
            claims = await covered(request, call.binding)
            trust[PROOF] = token = proof.sign_call(
                agent.identity, did, claims, now, scope.sub if scope else ""
            )
            evidence = {"call": digest(token.encode()), "request_hash": claims["body"], "call_proof": token}
        if peer.signs:  # so that both proxies log one id
            request.headers.setdefault(REQUEST_ID, exchange.id)
        witness.sending(peer, evidence.get("call", ""), evidence)
        return await exchange.runtime.transport.send(to, request, trust, self._timeout)

    def _injected(
        self, call: Call, ids: dict[str, str], peer: str, now: float, evidence: dict[str, str]
    ) -> Request:
        """Fills in `evidence` if the envelope is the call's only signature."""
        agent, message = self._witness.agent, call.message
        assert agent.targets and message
        metadata: Patch = {}
        if "aletheia" in agent.targets.sign and message.id and call.binding is not Binding.GRPC:
            parts, alone = self._digest(message), "proof" not in agent.targets.sign
            timestamp = _unused(message.id, int(now * 1000)) if alone else int(now * 1000) + 0.5
            signed = envelope.sign(agent.identity, message.id, parts, timestamp)
            metadata[envelope.KEY] = orjson.dumps(envelope.to_json(signed))
            if alone:
                text = signed.signed_text(parts)
                evidence |= {
                    "call": digest(text),
                    "envelope_text": text.decode(),
                    "envelope_signature": signed.signature,
                }
        elif envelope.KEY in message.metadata:
            metadata[envelope.KEY] = None
        stored = self._scope and delegation.KEY not in message.metadata and self._scope.delegation_for(peer)
        if attached := self._delegation or stored:
            metadata[delegation.KEY] = attached
        return edit.with_message(call, ids, metadata)

    def _digest(self, message: Message) -> str:
        if not self._parts_digest:
            self._parts_digest = envelope.parts_digest(message.parts)
            if isinstance(message.parts, list):
                message.parts.clear()  # only the bytes are sent, and a file part is large
        return self._parts_digest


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
    return edit.literal(value)
