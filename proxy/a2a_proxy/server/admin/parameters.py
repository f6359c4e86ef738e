"""Parses the parameters of a request to the admin API."""

from typing import Any

from a2a_proxy.directory import client
from a2a_proxy.server import web
from a2a_proxy.wire import strict_json
from a2a_proxy.wire.refusal import Reason, Refusal

MAX_BODY = 16 * 1024

Asked = dict[str, str]  # These are the query's parameters. Each reader takes its own out.


async def body(incoming: web.BaseRequest) -> Any:
    if (content := await client.read(incoming.content, MAX_BODY)) is None:
        raise Refusal(Reason.TOO_LARGE, f"the body is larger than {MAX_BODY} bytes")
    return strict_json.parse(content, 8, 100)


def whole(asked: Asked, name: str, default: int, most: int) -> int:
    """Raises ValueError."""
    text = asked.pop(name, "") or str(default)
    if not (text.isascii() and text.isdigit() and len(text) < 17 and 1 <= int(text) <= most):
        raise ValueError(f"`{name}` must be 1 to {most}")
    return int(text)


def choice(asked: Asked, name: str, *words: str) -> str:
    """Returns "" if the parameter is absent. Raises ValueError."""
    word = asked.pop(name, "").strip().lower()
    if word and word not in words:
        raise ValueError(f"`{name}` must be {' or '.join(words)}")
    return word
