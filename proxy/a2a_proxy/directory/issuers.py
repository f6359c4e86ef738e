"""The signing keys of JWT issuers."""

import math
from contextlib import suppress
from time import monotonic
from typing import Any

from a2a_proxy.config.models import Jwt
from a2a_proxy.directory.cache import Cache
from a2a_proxy.directory.client import Client, FetchError
from a2a_proxy.wire.interfaces import web_url
from a2a_proxy.wire.refusal import Reason, Refusal

FRESH_SECONDS = 300
STALE_SECONDS = 3600
REFETCH_SECONDS = 5  # between fetches that unknown key ids cause
MAX_KEYS = 64

_Source = tuple[str, str | None]  # the issuer, and its JWKS URL if the config gives one


class Issuers:
    def __init__(self, client: Client, timeout: float) -> None:
        self._client = client
        self._timeout = timeout
        self.cache = Cache(self._fetch, fresh=FRESH_SECONDS, stale=STALE_SECONDS, retry=1)
        self._refetched: dict[_Source, float] = {}

    async def keys(self, settings: Jwt, kid: object) -> list[Any]:
        """The joserfc keys that a token with this key id may be signed by."""
        source = settings.issuer, settings.jwks_url
        if found := _named(await self.cache.get(source), kid):
            return found
        if monotonic() - self._refetched.get(source, -math.inf) > REFETCH_SECONDS:
            self._refetched[source] = monotonic()
        with suppress(Refusal):  # takes keys that are newer than that moment, so a rotation is seen at once
            return _named(await self.cache.get(source, max_age=monotonic() - self._refetched[source]), kid)
        return []

    async def _fetch(self, source: _Source) -> list[Any]:
        from joserfc.errors import JoseError
        from joserfc.jwk import import_key

        issuer, jwks_url = source
        if not jwks_url:
            described = await self._document(discovery_url(issuer))
            if described.get("issuer") != issuer:
                raise _unavailable("its discovery document names another issuer")
            jwks_url = described.get("jwks_uri")
        listed, keys = (await self._document(jwks_url)).get("keys"), []
        for entry in listed[:MAX_KEYS] if isinstance(listed, list) else ():
            with suppress(JoseError, ValueError, TypeError, KeyError):  # keys of other kinds may sit beside
                if entry["kty"] != "oct" and entry.get("use", "sig") == "sig":
                    keys.append(import_key(entry))
        if not keys:
            raise _unavailable("its JWKS has no public signing key")
        return keys

    async def _document(self, address: object) -> dict[str, Any]:
        if not (url := web_url(address)):
            raise _unavailable("it gives no URL for them; set callers.jwt.jwks_url")
        try:
            document = await self._client.json(url, trusted=True, timeout=self._timeout)
        except FetchError as error:
            raise _unavailable(str(error)) from None
        return document if isinstance(document, dict) else {}


def discovery_url(issuer: str) -> str:
    return issuer.rstrip("/") + "/.well-known/openid-configuration"


def _named(keys: list[Any], kid: object) -> list[Any]:
    return [key for key in keys if kid is None or key.kid == kid]


def _unavailable(cause: str) -> Refusal:
    return Refusal(
        Reason.REGISTRY_UNAVAILABLE,
        f"the JWT issuer's keys cannot be read: {cause}. Nothing was sent; retry shortly",
    )
