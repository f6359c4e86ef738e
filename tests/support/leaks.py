"""Looks for secrets where a search of plain text would miss them."""

import re
from base64 import urlsafe_b64decode
from urllib.parse import unquote

_BASE64 = re.compile(r"[A-Za-z0-9_-]{16,}")


def readable(*things):
    """Their text, and that of everything in it that is percent-encoded or base64url, such as a JWS."""
    text = found = " ".join(map(str, things))
    while found:
        parts = (
            urlsafe_b64decode(run[: len(run) - (len(run) % 4 == 1)] + "==") for run in _BASE64.findall(found)
        )
        found = " ".join(part.decode("latin-1") for part in parts)
        text += " " + found
    return text + " " + unquote(text)
