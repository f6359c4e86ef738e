"""Access tokens, by the OAuth2 client credentials grant."""

import re
from base64 import b64encode
from time import monotonic
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode

from yarl import URL

from a2a_proxy.config.models import OAuth2
from a2a_proxy.directory.cache import Cache
from a2a_proxy.directory.client import Client, FetchError
from a2a_proxy.wire.refusal import Reason, Refusal

MAX_LIFE = 3600
_TOKEN = re.compile(r"[!-~]{1,16384}")


class _Token(NamedTuple):
    text: str
    renew_at: float


class Tokens:
    def __init__(self, client: Client, timeout: float) -> None:
        self._client = client
        self._timeout = timeout
        self._cache = Cache(self._fetch, fresh=MAX_LIFE, retry=1)

    async def get(self, settings: OAuth2, refused: str = "") -> str:
        """A token other than the one that the peer `refused`. Concurrent refusals share one renewal."""
        token = await self._cache.get(settings)
        if token.text == refused or token.renew_at <= monotonic():
            token = await self._cache.get(settings, max_age=0)
        return token.text

    async def _fetch(self, settings: OAuth2) -> _Token:
        form = {
            "grant_type": "client_credentials",
            "scope": " ".join(settings.scopes),
            "audience": settings.audience,
        }
        login = f"{quote_plus(settings.client_id)}:{quote_plus(settings.client_secret_file.text)}"
        try:
            answer = await self._client.json(
                URL(settings.token_url),
                trusted=True,
                timeout=self._timeout,
                method="POST",
                headers={
                    "Authorization": "Basic " + b64encode(login.encode()).decode(),
                    "Content-Type": "application/x-www-form-urlencoded",
                },
                body=urlencode({name: value for name, value in form.items() if value}).encode(),
            )
        except FetchError as error:
            raise _failed(str(error)) from None
        text = answer.get("access_token") if isinstance(answer, dict) else None
        if not isinstance(text, str) or not _TOKEN.fullmatch(text):
            raise _failed("its answer has no access_token")
        life = answer.get("expires_in")
        return _Token(text, monotonic() + 0.9 * (life if type(life) in (int, float) else MAX_LIFE))


def _failed(cause: str) -> Refusal:
    return Refusal(
        Reason.AGENT_UNREACHABLE,
        f"the peer's token endpoint gave no token: {cause}. Nothing was sent; check targets.credentials",
    )
