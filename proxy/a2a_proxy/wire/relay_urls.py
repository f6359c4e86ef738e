"""The format of a relay URL, which an agent is given in place of a caller's webhook.

It ends in a random secret, which has a prefix by which it can be found in any text.
"""

import re
import secrets
from collections.abc import Iterable

PATH = "/trust-push/"
PREFIX = "tp1_"
SECRET = re.compile(PREFIX + "[A-Za-z0-9_-]{43}")

_SLASH = rb"\\?/"  # Some encoders of JSON escape it.
_SECRET_BYTES = re.compile(SECRET.pattern.encode())


def new_secret() -> str:
    return PREFIX + secrets.token_urlsafe(32)


def folder(base: str, agent: str) -> str:
    """Returns what comes before the secret in each of an agent's relay URLs."""
    return f"{base}{PATH}{agent}/"


def parts(path: str) -> tuple[str, str]:
    """Returns the agent's name and the secret in a path under `PATH`. Either may be anything."""
    agent, _, secret = path.removeprefix(PATH).partition("/")
    return agent, secret


def secret_in(url: object) -> str:
    """Returns the secret of a relay URL, or "" for any other value."""
    found = SECRET.search(url) if isinstance(url, str) else None
    return found[0] if found else ""


def without_secrets(text: str, urls: Iterable[str]) -> str:
    """Masks the secrets of relay URLs in a text.

    A caller's proxy makes a new secret for each try of a call, so an approval must not depend on it.
    """
    for url in urls:
        if secret := secret_in(url):
            text = text.replace(url, url.replace(secret, "*"))
    return text


def masked(in_folder: str, text: bytes) -> bytes:
    """Writes `*` over each relay URL, or over as much as is left of one.

    A mask is as long as what it covers, so JSON and protobuf both stay valid without being parsed.
    """
    if not _SECRET_BYTES.search(text):
        return text
    before = _SLASH.join(map(re.escape, in_folder.encode().split(b"/")))
    return re.sub(b"(?:%b)?%b" % (before, _SECRET_BYTES.pattern), lambda found: b"*" * len(found[0]), text)
