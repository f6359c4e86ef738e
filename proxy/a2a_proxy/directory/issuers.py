"""Fetches and caches the signing keys of JWT issuers."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from yarl import URL

from a2a_proxy.config.files import read_secret
from a2a_proxy.config.models import Jwt
from a2a_proxy.crypto.jwks import SigningKey, signing_keys
from a2a_proxy.directory.cache import Cache
from a2a_proxy.directory.client import Client, FetchError
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.urls import as_written, web_url

FRESH_SECONDS = 300
STALE_SECONDS = 3600
REFETCH_SECONDS = 5  # between fetches that tokens of unknown keys cause

_OPENID, _OAUTH = "/.well-known/openid-configuration", "/.well-known/oauth-authorization-server"
_KEY_SET_TYPES = "application/jwk-set+json, application/json"


class _KeySource(NamedTuple):
    issuer: str
    jwks_url: str | None
    token_file: Path | None  # It is read for each fetch, so the keys outlast a rotation of the token.

    @classmethod
    def of(cls, settings: Jwt) -> "_KeySource":
        token = settings.jwks_token_file
        return cls(settings.issuer, settings.jwks_url, token.path if token else None)

    def gets_token(self, url: URL) -> bool:
        """Tells whether a URL may get the token. Only the origin in the config may, not a discovered one."""
        own = URL(self.jwks_url or self.issuer)
        return (url.scheme, url.host, url.port) == (own.scheme, own.host, own.port)


class Issuers:
    def __init__(self, client: Client, timeout: float) -> None:
        self._client = client
        self._timeout = timeout
        self.cache = Cache(self._fetch, fresh=FRESH_SECONDS, stale=STALE_SECONDS, retry=1)
        self._refetched = Cache(partial(self.cache.get, max_age=0), fresh=math.inf, retry=math.inf)

    async def keys(self, settings: Jwt) -> Sequence[SigningKey]:
        """Raises REGISTRY_UNAVAILABLE if none are known."""
        return settings.jwks_file or await self.cache.get(_KeySource.of(settings))

    async def newest_keys(self, settings: Jwt) -> Sequence[SigningKey]:
        """Asks the issuer again, unless that was just done. Returns none if it cannot be asked."""
        if settings.jwks_file:
            return ()
        with suppress(Refusal):
            return await self._refetched.get(_KeySource.of(settings), max_age=REFETCH_SECONDS)
        return ()

    async def _fetch(self, source: _KeySource) -> Sequence[SigningKey]:
        try:
            url = as_written(source.jwks_url) if source.jwks_url else await self._discover(source)
            keys = signing_keys(await self._document(source, url, _KEY_SET_TYPES))
        except FetchError as error:
            raise _unavailable(source, str(error)) from None
        if not keys:
            raise _unavailable(source, "its JWKS has no public signing key")
        return keys

    async def _discover(self, source: _KeySource) -> URL:
        """Tries each place of an issuer's metadata for as long as it answers. Raises FetchError."""
        causes = []
        for url in _metadata_urls(source.issuer):
            try:
                metadata = await self._document(source, url, "application/json")
            except FetchError as error:
                if not error.status:
                    raise
                causes += [] if error.status == 404 else [str(error)]
                continue
            if (named := metadata.get("issuer")) != source.issuer:
                causes.append(f"its metadata names the issuer {quoted(named)}; correct callers.jwt.issuer")
            elif jwks_url := web_url(metadata.get("jwks_uri")):
                return jwks_url
            else:
                causes.append("its metadata has no `jwks_uri`; set callers.jwt.jwks_url")
        causes.append("it has neither OpenID Connect nor RFC 8414 metadata; set callers.jwt.jwks_url")
        raise FetchError(causes[0])

    async def _document(self, source: _KeySource, url: URL, accept: str) -> dict[str, Any]:
        headers = {"Accept": accept}
        if source.token_file and source.gets_token(url):
            headers["Authorization"] = f"Bearer {await asyncio.to_thread(_token_in, source.token_file)}"
        try:
            document = await self._client.json(url, trusted=True, timeout=self._timeout, headers=headers)
        except FetchError as error:
            if error.status not in (401, 403):
                raise
            is_withheld = source.token_file and "Authorization" not in headers
            hint = "set callers.jwt.jwks_url, as its keys are at another origin, which gets no token"
            raise FetchError(
                f"{error} ({hint if is_withheld else 'see callers.jwt.jwks_token_file'})", error.status
            ) from None
        return document if isinstance(document, dict) else {}


def discovery_url(issuer: str) -> str:
    return issuer.rstrip("/") + _OPENID


def _metadata_urls(issuer: str) -> list[URL]:
    """Lists where an issuer's metadata may be.

    OpenID Connect appends its path to the issuer's, and RFC 8414 inserts it. Issuers do both with both.
    """
    base = issuer.rstrip("/")
    origin, path = URL(base).origin(), as_written(base).raw_path.rstrip("/")
    places = (base + _OPENID, f"{origin}{_OAUTH}{path}", base + _OAUTH, f"{origin}{_OPENID}{path}")
    return list(dict.fromkeys(map(as_written, places)))


def _token_in(path: Path) -> str:
    try:
        return read_secret(path).text
    except ValueError:
        raise FetchError("callers.jwt.jwks_token_file cannot be read") from None


def _unavailable(source: _KeySource, cause: str) -> Refusal:
    return Refusal(
        Reason.REGISTRY_UNAVAILABLE,
        f"the keys of the issuer {source.issuer} cannot be read: {cause}. Nothing was sent; retry shortly",
    )
