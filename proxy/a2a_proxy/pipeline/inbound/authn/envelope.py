"""Authenticates by the Aletheia sender envelope in a message's metadata."""

import time
from collections.abc import Sequence
from functools import partial

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import envelope
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound.authn.base import Authenticator, VerifiedCredential, nonce, verify
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.proofs import envelope_evidence
from a2a_proxy.policy.facts import Caller
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import Reason, Refusal


class EnvelopeAuthenticator(Authenticator):
    method = "aletheia"

    async def authenticate(
        self, ctx: Context, agent: Agent, call: Call, earlier: Sequence[VerifiedCredential]
    ) -> VerifiedCredential | None:
        if not (message := call.message) or envelope.KEY not in message.metadata:
            return None
        sent = envelope.read(
            message.metadata[envelope.KEY], message.id, time.time(), agent.callers.max_message_age
        )
        prover = earlier[0].caller.did if earlier else None
        if prover and prover != sent.did:
            advice = "the proof and the envelope name different DIDs; sign with one"
            raise Refusal(Reason.SIGNATURE_INVALID, advice)
        if not ctx.codec.keeps_key_order:
            if prover:
                return None
            raise Refusal(
                Reason.SIGNATURE_INVALID, "an envelope cannot be verified on gRPC; send a Trust-Proof"
            )
        parts = await offload(len(call.request.body), envelope.parts_digest, message.parts)
        text = await verify(ctx, sent.did, partial(envelope.verify, sent, parts))
        caller = Caller(sent.did, self.method)
        if sent.marked:
            if not prover:
                advice = "this envelope was sent with a Trust-Proof, which is gone; pass that header on"
                raise Refusal(Reason.PROOF_STRIPPED, advice)
            return VerifiedCredential(caller)  # It is useless without its proof, which is claimed.
        evidence = envelope_evidence(sent, text)
        life = ctx.runtime.envelope_memory + 2 * envelope.SKEW_MS / 1000
        used = nonce(ctx, sent.did, evidence["call"], sent.timestamp / 1000, life)
        return VerifiedCredential(caller, used, evidence)
