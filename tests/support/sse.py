"""Server-sent events, read without the proxy's own code."""

import re

_END = re.compile(rb"\r\n\r\n|\n\n")


async def frames(content):
    """Yields each event of an aiohttp stream as it was written, blank line included, and then any rest."""
    pending = bytearray()
    async for chunk in content.iter_any():
        searched = max(0, len(pending) - 3)
        pending += chunk
        while end := _END.search(pending, searched):
            yield bytes(pending[: end.end()])
            del pending[: end.end()]
            searched = 0
    if pending:
        yield bytes(pending)


def data(frame):
    """An event's `data:` lines joined by LF. Empty for a comment."""
    return b"\n".join(line[5:].removeprefix(b" ") for line in frame.splitlines() if line.startswith(b"data:"))
