"""Turns a token endpoint's error into a refusal, and removes any secret that the endpoint echoed."""

import re

from a2a_proxy.directory.client import FetchError
from a2a_proxy.wire.refusal import Reason, Refusal

MAX_DESCRIPTION = 300

# These codes say whose fault a refused exchange is. With any other, its status does.
_OF_THE_CLIENT = ("invalid_client", "unauthorized_client", "unsupported_grant_type", "invalid_target")
_OF_THE_USER = ("invalid_grant", "invalid_token")
_STATUSES_OF_THE_USER = (400, 403, 413, 422)
_ERROR_CODE = re.compile(r"[a-z_]{1,40}")
# It has a digit or is long, so it is not one of prose.
_WORD = re.compile(r"(?=[\w~+/%-]*[0-9])[\w~+/%-]{6,}|[\w~+/%-]{12,}")
_ENCODED = re.compile(r"[\w+/%=-]{32,}")  # This may be a user's token in another encoding.
_HIDDEN = "[secret]"


def refusal(token_url: str, error: FetchError, secrets: list[str], subject_token: str) -> Refusal:
    """Returns the refusal for a failed token request.

    The description may name a tenant or a client, so it goes with the address, which no stranger sees.

    `subject_token` is the user's in an exchange, and is otherwise empty.
    """
    secrets = [*secrets, subject_token] if subject_token else secrets
    cause, code, description = _read(error, secrets)
    if subject_token:
        cause, description = (_ENCODED.sub(_HIDDEN, text) for text in (_shown(cause, secrets), description))
    is_users = code in _OF_THE_USER or (error.status in _STATUSES_OF_THE_USER and code not in _OF_THE_CLIENT)
    if subject_token and is_users:
        reason = Reason.USER_INVALID
        advice = (
            f"the token endpoint would not exchange this user's token: {cause}. Nothing was sent; have the "
            "user sign in again, or check what the endpoint lets the client of `credentials` exchange"
        )
    else:
        reason = Reason.AGENT_UNREACHABLE
        advice = f"the token endpoint gave no token: {cause}. Nothing was sent; check oauth2 in `credentials`"
    return Refusal(reason, advice).at(_address(token_url, description))


def of_login(token_url: str, error: FetchError, secrets: list[str]) -> Refusal:
    """Returns the refusal for a failed sign-in.

    Only a refused code is the visitor's fault. Anything else is for the operator to mend.
    """
    cause, code, description = _read(error, secrets)
    reason = Reason.CREDENTIAL_INVALID if code in _OF_THE_USER else Reason.REGISTRY_UNAVAILABLE
    advice = f"the token endpoint of users.login gave no token: {cause}"
    return Refusal(reason, advice).at(_address(token_url, description))


def _read(error: FetchError, secrets: list[str]) -> tuple[str, str, str]:
    """Returns the cause, the error code and the description."""
    said = error.document if isinstance(error.document, dict) else {}
    code, description = (_shown(said.get(name), secrets) for name in ("error", "error_description"))
    if _ERROR_CODE.fullmatch(code):
        return f"{error}, {code}", code, description
    return str(error), code, description or code  # Some endpoints write a sentence in place of the code.


def _address(token_url: str, description: str) -> str:
    endpoint = token_url.partition("?")[0]
    return f"{endpoint}, which said: {description}" if description else endpoint


def _shown(text: object, secrets: list[str]) -> str:
    """Returns one short line. Some endpoints repeat what they were sent, whole or in part."""
    if not isinstance(text, str):
        return ""
    for secret in secrets:
        text = text.replace(secret, _HIDDEN)
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * MAX_DESCRIPTION]).split())
    hidden = _WORD.sub(lambda word: _HIDDEN if any(word[0] in each for each in secrets) else word[0], line)
    return hidden[:MAX_DESCRIPTION]
