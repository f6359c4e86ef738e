"""The call proof, in `Trust-Proof`."""

import time

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import proof
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.pipeline.authn.credential import Credential
from a2a_proxy.pipeline.exchange import Exchange, work
from a2a_proxy.policy.facts import Caller
from a2a_proxy.store import keys
from a2a_proxy.store.base import Once
from a2a_proxy.wire import decode
from a2a_proxy.wire.traffic import PROOF, Binding, Request

# A proof's whole life, and as much again for replicas whose clocks differ.
MEMORY_SECONDS = 2 * (proof.FRESH_SECONDS + proof.SKEW_SECONDS)


async def authenticate(exchange: Exchange, agent: Agent) -> Credential | None:
    call = exchange.call
    if (token := call.request.trust.get(PROOF)) is None:
        return None
    actual = await covered(call.request, call.binding)
    unverified = proof.read_call(token, agent.did, actual, time.time())
    claims = unverified.claims
    proof.verify_call(unverified, await exchange.runtime.directory.dids.keys(claims["iss"]))
    return Credential(
        Caller(claims["iss"], "proof", claims.get("sub", "")),
        Once(keys.replay(claims["iss"], claims["jti"]), MEMORY_SECONDS),
        {"call": digest(token.encode()), "request_hash": actual["body"], "call_proof": token},
    )


async def covered(request: Request, binding: Binding) -> proof.Covered:
    return {
        "target": decode.target(request, binding),
        "ver": decode.stated_version(request),
        "ext": decode.extensions(request),
        "body": await work(len(request.body), digest, request.body),
    }
