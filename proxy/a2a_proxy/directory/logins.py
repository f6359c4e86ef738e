"""The client's side of OpenID Connect's authorization code flow, with PKCE."""

import asyncio
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import urlencode

from a2a_proxy.config.users import Login
from a2a_proxy.crypto.encoding import b64
from a2a_proxy.directory import token_errors
from a2a_proxy.directory.cache import Cache
from a2a_proxy.directory.client import Client, FetchError
from a2a_proxy.directory.issuers import FRESH_SECONDS, discovery_url
from a2a_proxy.directory.oauth import request_token, secret_authentication
from a2a_proxy.wire.cards import members
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.urls import as_written, web_url

MAX_REDEMPTIONS = 32  # Anybody can bring a code, so only this many go to the issuers at once.


class LoginAttempt(NamedTuple):
    redirect_uri: str
    state: str
    nonce: str
    verifier: str


class _Endpoints(NamedTuple):
    authorization: str
    token: str
    names_itself: bool  # The issuer adds `iss` to its redirect, as in RFC 9207.


class Logins:
    def __init__(self, client: Client, timeout: float) -> None:
        self._client = client
        self._timeout = timeout
        self._redemptions = asyncio.Semaphore(MAX_REDEMPTIONS)
        self.endpoints = Cache(self._discover, fresh=FRESH_SECONDS, retry=1)

    async def authorization_url(self, login: Login, attempt: LoginAttempt, asks_again: bool) -> str:
        """Returns the URL at which a person signs in.

        `asks_again` lets somebody who is signed in there choose another account. Raises Refusal.
        """
        query = {
            "response_type": "code",
            "client_id": login.client_id,
            "redirect_uri": attempt.redirect_uri,
            "scope": " ".join(dict.fromkeys(("openid", *login.scopes))),
            "state": attempt.state,
            "nonce": attempt.nonce,
            "code_challenge": b64(sha256(attempt.verifier.encode()).digest()),
            "code_challenge_method": "S256",
            **({"prompt": "login"} if asks_again else {}),
        }
        endpoint = (await self.endpoints.get(login.issuer)).authorization
        return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}"

    async def id_token(self, login: Login, attempt: LoginAttempt, code: str, named: str | None) -> str:
        """Redeems a code that came with the `iss` in `named`. The token is not yet verified."""
        endpoints = await self.endpoints.get(login.issuer)
        if named != login.issuer and (named is not None or endpoints.names_itself):
            raise Refusal(Reason.CREDENTIAL_INVALID, "the code is not from users.login.issuer")
        if self._redemptions.locked():
            raise Refusal(Reason.OVERLOADED, "too many people are signing in; retry shortly")
        headers, client, secrets = (
            secret_authentication(login.client_id, login.client_secret_file.text, login.auth_method)
            if login.client_secret_file
            else ({}, {"client_id": login.client_id}, [])
        )
        form = [
            ("grant_type", "authorization_code"),
            ("redirect_uri", attempt.redirect_uri),
            *client.items(),
            ("code", code),
            ("code_verifier", attempt.verifier),
        ]
        try:
            async with self._redemptions:
                answer = await request_token(self._client, endpoints.token, headers, form, self._timeout)
        except FetchError as error:
            raise token_errors.of_login(endpoints.token, error, [*secrets, code, attempt.verifier]) from None
        if not isinstance(token := members(answer).get("id_token"), str):
            raise _unavailable(login.issuer, "its token endpoint gave no `id_token`")
        return token

    async def _discover(self, issuer: str) -> _Endpoints:
        try:
            url = as_written(discovery_url(issuer))
            metadata = members(await self._client.json(url, trusted=True, timeout=self._timeout))
        except FetchError as error:
            raise _unavailable(issuer, str(error)) from None
        if (named := metadata.get("issuer")) != issuer:
            raise _unavailable(issuer, f"its metadata names {quoted(named)}; correct users.login.issuer")
        authorization, token = (web_url(metadata.get(f"{n}_endpoint")) for n in ("authorization", "token"))
        if not (authorization and token):
            raise _unavailable(issuer, "its metadata lacks `authorization_endpoint` or `token_endpoint`")
        names_itself = metadata.get("authorization_response_iss_parameter_supported") is True
        return _Endpoints(str(authorization), str(token), names_itself)


def _unavailable(issuer: str, cause: str) -> Refusal:
    return Refusal(Reason.REGISTRY_UNAVAILABLE, f"the issuer {issuer} cannot be used now: {cause}")
