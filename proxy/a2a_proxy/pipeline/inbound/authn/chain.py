"""Verifies the user chain in `Trust-Chain`, even if the agent does not trust it. It names no caller."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from a2a_proxy.crypto import chain as chains
from a2a_proxy.crypto.chain import UserChain
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound.authn.base import verify
from a2a_proxy.pipeline.inbound.authn.token_user import shareable
from a2a_proxy.policy.facts import User
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import CHAIN


async def verified_user(ctx: Context, proof_claims: Mapping[str, Any]) -> User | None:
    """Raises USER_INVALID, or DID_RESOLUTION_FAILED if a did:web's keys cannot be had.

    The last link goes first, so each lookup is for a DID that a verified signer has named.
    """
    if not (chain := chains.read(ctx.call.request.trust.get(CHAIN), proof_claims, time.time())):
        return None
    user = user_of(chain)
    for number, signer in reversed(list(enumerate(user.signers, 1))):
        await _verify_link(ctx, chain, signer, number)
    return user


def user_of(chain: UserChain) -> User:
    claims, links = shareable(chain.claims), tuple([link.token for link in chain.links])
    return User(chain.user, chain.expires, chain.scope, claims, chain.actors, chain.signers, links)


async def _verify_link(ctx: Context, chain: UserChain, signer: str, number: int) -> None:
    """Raises Refusal unless the signature of one link verifies.

    A did:web's host may only be down, so that failure keeps its own reason. Any other makes the user invalid.
    """
    try:
        await verify(ctx, signer, partial(chains.verify_link, chain, number))
    except Refusal as refusal:
        if refusal.reason is Reason.USER_INVALID:
            raise
        advice = f"link {number} of Trust-Chain cannot be verified: {refusal.advice}"
        raise Refusal(
            refusal.reason if signer.startswith("did:web:") else Reason.USER_INVALID, advice
        ) from None
