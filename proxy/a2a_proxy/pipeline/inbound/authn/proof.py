"""Authenticates by the call proof in `Trust-Proof`."""

import time
from collections.abc import Sequence
from functools import partial

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import proof
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound.authn.base import Authenticator, VerifiedCredential, nonce, verify
from a2a_proxy.pipeline.proofs import covered, proof_evidence
from a2a_proxy.policy.facts import Caller
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.traffic import PROOF

# A proof is remembered for its whole life, and as long again for replicas whose clocks differ.
MEMORY_SECONDS = 2 * (proof.FRESH_SECONDS + proof.SKEW_SECONDS)


class ProofAuthenticator(Authenticator):
    method = "proof"

    async def authenticate(
        self, ctx: Context, agent: Agent, call: Call, earlier: Sequence[VerifiedCredential]
    ) -> VerifiedCredential | None:
        if (token := call.request.trust.get(PROOF)) is None:
            return None
        codec = ctx.codec
        actual = await covered(codec, call.request)
        unverified = proof.read_call(token, agent.did, actual, time.time())
        claims = unverified.claims
        await verify(ctx, claims["iss"], partial(proof.verify_call, unverified))
        key = agent.callers.api_key
        redact = "redacted" in claims or codec.may_hold_secret(call.request, key.location if key else None)
        return VerifiedCredential(
            Caller(claims["iss"], self.method, claims.get("sub", "")),
            nonce(ctx, claims["iss"], claims["jti"], claims["iat"], MEMORY_SECONDS),
            proof_evidence(token, actual, redact),
            proof_claims=claims,
        )
