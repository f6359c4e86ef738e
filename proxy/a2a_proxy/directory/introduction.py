"""Fetches the card at a partner's URL, and tells whether it proves which DID owns that URL."""

import json
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from yarl import URL

from a2a_proxy.config.models import Credential
from a2a_proxy.crypto import did as dids
from a2a_proxy.crypto.cards import is_signed_by
from a2a_proxy.crypto.encoding import unb64
from a2a_proxy.directory.card_finder import FoundCard
from a2a_proxy.directory.card_review import locate
from a2a_proxy.directory.directory import Directory
from a2a_proxy.wire import cards, interfaces, urls
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.refusal import Refusal, quoted


class Introduction(NamedTuple):
    card: Card
    url: str
    card_url: str | None
    did: str | None  # This is the one that was expected, or else the one that the card claims.
    is_signed: bool  # A key of that DID signed the card.
    doubt: str  # This says why the card alone does not tie the DID to the URL, and is empty if it does.
    names_another: bool = False  # The proxy refuses to call a peer whose card names a DID besides its own.


async def introduce(
    directory: Directory, url: str, expected: str | None, credential: Credential | None, timeout: float
) -> Introduction:
    """Raises Refusal if there is no card."""
    found, agent, card_url = await locate(directory.client, url, credential, timeout, is_own=False)
    named = cards.named_dids(found.card)
    claimed = expected or (named[0] if named else _signer(found.card))
    seen = partial(Introduction, found.card, str(agent).rstrip("/"), card_url, claimed)
    for other in named:
        if not dids.is_did(other):
            return seen(False, f"gives {quoted(other)} as its DID, which is none", names_another=True)
        if other != claimed:
            doubt = f"names {other}, {'and not' if expected else 'and also'} {claimed}"
            return seen(False, doubt, names_another=True)
    unsigned = await _unsigned(directory, found.received, claimed)
    return seen(not unsigned, unsigned or _misplaced(found, str(claimed), agent))


async def _unsigned(directory: Directory, card: Card, did: str | None) -> str:
    """Says why the card does not count as signed by the DID, or nothing if it does."""
    if not card.get("signatures"):
        return "is not signed"
    if did is None:
        return "is signed, but names no DID"
    try:
        keys = await directory.dids.keys(did, registered=True)
    except Refusal as refusal:
        return f"cannot be verified: {refusal.advice}"
    return "" if is_signed_by(card, keys) else f"names {did}, and is not signed by that DID"


def _misplaced(found: FoundCard, did: str, url: URL) -> str:
    """Says why a card's signer may not own the URL, since anybody can serve a copy of a signed card."""
    if not _is_hosted_at(did, url):
        return f"names another DID than that of its host: {did}"
    listed = interfaces.of_peer(cards.interfaces(found.card), url, True, found.base).values()
    if not any(interfaces.is_near(each, url) for each in listed):
        return f"is signed by {did} for another address, so it may be a copy"
    return ""


def _signer(card: Card) -> str | None:
    """Returns the DID in a card's signatures.

    An agent that has no proxy may name its DID only in the `kid` of a signature.
    """
    for signature in cards.objects(card.get("signatures")):
        with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
            did: str = json.loads(unb64(signature["protected"]))["kid"].partition("#")[0]
            if dids.is_did(did):
                return did
    return None


def _is_hosted_at(did: str, url: URL) -> bool:
    """Tells whether a DID belongs to a URL's host. A did:key has no host, so it suits any."""
    if not did.startswith("did:web:"):
        return True
    home = URL(dids.web_url(did)).with_scheme(url.scheme)
    if urls.is_this_machine(home) and urls.is_this_machine(url):
        return home.port == url.port
    return urls.same_origin(home, url)
