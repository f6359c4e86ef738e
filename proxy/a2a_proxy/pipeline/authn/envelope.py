"""The Aletheia sender envelope, in a message's metadata."""

import time

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import envelope
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.pipeline.authn.credential import Credential
from a2a_proxy.pipeline.exchange import Exchange, work
from a2a_proxy.policy.facts import Caller
from a2a_proxy.store import keys
from a2a_proxy.store.base import Once
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Binding


async def authenticate(exchange: Exchange, agent: Agent, by_proof: Credential | None) -> Credential | None:
    call, runtime = exchange.call, exchange.runtime
    if not (message := call.message) or envelope.KEY not in message.metadata:
        return None
    sent = envelope.read(
        message.metadata[envelope.KEY], message.id, time.time(), agent.callers.max_message_age
    )
    if by_proof and by_proof.caller.name != sent.did:
        raise Refusal(
            Reason.SIGNATURE_INVALID, "the proof and the envelope name different DIDs; sign with one"
        )
    if call.binding is Binding.GRPC:  # key order is lost, so its digest cannot be checked
        if by_proof:
            return None
        raise Refusal(Reason.SIGNATURE_INVALID, "an envelope cannot be verified on gRPC; send a Trust-Proof")
    parts = await work(len(call.request.body), envelope.parts_digest, message.parts)
    text = envelope.verify(sent, parts, await runtime.directory.dids.keys(sent.did))
    caller = Caller(sent.did, "aletheia")
    if sent.marked:
        if not by_proof:
            advice = "this envelope was sent with a Trust-Proof, which is gone; pass that header on"
            raise Refusal(Reason.PROOF_STRIPPED, advice)
        return Credential(caller)  # useless without its proof, which is claimed
    call_id = digest(text)
    once = Once(keys.replay(sent.did, call_id), runtime.envelope_memory + 2 * envelope.SKEW_MS / 1000)
    evidence = {"call": call_id, "envelope_text": text.decode(), "envelope_signature": sent.signature}
    return Credential(caller, once, evidence)
