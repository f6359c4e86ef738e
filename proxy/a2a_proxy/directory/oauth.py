"""Access tokens, by the OAuth2 grants of client credentials and of token exchange (RFC 8693)."""

import asyncio
import json
import re
from base64 import b64encode, urlsafe_b64decode
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from math import isfinite
from time import monotonic, time
from typing import Any, NamedTuple
from urllib.parse import quote_plus, urlencode

from a2a_proxy.config.credentials import CLIENT_CREDENTIALS, POST, OAuth2
from a2a_proxy.directory import token_errors
from a2a_proxy.directory.cache import MIB, Cache
from a2a_proxy.directory.client import Client, FetchError
from a2a_proxy.directory.footprint import footprint
from a2a_proxy.wire.urls import as_written

MAX_LIFE = 3600
UNREADABLE_LIFE = 60

_JWT_BEARER = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
_TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"
# These claims differ between two tokens that allow the same. The last three are Microsoft Entra's.
_OF_ONE_ISSUE = frozenset({"exp", "iat", "nbf", "jti", "aio", "rh", "uti"})
_TOKEN = re.compile(r"[!-~]{1,16384}")

# These are the headers and the form fields that say who the client is, and the secrets in them.
_Authentication = tuple[dict[str, str], dict[str, str], list[str]]


class _Token(NamedTuple):
    text: str
    renew_at: float


@dataclass(frozen=True, slots=True)
class Subject:
    """A user's token, to be exchanged for one peer. Two are equal if they allow the same to the same user."""

    authority: bytes
    peer: str
    token: str = field(compare=False, repr=False)
    expires: float = field(compare=False)  # This is in Unix seconds.

    @classmethod
    def of(cls, token: str, expires: float, peer: str) -> "Subject":
        """The token is a JWT that has been verified."""
        claims = json.loads(urlsafe_b64decode(token.split(".")[1] + "=="))
        lasting = {name: value for name, value in claims.items() if name not in _OF_ONE_ISSUE}
        return cls(sha256(json.dumps(lasting, sort_keys=True).encode()).digest(), peer, token, expires)

    def __sizeof__(self) -> int:
        """Returns the size that a cache counts for this key."""
        return object.__sizeof__(self) + footprint(self.authority, self.peer, self.token)


class Tokens:
    """Users' tokens have a cache of their own, so that no number of them pushes out or holds up another."""

    def __init__(self, client: Client, timeout: float) -> None:
        self._client = client
        self._timeout = timeout
        self._own = Cache(self._fetch, fresh=MAX_LIFE, retry=1)
        self._exchanged = Cache(self._fetch, fresh=MAX_LIFE, room=32 * MIB)

    async def get(self, settings: OAuth2, refused: str = "", subject: Subject | None = None) -> str:
        """Returns a token other than the one that the peer `refused`. Concurrent refusals share a renewal."""
        cache, key = self._exchanged if subject else self._own, (settings, subject)
        token = await cache.get(key)
        if token.text == refused or token.renew_at <= monotonic():
            token = await cache.get(key, max_age=0)
        return token.text

    async def _fetch(self, key: tuple[OAuth2, Subject | None]) -> _Token:
        settings, subject = key
        headers, login, secrets = await _authentication(settings)
        form = [
            *_grant(settings, subject).items(),
            ("scope", " ".join(settings.scopes)),
            ("audience", settings.audience),
            *(("resource", each) for each in settings.resource),
            *login.items(),
        ]
        subject_token = subject.token if subject else ""
        filled = [(name, value) for name, value in form if value]
        try:
            answer = await request_token(self._client, settings.token_url, headers, filled, self._timeout)
        except FetchError as error:
            raise token_errors.refusal(settings.token_url, error, secrets, subject_token) from None
        text = answer.get("access_token") if isinstance(answer, dict) else None
        if not isinstance(text, str) or not _TOKEN.fullmatch(text):
            empty = FetchError("its answer has no access_token", 200, document=answer)
            raise token_errors.refusal(settings.token_url, empty, secrets, subject_token)
        life = 0.9 * _life(answer.get("expires_in"))
        return _Token(text, monotonic() + (min(life, subject.expires - time()) if subject else life))


async def request_token(
    client: Client, url: str, headers: dict[str, str], form: list[tuple[str, str]], timeout: float
) -> Any:
    """Returns the answer of a token endpoint. Raises FetchError, which holds the endpoint's own error."""
    return await client.json(
        as_written(url),
        trusted=True,
        timeout=timeout,
        method="POST",
        headers={"Content-Type": "application/x-www-form-urlencoded", **headers},
        body=urlencode(form).encode(),
        reads_errors=True,
    )


def _grant(settings: OAuth2, subject: Subject | None) -> dict[str, str]:
    if settings.grant == CLIENT_CREDENTIALS:
        return {"grant_type": CLIENT_CREDENTIALS}
    assert subject, "an exchange never falls back to the client's own authority"
    return {
        "grant_type": _EXCHANGE,
        "subject_token": subject.token,
        "subject_token_type": _TOKEN_TYPE + settings.subject_token_type,
        "requested_token_type": _TOKEN_TYPE + "access_token",
    }


async def _authentication(settings: OAuth2) -> _Authentication:
    client_id = settings.client_id
    if not settings.client_secret_file:
        assertion = await asyncio.to_thread(settings.assertion)  # Checking an RSA key takes tens of ms.
        fields = {"client_id": client_id, "client_assertion_type": _JWT_BEARER, "client_assertion": assertion}
        return {}, fields, [assertion]
    return secret_authentication(client_id, settings.client_secret_file.text, settings.auth_method)


def secret_authentication(client_id: str, secret: str, method: str) -> _Authentication:
    if method == POST:
        return {}, {"client_id": client_id, "client_secret": secret}, [secret, quote_plus(secret)]
    basic = b64encode(f"{quote_plus(client_id)}:{quote_plus(secret)}".encode()).decode()
    return {"Authorization": f"Basic {basic}"}, {}, [basic, secret, quote_plus(secret)]


def _life(expires_in: object) -> float:
    """Reads `expires_in`, which some endpoints write as a string. An unreadable one counts as short."""
    if expires_in is None:
        return MAX_LIFE
    with suppress(ValueError):
        if isfinite(seconds := float(str(expires_in))):
            return seconds
    return UNREADABLE_LIFE
