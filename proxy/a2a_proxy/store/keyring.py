"""Keeps a did:web's secrets across a key rotation, so that data protected by them stays usable.

While an agent has several keys, the store gets a copy of its secrets for each, encrypted to that key. A key
that has no copy has the secrets that it derives itself, so an agent that never rotates stores nothing.
"""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import orjson

from a2a_proxy.crypto.encoding import unb64
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.crypto.secrets import Secrets
from a2a_proxy.lazy import LazyModule
from a2a_proxy.store import keys
from a2a_proxy.store.base import LONGEST_TTL, Key, PutFields, Step, Store, Swap
from a2a_proxy.wire.refusal import Reason, Refusal

if TYPE_CHECKING:
    from a2a_proxy.crypto import key_links
    from a2a_proxy.crypto.key_links import KeyLink
else:
    key_links = LazyModule("a2a_proxy.crypto.key_links")

KEEP_SECONDS = 5


class _Held(NamedTuple):
    secrets: Secrets
    beside: frozenset[bytes]  # These are the other keys that the secrets have been handed on to.
    is_stored: bool  # It is False for an agent that has never rotated.


_held: WeakKeyDictionary[Store, dict[tuple[str, bytes], _Held]] = WeakKeyDictionary()


async def secrets(store: Store, identity: Identity) -> Secrets:
    """Returns an agent's secrets.

    Asks the store only for a did:web, and only once for each set of its keys. Raises Refusal.
    """
    held = _held_in(store).get(_name(identity))
    if held and (not identity.others or all(key.public in held.beside for key in identity.others)):
        return held.secrets
    return await hand_on(store, identity)


async def keep(store: Store, identities: Iterable[Identity]) -> None:
    """Writes the copies that a rotation needs, and any that the store has lost. It raises no Refusal."""
    held = _held_in(store)

    async def of_one(identity: Identity) -> None:
        with suppress(Refusal):
            await hand_on(store, identity)

    def has_copies(identity: Identity) -> bool:
        known = held.get(_name(identity))
        return known.is_stored if known else False

    await asyncio.gather(*(of_one(each) for each in identities if each.others or has_copies(each)))


async def before_signing(store: Store, identity: Identity) -> None:
    """Loads the agent's secrets before a key signs its first receipt.

    After that, a new key would look like one that was already in use.
    """
    if identity.others:
        with suppress(Refusal):
            await secrets(store, identity)


async def hand_on(store: Store, identity: Identity) -> Secrets:
    """Returns the secrets once each of the keys has a copy that it needs. Raises Refusal."""
    known = _held_in(store).get(_name(identity))
    stored = known.secrets if known and known.is_stored else None
    while True:
        copies = await _copies(store, identity)
        found = copies.get(identity.key.public) or stored or await _in_use(store, identity, copies)
        is_stored = bool(identity.others or copies or stored)
        steps = _steps(identity, found, copies) if is_stored else []
        if not (steps and await store.apply(steps)):  # A denial says that another replica wrote first.
            break
    beside = frozenset(key.public for key in identity.others)
    _held_in(store)[_name(identity)] = _Held(found, beside, is_stored)
    return found


async def links(store: Store, did: str) -> dict[str, "KeyLink"]:
    """Returns the links between a DID's keys, past and present, by their tokens. False ones are left out."""
    found = {}
    for token in (await store.fields(_links_key(did))).values() if _can_rotate(did) else ():
        with suppress(ValueError):
            if (link := key_links.verified(token)).did == did:
                found[token] = link
    return found


async def have_signed(store: Store, did: str) -> set[str]:
    """Returns, in multibase, the keys that the store knows to have been a DID's signing key."""
    return {link.key for link in (await links(store, did)).values()} | set(await _last_signed(store, did))


async def _last_signed(store: Store, did: str) -> dict[str, int]:
    """Returns when each key of a DID last signed a receipt that is still kept, by its multibase."""
    times: dict[str, int] = {}
    for chain in await store.chains():
        with suppress(ValueError, LookupError, TypeError):  # A damaged checkpoint is for `receipts verify`.
            claims = orjson.loads(unb64(chain.checkpoint.decode().split(".")[1]))
            if claims["iss"] == did:
                times[claims["key"]] = max(chain.last.at, times.get(claims["key"], 0))
    return times


async def _copies(store: Store, identity: Identity) -> dict[bytes, Secrets]:
    if not _can_rotate(identity.did):
        return {}
    texts = await store.get([keys.secrets(identity.did, key.multibase) for key in identity.keys])
    copies = {}
    for key, text in zip(identity.keys, texts, strict=True):
        if text is not None:
            if not (copy := Secrets.unsealed(key, text)):
                name = keys.secrets(identity.did, key.multibase).name
                advice = f"the store's `{name}` is damaged; restore it, or delete it and start afresh"
                raise Refusal(Reason.STORE_UNAVAILABLE, advice)
            copies[key.public] = copy
    return copies


async def _in_use(store: Store, identity: Identity, copies: Mapping[bytes, Secrets]) -> Secrets:
    """Finds the secrets of a signing key that has no copy.

    They are its own if it has signed a receipt. Otherwise it may be a new key that was made to sign without
    being published first, so it gets those of the key beside it that signed last.
    """
    key = identity.key
    if identity.others and key.multibase not in (signed := await _last_signed(store, identity.did)):
        key = max(identity.keys, key=lambda each: (signed.get(each.multibase, 0), each.public in copies))
    return copies.get(key.public) or Secrets.of(key)


def _steps(identity: Identity, found: Secrets, copies: Mapping[bytes, Secrets]) -> list[Step]:
    """Returns the steps that store the secrets under each key, and the links between keys.

    The links are written whenever there are other keys, since only the key that signs can make its own.
    """
    did = identity.did
    steps: list[Step] = [
        Swap(keys.secrets(did, key.multibase), found.sealed(key), None, LONGEST_TTL)
        for key in identity.keys
        if key.public not in copies
    ]
    if others := identity.keys[1:]:
        signed = {
            keys.fingerprint(identity.key.multibase, other.multibase): key_links.sign(identity, other)
            for other in others
        }
        steps.append(PutFields(_links_key(did), signed, LONGEST_TTL))
    return steps


def _links_key(did: str) -> Key:
    return keys.secrets(did, "links")


def _held_in(store: Store) -> dict[tuple[str, bytes], _Held]:
    return _held.get(store) or _held.setdefault(store, {})


def _name(identity: Identity) -> tuple[str, bytes]:
    return identity.did, identity.key.public


def _can_rotate(did: str) -> bool:
    return did.startswith("did:web:")
