"""Makes hidden and reordering characters in a caller's text visible, so a person sees what an agent reads."""

import re
from unicodedata import bidirectional

_JOINERS = "\u200c\u200d\ufe0e\ufe0f"  # Emoji and some scripts need one or two of these after a character.
_UNUSUAL = re.compile(rf"([^\t\n -~])([{_JOINERS}]{{0,2}})")
# Variation selectors and fillers count as printable, and show nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_SPACES = "\u00a0\u202f\u3000"
_ASCII_RUN = re.compile(r"[!-~](?:[ -~]*[!-~])?")


def legible(text: str) -> str:
    """One right-to-left letter would reverse the numbers after it, so each run of ASCII is then isolated."""
    text = _UNUSUAL.sub(_shown, text.replace("\r\n", "\n"))
    if not text.isascii() and any(bidirectional(each) in ("R", "AL", "AN") for each in set(text)):
        return _ASCII_RUN.sub("\u2066\\g<0>\u2069", text)
    return text


def _shown(found: re.Match[str]) -> str:
    character = found[1]
    if (character.isprintable() and not _BLANK.match(character)) or found[0] in _SPACES:
        return found[0]
    return "".join(f"\u27e6U+{ord(each):04X}\u27e7" for each in found[0])
