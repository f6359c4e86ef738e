"""Checks a registry's agent against `targets` before anything is sent to it."""

from typing import NamedTuple

from a2a_proxy.config.models import Targets
from a2a_proxy.crypto.did import has_keys
from a2a_proxy.directory import cards
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.policy import targets as rules
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.registry import Record


class Peer(NamedTuple):
    record: Record
    described: cards.Described
    keys: tuple[bytes, ...]  # none if its DID has none, or need not resolve and does not
    signs: bool  # its answers must be signed
    card_signed: bool
    is_live: bool


async def vet(runtime: Runtime, targets: Targets, record: Record, version: str) -> Peer:
    if objection := rules.objection(targets, record):
        raise objection[1]
    is_live = record.is_live
    if is_live is not None and targets.check_live_before_send and runtime.registry.http:
        is_live = await runtime.registry.http.check_live(record.did)
    if is_live is False and (targets.require_live or targets.check_live_before_send):
        raise rules.not_live(record, "the registry says so")
    keys = await _keys(runtime, targets, record.did)
    try:
        fresh = targets.check_live_before_send and is_live is None
        described = await describe(runtime, record, version, 0 if fresh else None)
    except Refusal as refusal:
        if refusal.reason is Reason.AGENT_UNREACHABLE and is_live is None and targets.require_live:
            dead = rules.not_live(record, refusal.advice).at(refusal.address)
            dead.retry_after = max(1, refusal.retry_after)
            raise dead from None
        raise
    if record.protocol == "http":
        if not keys:
            raise _mismatch(f"the answers of {record.did} cannot be verified, since its DID gives no key")
        return Peer(record, described, keys, True, False, True)
    card_signed = bool(keys) and described.is_signed_by(keys)
    if targets.require_proof and not (card_signed and described.signs):
        raise _mismatch(
            f"targets.require_proof is on, and the card of {record.did} is not signed by that DID"
        )
    if described.signs and not card_signed and (keys or targets.verify_identity):
        raise _mismatch(f"the card of {record.did} says that it signs, and is not signed by that DID")
    return Peer(record, described, keys, described.signs and card_signed, card_signed, is_live is not False)


async def describe(
    runtime: Runtime, record: Record, version: str, max_age: float | None = None
) -> cards.Described:
    asked = V10 if version == V10 and record.protocol == "a2a" else ""
    peer = cards.Peer(record.did, record.url or "", record.card_url, record.trusted, record.protocol, asked)
    return await runtime.directory.cards.peers.get(peer, max_age)


async def is_live(runtime: Runtime, record: Record) -> bool:
    """An agent of the registry file is live while its card can be fetched."""
    if record.is_live is not None or not record.url:
        return bool(record.is_live)
    try:
        await describe(runtime, record, V10)
    except Refusal:
        return False
    return True


async def _keys(runtime: Runtime, targets: Targets, did: str) -> tuple[bytes, ...]:
    if not has_keys(did):
        return ()
    try:
        return await runtime.directory.dids.keys(did)
    except Refusal as refusal:
        if not (targets.verify_identity or targets.require_proof):
            return ()
        if refusal.reason is not Reason.DID_RESOLUTION_FAILED:
            raise
        raise Refusal(refusal.reason, refusal.advice, status=502) from None


def _mismatch(cause: str) -> Refusal:
    return Refusal(Reason.IDENTITY_MISMATCH, f"{cause}. Nothing was sent; check its url and its key")
