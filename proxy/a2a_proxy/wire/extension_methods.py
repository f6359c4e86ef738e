"""JSON-RPC methods that A2A does not define. They must be listed, and cannot bypass the rules on messages."""

import re
from collections.abc import Container
from typing import Any

from a2a_proxy.wire import fields
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import BY_JSONRPC_METHOD, EXTENSION_METHOD, OPERATIONS
from a2a_proxy.wire.refusal import METHOD_NOT_FOUND, Refusal, malformed, quoted

_NAME = re.compile(r"[!-~]{1,128}")
_OF_01 = ("tasks/send", "tasks/sendSubscribe", "tasks/pushNotification/set", "tasks/pushNotification/get")
# Drafts of the specification, and the SDKs that followed them, have these too.
_OF_DRAFTS = (
    *("tasks/subscribe", "message/sendStream"),
    *("agent/authenticatedExtendedCard", "agent/getExtendedAgentCard"),
    *("tasks/pushNotification/list", "tasks/pushNotification/delete", "tasks/pushNotificationConfig/create"),
    "SetTaskPushNotificationConfig",
)


def _letters(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.casefold())


_RESERVED = frozenset(
    map(
        _letters, (*BY_JSONRPC_METHOD, *_OF_01, *_OF_DRAFTS, *(op.grpc_03 for op in OPERATIONS if op.grpc_03))
    )
)


class _Everything:
    def __contains__(self, method: object) -> bool:
        return True


# An outbound call is judged once its peer is known, since the peer's own proxy may be the judge.
ANY: Container[str] = _Everything()


def read(call: Call, method: str, document: dict[str, Any], listed: Container[str]) -> None:
    """Makes the call one of an extension's method. Raises Refusal if it cannot be one."""
    if method in _OF_01:
        raise _not_found(method, "it is of A2A 0.1, which cannot pass; upgrade the client and the agent")
    if _letters(method) in _RESERVED:
        raise _not_found(method, "it resembles one, so extension_methods never admits it; use A2A's own name")
    if not _NAME.fullmatch(method):
        raise _not_found(method, "extension_methods admits only names of up to 128 visible ASCII characters")
    if method not in listed:
        raise not_listed(method)
    if held := _unseen_by_rules(document):
        raise _not_found(
            method, f"it holds {held}, so extension_methods cannot admit it; use a method of A2A"
        )
    call.operation, call.method = EXTENSION_METHOD, method


def not_listed(method: str) -> Refusal:
    return _not_found(method, "if it is an extension's, add it to the agent's extension_methods in the proxy")


def _not_found(method: str, advice: str) -> Refusal:
    return malformed(f"the method {quoted(method)} is not one of A2A 0.3 or 1.0: {advice}", METHOD_NOT_FOUND)


def _unseen_by_rules(document: dict[str, Any]) -> str:
    """Names what the rules on messages or on webhooks would have to see, at any depth and in any spelling."""
    pending: list[tuple[str, Any]] = [("", document)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, list):
            pending += [(name, item) for item in value if isinstance(item, dict | list)]
            continue
        members = [(fields.folded(key), member) for key, member in value.items() if member is not None]
        names = {key for key, _ in members}
        if _is_message(name, names):
            return "a message"
        if _is_push_config(name, names):
            return "a push notification config"
        pending += [member for member in members if isinstance(member[1], dict | list)]
    return ""


def _is_message(name: str, members: set[str]) -> bool:
    """Judges an object by the folded name that it is under, and those of its members."""
    if name in ("message", "messages") or (name == "request" and "parts" in members):
        return True
    return bool(members & {"parts", "content"} and members & {"role", "messageid"})


def _is_push_config(name: str, members: set[str]) -> bool:
    is_named_so = name in ("config", "configs") or "pushnotification" in name or "pushconfig" in name
    return "url" in members and (is_named_so or bool(members & {"taskid", "token", "authentication"}))
