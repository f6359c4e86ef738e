"""Resolves a DID to its keys. Fetches for unknown did:webs are capped, since they precede authentication."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from a2a_proxy.config.models import Registry
from a2a_proxy.crypto import did as dids
from a2a_proxy.directory.cache import Cache
from a2a_proxy.directory.client import Client, FetchError
from a2a_proxy.directory.did_document import fetch_document
from a2a_proxy.wire.refusal import Reason, Refusal

MAX_FETCHES = 64
RETRY_SECONDS = 10

Keys = tuple[bytes, ...]
T = TypeVar("T")


class Resolver:
    def __init__(self, client: Client, settings: Registry) -> None:
        self._client = client
        self._timeout = settings.timeout
        cache = partial(Cache, fresh=settings.cache, retry=min(settings.cache, RETRY_SECONDS))
        self.registered: Cache[str, Keys] = cache(partial(self._fetch, for_stranger=False))
        self.strangers: Cache[str, Keys] = cache(
            partial(self._fetch, for_stranger=True), concurrency=MAX_FETCHES, queue=0
        )

    async def verify(self, did: str, check: Callable[[Keys], T], registered: bool = False) -> T:
        """Returns what `check` makes of the DID's keys. If cached ones fail it, newer ones get a try."""
        if did.startswith("did:key:"):
            return check(_some(did, _spelled_keys(did)))
        was_cached = self._cache(registered).fresh(did)
        keys = await self.keys(did, registered)
        return await self.verify_from(did, keys, check, registered) if was_cached else check(keys)

    async def verify_from(self, did: str, keys: Keys, check: Callable[[Keys], T], registered: bool) -> T:
        """Does the same, starting with keys that were looked up earlier."""
        try:
            return check(keys)
        except Refusal:
            if not (newer := await self.newer_keys(did, keys, registered)):
                raise
        return check(newer)

    async def newer_keys(self, did: str, tried: Keys, registered: bool) -> Keys:
        """Returns a did:web's keys if it has one besides those that a signature has failed under, or none.

        Anybody can send a false signature, so the document is fetched again only at a bounded rate.
        """
        if not did.startswith("did:web:"):
            return ()
        cache = self._cache(registered)
        if set(keys := cache.fresh(did) or ()) <= set(tried):
            keys = await cache.refresh(did) or ()
        return () if set(keys) <= set(tried) else keys

    async def keys(self, did: str, registered: bool = False) -> Keys:
        """Returns the keys that a signature of `did` may verify under. Raises Refusal if there is none."""
        if dids.has_needless_escape(did):
            raise _failed(did, "it percent-encodes a letter, a digit or one of `._-`")
        return _some(did, await self.resolve(did, registered))

    async def resolve(self, did: str, registered: bool) -> Keys:
        """Returns the DID's usable keys, of which there may be none. Raises Refusal if it does not resolve.

        The DIDs that a registry lists are kept apart, so that strangers cannot crowd them out.
        """
        if did.startswith("did:web:"):
            return await self._cache(registered).get(did)
        if not did.startswith("did:key:"):
            raise _failed(did, "only did:key and did:web have keys")
        return _spelled_keys(did)

    def _cache(self, registered: bool) -> Cache[str, Keys]:
        return self.registered if registered else self.strangers

    async def _fetch(self, did: str, for_stranger: bool) -> Keys:
        try:
            document = await fetch_document(self._client, did, self._timeout, for_stranger)
            return dids.document_keys(did, document)
        except (ValueError, FetchError) as error:
            raise _failed(did, str(error)) from None
        except Refusal:
            raise _failed(did, "its host has a private address that is not in network.allow") from None


def _spelled_keys(did: str) -> Keys:
    try:
        return dids.spelled_keys(did)
    except ValueError as error:
        raise _failed(did, str(error)) from None


def _some(did: str, keys: Keys) -> Keys:
    if not keys:
        raise _failed(did, "it gives no Ed25519 key for authentication")
    return keys


def _failed(did: str, cause: str) -> Refusal:
    return Refusal(
        Reason.DID_RESOLUTION_FAILED, f"{did} does not resolve: {cause}; check the DID and its document"
    )
