"""The format of a handle. It is random, and has a prefix by which it can be found in any text."""

import re
import secrets

from multidict import CIMultiDict

CONTEXT = "Trust-Context"
PREFIX = "tc1_"
FORM = re.compile(PREFIX + "[A-Za-z0-9_-]{43}")

# This is the member `context` up to its text: in JSON, and as an entry of a protobuf Struct.
_MEMBER = rb'"context" *: *"|\x07context\x12.\x1a.'
_IN_METADATA = re.compile(b"(%b)(%b)" % (_MEMBER, FORM.pattern.encode()))


def new() -> str:
    return PREFIX + secrets.token_urlsafe(32)


def mask(headers: CIMultiDict[str]) -> None:
    """Writes `*` over each handle that an agent or its propagator has copied into a header of its own."""
    if PREFIX in "".join(headers.values()):
        masked = [(name, FORM.sub(lambda found: "*" * len(found[0]), text)) for name, text in headers.items()]
        headers.clear()
        headers.extend(masked)


def masked_in_metadata(body: bytes) -> bytes:
    """Writes `*` over each handle of `users.in_metadata`. JSON and protobuf both stay valid."""
    return _IN_METADATA.sub(lambda found: found[1] + b"*" * len(found[2]), body)
