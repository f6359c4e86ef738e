"""Checks a registry's agent against `targets` before anything is sent to it."""

from msgspec import Struct

from a2a_proxy.config.models import Targets
from a2a_proxy.crypto.did import has_keys
from a2a_proxy.directory.cards import PeerCardKey, ResolvedCard
from a2a_proxy.directory.dids import Keys
from a2a_proxy.pipeline.record import PeerStatus
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.policy import targets as rules
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.registry import Record

# These may mean that the peer took a caller with no envelope for an anonymous one.
_UNRECOGNISED = (
    Reason.SIGNATURE_REQUIRED,
    Reason.CALLER_DENIED,
    Reason.TRUST_SCORE_BELOW_THRESHOLD,
    Reason.DELEGATION_INVALID,
)


class Peer(Struct, frozen=True):
    """An agent of the registry that has passed `targets`."""

    entry: Record
    card: ResolvedCard
    keys: Keys  # These are none if its DID has no Ed25519 key, or need not resolve and does not.
    signs: bool  # Its answers must be signed.
    status: PeerStatus
    skips_envelope: bool = False  # `targets.sign` is `auto`, and its signed card says that it needs none.


async def vet(runtime: Runtime, targets: Targets, entry: Record, version: str) -> Peer:
    """Checks the peer's standing, liveness, keys and card, in that order. Raises Refusal."""
    if blocked := await runtime.services.blocks.confirmed_objection(entry.did):
        raise blocked
    if objection := rules.objection(targets, entry):
        raise objection[1]
    is_live = entry.is_live is None or await _live_by_registry(runtime, targets, entry)
    keys = await _keys(runtime, targets, entry.did)
    card = await _live_card(runtime, targets, entry, version)
    if entry.protocol == "http":
        if not keys:
            raise _mismatch(f"the answers of {entry.did} cannot be verified, since its DID gives no key")
        return Peer(entry, card, keys, True, PeerStatus(entry.did, entry, True))
    card_signed = bool(keys) and card.is_signed_by(keys)
    if keys and not card_signed and card.signs and entry.did.startswith("did:web:"):
        keys, card = await _after_rotation(runtime, entry.did, keys, card)
        card_signed = card.is_signed_by(keys)
    if targets.require_proof and not keys:
        raise _mismatch(
            f"targets.require_proof is on, and {entry.did} gives no Ed25519 key to prove itself by"
        )
    if targets.require_proof and not (card_signed and card.signs):
        raise _mismatch(f"targets.require_proof is on, and the card of {entry.did} is not signed by that DID")
    if card.signs and not card_signed and (keys or (targets.verify_identity and not has_keys(entry.did))):
        raise _mismatch(f"the card of {entry.did} says that it signs, and is not signed by that DID")
    status = PeerStatus(entry.did, entry, is_live, card_signed)
    skips_envelope = card_signed and card.needs_no_envelope and "auto" in targets.sign
    return Peer(entry, card, keys, card.signs and card_signed, status, skips_envelope)


async def now_needs_envelope(runtime: Runtime, peer: Peer, refusal: str) -> bool:
    """Tells whether the peer refused a call because its card has changed since it was cached."""
    if not (peer.skips_envelope and refusal in _UNRECOGNISED):
        return False
    return not (await _newer_card(runtime, peer.card)).needs_no_envelope


async def is_live(runtime: Runtime, entry: Record, targets: Targets | None = None) -> bool:
    """An agent of the registry file is live while its card can be fetched.

    Without `targets` it is the operator who asks, for whom any local agent's credential will do.
    """
    if entry.is_live is not None or not entry.url:
        return bool(entry.is_live)
    askers = [targets] if targets else (agent.targets for agent in runtime.config.agents.values())
    held = (each.credentials[entry.did] for each in askers if each and entry.did in each.credentials)
    return await runtime.directory.cards.is_live(PeerCardKey.of(entry, V10, next(held, None)))


def as_not_live(targets: Targets, entry: Record, failure: Refusal) -> Refusal:
    """Returns the refusal for a peer whose card cannot be fetched."""
    if not (failure.reason is Reason.AGENT_UNREACHABLE and entry.is_live is None and targets.require_live):
        return failure
    dead = rules.not_live(entry, failure.advice).at(failure.address)
    dead.retry_after, dead.outage = max(1, failure.retry_after), failure.outage
    return dead


async def _live_by_registry(runtime: Runtime, targets: Targets, entry: Record) -> bool:
    """Raises AGENT_NOT_LIVE if the HTTP registry says so, and `targets` minds."""
    if targets.check_live_before_send and runtime.registry.http:
        if not await runtime.registry.http.check_live(entry.did):
            raise rules.not_live(entry)
        return True
    if refusal := rules.live(targets, entry):
        raise refusal
    return entry.is_live is not False


async def _live_card(runtime: Runtime, targets: Targets, entry: Record, version: str) -> ResolvedCard:
    """Fetching the card is also the check of liveness for an agent of the registry file."""
    key = PeerCardKey.of(entry, version, targets.credentials.get(entry.did) if targets.credentials else None)
    max_age = 0 if entry.is_live is None and targets.check_live_before_send else None
    try:
        return await runtime.directory.cards.peers.get(key, max_age)
    except Refusal as refusal:
        raise as_not_live(targets, entry, refusal) from None


async def _keys(runtime: Runtime, targets: Targets, did: str) -> Keys:
    if not has_keys(did):
        return ()
    try:
        return await runtime.directory.dids.resolve(did, registered=True)
    except Refusal as refusal:
        if not (targets.verify_identity or targets.require_proof):
            return ()
        if refusal.reason is not Reason.DID_RESOLUTION_FAILED:
            raise
        raise Refusal(refusal.reason, refusal.advice, status=502) from None


async def _after_rotation(
    runtime: Runtime, did: str, keys: Keys, card: ResolvedCard
) -> tuple[Keys, ResolvedCard]:
    """A card and its DID's keys are cached apart, so either may be from before a change of key."""
    keys = await runtime.directory.dids.newer_keys(did, keys, registered=True) or keys
    return keys, card if card.is_signed_by(keys) else await _newer_card(runtime, card)


async def _newer_card(runtime: Runtime, card: ResolvedCard) -> ResolvedCard:
    """Fetches a peer's card before its time. Returns the same one if there is no newer."""
    if not isinstance(card.key, PeerCardKey):
        return card
    cards = runtime.directory.cards.peers
    return await cards.refresh(card.key) or cards.fresh(card.key) or card


def _mismatch(cause: str) -> Refusal:
    return Refusal(Reason.IDENTITY_MISMATCH, f"{cause}. Nothing was sent; check its url and its key")
