"""Parses the name of a caller, user or peer that is to be blocked, or whose grants are to be revoked."""

from a2a_proxy.crypto import delegation
from a2a_proxy.crypto.did import is_did
from a2a_proxy.wire import caller_names

MAX_NAME = 4096

_FORMS = f"a DID, a wallet's address, {caller_names.FORMS}"


def anybody(typed: str) -> str:
    """Returns the name as a call proves it. Raises ValueError, which never quotes it: it may be a key."""
    kind, colon, rest = typed.strip().partition(":")
    text = kind.lower() + colon + rest if colon else kind
    if "*" in text:
        raise ValueError(
            "a block names one party; for a pattern use callers.deny, users.deny or targets.deny. "
            "Write a * that is part of a subject or a common name as %2A"
        )
    if len(text) <= MAX_NAME and text.isprintable():
        if is_did(did := _as_resolved(text)):
            return did
        if named := caller_names.read(text):
            return named[0]
        if text[:2] in ("0x", "0X") and len(text) == 42:
            return delegation.checksummed("0x" + text[2:])
    raise ValueError(f"expected {_FORMS}, as in the log and the receipts")


def user(typed: str) -> str:
    """Returns a token's subject or a checksummed address. Raises ValueError."""
    if (named := caller_names.read(typed.strip())) and named[1] == "jwt":
        return named[0]
    return delegation.checksummed(typed.strip())


def is_user(name: str) -> bool:
    return name.startswith(("jwt:", "0x"))


def folded(name: str) -> str:
    """Normalizes a name.

    A did:web may write the colon before its port in either case, and one block covers both.
    """
    return name.replace("%3a", "%3A")


def _as_resolved(text: str) -> str:
    """Only a did:web whose host is in lower case can prove itself, so a block of another would do nothing."""
    if not text.lower().startswith("did:web:"):
        return text
    host, *path = text.split(":")[2:]
    return ":".join(["did:web", folded(host.lower()), *path])
