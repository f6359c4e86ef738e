"""Reads an HTTP+JSON path as an operation."""

import re
from urllib.parse import unquote

from a2a_proxy.wire import legacy_card
from a2a_proxy.wire.operations import BY_JSONRPC_METHOD, OPERATIONS, V03, V10, Operation
from a2a_proxy.wire.refusal import INVALID_REQUEST, Reason, Refusal, malformed, quoted

# Servers decode, split and tidy paths in different orders, so nothing may pass that one of them acts on.
_AMBIGUOUS = re.compile(r"[/\\%;\x00-\x1f\x7f\ufffd]|^\.\.?$|:(cancel|subscribe|send|stream)$", re.IGNORECASE)
_ESCAPING = re.compile(r"(^|[/\\])\.\.?([/\\;]|$)")
_MOST_SEGMENTS = 5  # of an operation's path


def _routes(operation: Operation) -> list[tuple[str, re.Pattern[str], Operation, str]]:
    methods, path = operation.routes.split()
    path = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", path)
    if path.endswith(("/tasks", "/pushNotificationConfigs")):
        path += "/?"  # After an id, in contrast, some servers would take the slash for a part of it.
    patterns = {
        V03: "/v1" + path.replace("extendedAgentCard", "card"),
        V10: "(?:/(?!(?:v1|tasks)/)(?P<tenant>[^/]+))?" + path,
    }
    return [(m, re.compile(p), operation, v) for m in methods.split(",") for v, p in patterns.items()]


_ROUTES = [route for operation in OPERATIONS for route in _routes(operation)]
_ROUTES.append(("GET", re.compile(legacy_card.PATH), BY_JSONRPC_METHOD["GetExtendedAgentCard"][0], V03))


def match(method: str, path: str) -> tuple[Operation, str, dict[str, str]]:
    """Returns the operation, its version, and the decoded `tenant`, `task` and `hook` of the path."""
    for wanted, pattern, operation, version in _ROUTES:
        if wanted == method and (found := pattern.fullmatch(path)):
            return (
                operation,
                version,
                {name: _segment(raw, name) for name, raw in found.groupdict().items() if raw},
            )
    if "%" in path and any(pattern.fullmatch(unquote(path)) for _, pattern, _, _ in _ROUTES):
        raise malformed("the path has a percent-encoded : or /; write it plainly", INVALID_REQUEST)
    raise unlisted(method, path)


def version_by_ending(method: str, path: str) -> str | None:
    """Returns the version of the operation that a path ends with, whichever interface's URL comes before."""
    segments = path.split("/")
    endings = ["/" + "/".join(segments[-count:]) for count in range(1, _MOST_SEGMENTS + 1)]
    found = {v for m, pattern, _, v in _ROUTES for each in endings if m == method and pattern.fullmatch(each)}
    return min(found, default=None)  # Each path of 0.3 ends with one of 1.0.


def unlisted(method: str, path: str = "") -> Refusal:
    """Returns the refusal for an unknown path. Omit one that is under no interface: it may hold a token."""
    named = quoted(path) if path else "at this path"
    return Refusal(
        Reason.AGENT_NOT_FOUND,
        f"{method} {named} is not an A2A operation at a URL that the agent's card lists; call a URL "
        "of the card, or serve the agent's other routes as a second agent with `protocol: http`. If the "
        "agent redirected the call here, its card must give the URL that it serves",
    )


def check_contained(path: str) -> None:
    """Raises Refusal for a path with a dot segment, which could climb out of the service's own path."""
    if _ESCAPING.search(unquote(unquote(path))):
        raise malformed("the path has a dot segment; send it normalised", INVALID_REQUEST)


def _segment(raw: str, name: str) -> str:
    text = unquote(raw)
    if _AMBIGUOUS.search(text) or (name == "tenant" and text.casefold() in ("v1", "tasks")):
        raise malformed(
            f"servers read the path segment {quoted(raw)} differently (an encoded slash, a dot segment or a "
            "verb); use JSON-RPC for such an id",
            INVALID_REQUEST,
        )
    return text
