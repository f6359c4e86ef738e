"""Reads and writes `trust-context` in W3C baggage, where a framework propagates a handle by itself."""

import re
from urllib.parse import unquote_plus

from multidict import CIMultiDict

from a2a_proxy.wire.handles import CONTEXT

HEADER = "baggage"
MEMBER = "trust-context"

# .NET has a second name for the header. Jaeger's and OpenTracing's propagators give each member its own.
READ_AS = {
    HEADER: HEADER,
    "correlation-context": HEADER,
    f"uberctx-{MEMBER}": CONTEXT,
    f"ot-baggage-{MEMBER}": CONTEXT,
}

# Past either of these, some propagators drop all baggage.
MAX_BYTES = 8192
MAX_MEMBERS = 180

_SUSPECT = re.compile(rf"{MEMBER}|%", re.IGNORECASE)


def split(text: str) -> tuple[str | None, list[str]]:
    """Returns a header's value without the member, or None if that was all, and the member's values.

    It is found in any spelling that a parser might take: in any case, percent-encoded, or with spaces.
    """
    if not _SUSPECT.search(text):
        return text, []
    others, values = [], []
    for member in text.split(","):
        key, _, value = member.partition(";")[0].partition("=")
        if unquote_plus(key).strip().lower() == MEMBER:
            values.append(unquote_plus(value).strip())
        else:
            others.append(member)
    if not values:
        return text, []
    return ",".join(others).strip(" \t") or None, values


def put(headers: CIMultiDict[str], value: str) -> None:
    """Adds the member at the very start, since a propagator may read only the first header or members.

    Other members stay as they are, but for the last ones where all together would pass the limits.
    """
    if HEADER not in headers:
        headers[HEADER] = f"{MEMBER}={value}"
        return
    first, *later = headers.popall(HEADER)
    lines = [f"{MEMBER}={value},{first}" if first else f"{MEMBER}={value}", *later]
    room, places = MAX_BYTES + 1, MAX_MEMBERS  # Each member is counted with a comma.
    for line in lines:
        members = line.split(",")
        for count, member in enumerate(members):
            room, places = room - len(member.encode(errors="replace")) - 1, places - 1
            if room < 0 or places < 0:
                if count:
                    headers.add(HEADER, ",".join(members[:count]).rstrip(" \t"))
                return
        headers.add(HEADER, line)
