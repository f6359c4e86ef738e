"""How a handle is written. It is random, and has a prefix by which it can be found in any text."""

import re
import secrets

CONTEXT = "Trust-Context"
FORM = re.compile(r"tc1_[A-Za-z0-9_-]{43}")


def new() -> str:
    return "tc1_" + secrets.token_urlsafe(32)
