"""The base URLs by which a peer is named: `/did/DID`, `/url/URL` and `/capability/NAME`."""

from typing import NamedTuple
from urllib.parse import unquote

from a2a_proxy.wire.refusal import INVALID_REQUEST, Reason, Refusal, malformed
from a2a_proxy.wire.text import is_unicode
from a2a_proxy.wire.urls import segment

MAX_LENGTHS = {"did": 2048, "url": 2048, "capability": 256}


class Base(NamedTuple):
    kind: str
    name: str

    @property
    def path(self) -> str:
        return f"/{self.kind}/{segment(self.name)}"


def split(path: str) -> tuple[Base, str]:
    """Returns the base that a path starts with, and the rest of the path."""
    kind, _, tail = path.removeprefix("/").partition("/")
    raw, slash, rest = tail.partition("/")
    if kind not in MAX_LENGTHS or not raw:
        raise Refusal(
            Reason.AGENT_NOT_FOUND,
            "start the path, or a gRPC tenant or trust-target, with /did/DID, /url/URL or /capability/NAME",
        )
    # A did:web with a port holds `%3A` itself, and people paste it as it is.
    pasted = kind == "did" and raw.startswith("did:") and "%25" not in raw
    return Base(kind, raw if pasted else name(raw, f"the {kind}", MAX_LENGTHS[kind])), slash + rest


def name(raw: str, what: str, limit: int) -> str:
    """Decodes a path segment as text."""
    try:
        text = unquote(raw, errors="strict")
    except UnicodeDecodeError:
        text = ""
    return checked(text, what, limit)


def checked(text: str, what: str, limit: int) -> str:
    if not 0 < len(text) <= limit or not is_unicode(text):
        raise malformed(f"{what} must be 1 to {limit} characters of UTF-8 text", INVALID_REQUEST)
    return text
