"""The authentication methods, and the names of callers that have no DID.

Each kind of name has its own prefix, so none can be mistaken for another.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from a2a_proxy.wire.text import header_text

FORMS = "jwt:ISSUER#SUBJECT, key:NAME, spiffe://DOMAIN/PATH or cert:COMMON_NAME"
SPIFFE = "spiffe://"
MAX_SPIFFE_ID = 2048


class AuthMethod(NamedTuple):
    prefixes: Sequence[str]  # The name of a caller that it proves starts with one of these.
    credential: str  # A refusal asks for the credential in these words.


# These are the values of `callers.accept`, apart from `anonymous`.
METHODS = {
    "proof": AuthMethod(
        ("did:",),
        "a signed call (send yours with `a2a-proxy send`, or through an a2a-proxy outbound listener)",
    ),
    "aletheia": AuthMethod(("did:",), "a message with a signed sender envelope"),
    "jwt": AuthMethod(("jwt:",), "a bearer JWT"),
    "api_key": AuthMethod(("key:",), "an API key"),
    "mtls": AuthMethod((SPIFFE, "cert:"), "a client certificate"),
}
PREFIXES = {name: method.prefixes for name, method in METHODS.items()}
SIGNED = tuple(name for name in METHODS if "did:" in PREFIXES[name])  # These prove a DID.
UNSIGNED = tuple(name for name in METHODS if name not in SIGNED)

# The standard has no `@`, which Istio writes for a cloud's service accounts.
_SPIFFE_ID = re.compile(r"spiffe://[a-z0-9._-]+(/(?!\.\.?(/|$))[A-Za-z0-9._@-]+)*")


def of_token(issuer: str, subject: str) -> str:
    return f"jwt:{header_text(issuer)}#{header_text(subject)}"


def is_of_token(name: str) -> bool:
    """Tells whether `of_token` writes a name in just this way."""
    issuer, _, subject = name.removeprefix("jwt:").partition("#")
    return name == of_token(unquote(issuer), _decoded(subject))


def of_key(name: str) -> str:
    return f"key:{name}"


def of_common_name(common_name: str) -> str:
    return f"cert:{header_text(common_name)}"


def is_spiffe_id(text: str) -> bool:
    return len(text) <= MAX_SPIFFE_ID and _SPIFFE_ID.fullmatch(text) is not None


def read(text: str) -> tuple[str, str] | None:
    """Returns the name and its method, for a name that was typed or copied from a log line. Else None."""
    kind, _, rest = text.partition(":")
    if kind == "jwt" and all(parts := _decoded(rest).partition("#")):
        return of_token(parts[0], parts[2]), "jwt"
    if kind == "key" and rest:
        return text, "api_key"
    if kind == "cert" and rest:
        return of_common_name(_decoded(rest)), "mtls"
    return (text, "mtls") if is_spiffe_id(text) else None


def _decoded(text: str) -> str:
    """Undoes `header_text`, which also writes a lone surrogate."""
    try:
        return unquote(text, errors="surrogatepass")
    except UnicodeDecodeError:
        return unquote(text)
