"""How a handle is written. It is random, and has a prefix by which it can be found in any text."""

import re
import secrets

from multidict import CIMultiDict

CONTEXT = "Trust-Context"
PREFIX = "tc1_"
FORM = re.compile(PREFIX + "[A-Za-z0-9_-]{43}")


def new() -> str:
    return PREFIX + secrets.token_urlsafe(32)


def mask(headers: CIMultiDict[str]) -> None:
    """Writes `*` over each handle that an agent or its propagator has copied into a header of its own."""
    if PREFIX in "".join(headers.values()):
        masked = [(name, FORM.sub(lambda found: "*" * len(found[0]), text)) for name, text in headers.items()]
        headers.clear()
        headers.extend(masked)
