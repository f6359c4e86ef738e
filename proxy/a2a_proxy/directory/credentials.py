"""Adds the values of a `credentials` section to a request, for both calls and cards."""

from typing import NamedTuple

from a2a_proxy.config.models import Credential
from a2a_proxy.directory.oauth import Tokens
from a2a_proxy.wire import places
from a2a_proxy.wire.key_pair import KeyPair
from a2a_proxy.wire.traffic import Headers, Request


class Presented(NamedTuple):
    """A credential as the parts of a fetch. All but the certificate are secret."""

    headers: dict[str, str]
    query: str  # This is percent-encoded, and has no `?`.
    certificate: KeyPair | None
    token: str  # This is the OAuth2 token in `headers`, if there is one. A 401 is worth a retry only then.


NOTHING = Presented({}, "", None, "")


async def presented(credential: Credential, tokens: Tokens, refused: str = "") -> Presented:
    """Returns what to send for a credential, never with the `refused` token. Raises Refusal if it cannot.

    A fetch serves every user, so it has no token that would have to be exchanged for one user's.
    """
    settings = None if credential.exchanges_token else credential.oauth2
    token = await tokens.get(settings, refused) if settings else ""
    request = Request("GET", "", "", Headers(), {}, b"")
    put(request, credential, token)
    return Presented(dict(request.headers), request.query, credential.key_pair, token)


def put(request: Request, credential: Credential, token: str) -> None:
    """Puts the credential's key or bearer token, or else the OAuth2 `token`, in place of any other."""
    if key := credential.api_key:
        places.put(request, key.location, key.name, key.file.text)
    elif bearer := credential.bearer_file.text if credential.bearer_file else token:
        request.headers["Authorization"] = f"Bearer {bearer}"
